"""Writes results as CSV files."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vecgame.checks import naming


def write_csv(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """Write rows. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    with naming(path), path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([inert(cell) for cell in row] for row in rows)
