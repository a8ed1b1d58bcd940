"""Finds `models` and `conf` in a checkout whose two links are missing, as after unpacking a ZIP."""

import sys
from pathlib import Path

_PACKAGE = Path(__file__).parent

if not (_PACKAGE / "models").is_dir():
    sys.modules["vecgame"].__path__.append(str(_PACKAGE.parent))
