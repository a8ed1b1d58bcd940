"""Tells the faults that a user can put right from bugs, and gives each of those a short message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from vecgame.checks import VecgameError, describe, is_out_of_memory

FROM_A_CALLBACK = "A callback raised this. The run is saved, and resume= continues it."


@contextmanager
def as_vecgame_errors() -> Iterator[None]:
    """Raise those faults as `VecgameError`. Any other is a bug, ours or in a user's class."""
    try:
        yield
    except Exception as error:
        if FROM_A_CALLBACK in getattr(error, "__notes__", ()):
            raise
        if isinstance(error, HydraException | OmegaConfBaseException):
            raise VecgameError(_hydra_message(error)) from None
        if isinstance(error, OSError) or is_out_of_memory(error):
            raise VecgameError(describe(error)) from error
        raise


def _hydra_message(error: Exception) -> str:
    """Hydra's message, without its advice to add a mistyped key."""
    if unknown := re.match(r"Could not override '([^']*)'\.\s+To append", str(error)):
        return f"unknown key '{unknown[1]}'; the command's --help lists the keys"
    return str(error).partition("Config search path")[0].strip()
