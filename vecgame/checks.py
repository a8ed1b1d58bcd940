"""The error for bad input, and checks of values against their type annotations."""

import difflib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

FROM_A_CALLBACK = "A callback raised this. The run is saved, and resume= continues it."


class VecgameError(ValueError):
    """An error that the caller can put right. The commands print it without a traceback."""


@dataclass(frozen=True)
class Range:
    """Inclusive bounds for a number, as in `Annotated[int, Range(0, 8)]`."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:g}"
        return f"between {self.low:g} and {self.high:g}"


Count = Annotated[int, Range(1, 10**14)]
Samples = Annotated[int, Range(1, 100_000)]
Seed = Annotated[int, Range(0, 2**63 - 1)]
_LARGEST_FLOAT32 = 3.4e38
Rate = Annotated[float, Range(1e-12, _LARGEST_FLOAT32)]
Weight = Annotated[float, Range(0, _LARGEST_FLOAT32)]
Share = Annotated[float, Range(0, 1)]


def checked(name: str, value: Any, kind: Any) -> Any:
    """Convert `value` to the type annotation `kind`, or raise an error that mentions `name`.

    `1e6` is accepted as an integer and `6:5` as 1.2, but NaN never is. If the annotation is neither
    a plain type nor a list of them, any value is accepted.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        value = checked(name, value, arguments[0])
        for bounds in arguments[1:]:
            if isinstance(bounds, Range) and not bounds.low <= value <= bounds.high:
                raise VecgameError(f"{name} must be {bounds}, not {value}")
    elif origin in (Union, UnionType):
        options = [option for option in arguments if option is not type(None)]
        if len(options) == 1 and value is not None:
            return checked(name, value, options[0])
    elif origin is Literal:
        if value not in arguments:
            choices = ", ".join(map(str, arguments))
            raise VecgameError(f"{name} must be one of {choices}, not {value!r}")
        return arguments[arguments.index(value)]  # a plain str, even if NumPy's was given
    elif origin is list:
        if not isinstance(value, list | tuple):
            raise VecgameError(f"{name} must be a list in square brackets, not {value!r}")
        return [checked(name, item, arguments[0]) for item in value]
    elif origin is dict and not isinstance(value, Mapping):
        raise VecgameError(
            f"{name} has keys of its own, as in {name}.KEY=, and cannot be {value!r}"
        )
    elif origin is tuple and arguments[1:] == (...,):
        return tuple(checked(name, value, GenericAlias(list, arguments[0])))
    elif tuple in (kind, origin) and isinstance(value, list):
        return tuple(value)
    elif kind in (int, float):
        return _number(name, value, kind)
    elif kind is bool:
        if not isinstance(value, bool | np.bool_):
            raise VecgameError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    elif kind is str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise VecgameError(f"{name} must be text, not {value!r}")
        return str(value)
    return value


def _number(name: str, value: Any, kind: type[int] | type[float]) -> float:
    if isinstance(value, str) and (ratio := re.fullmatch(r"(\d{1,9})[:/]([1-9]\d{0,8})", value)):
        value = int(ratio[1]) / int(ratio[2])
    try:
        numeric = not isinstance(value, bool | np.bool_) and math.isfinite(value)
    except (TypeError, OverflowError):
        numeric = False
    if not numeric or (kind is int and value != int(value)):
        wanted = "a whole number" if kind is int else "a finite number"
        raise VecgameError(f"{name} must be {wanted}, not {value!r}")
    return kind(value)


@cache
def parameters_of(cls: type, supplied: int = 0) -> dict[str, inspect.Parameter] | None:
    """The keywords that `cls` takes after its first `supplied` parameters; None if it takes any.

    The `**settings` of a class that names a dataclass as its `Settings` are the fields of that.
    """
    constructor: Callable[..., None] = cls.__init__  # type: ignore[misc]
    every = list(inspect.signature(constructor).parameters.values())[1 + supplied :]
    named = {p.name: p for p in every if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if not any(p.kind is p.VAR_KEYWORD for p in every):
        return named
    settings = getattr(cls, "Settings", None)
    if not settings:
        return None
    parent = cls.__bases__[0]
    inherited = parameters_of(parent, supplied) if getattr(parent, "Settings", None) else {}
    return (inherited or {}) | (parameters_of(settings) or {}) | named


def checked_arguments(
    cls: type, given: Mapping[str, Any], prefix: str = "", supplied: int = 0
) -> dict[str, Any]:
    """Check `given` against the constructor of `cls`, skipping its first `supplied` parameters."""
    if (parameters := parameters_of(cls, supplied)) is not None:
        require_known(given, [*parameters], prefix)
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in given:
                raise VecgameError(f"{cls.__name__} needs a value for {prefix}{name}")
    return {key: checked(prefix + key, value, _hint(cls, key)) for key, value in given.items()}


def require_known(keys: Iterable[str], known: list[str], prefix: str) -> None:
    """Refuse the first of `keys` that is not known."""
    for key in keys:
        if key not in known:
            raise VecgameError(f"unknown key '{prefix}{key}'. {suggestion(key, known)}")


@cache
def _hint(cls: type, key: str) -> Any:
    """The annotation of a constructor's parameter. One of `**kwargs` is looked up in the bases."""
    settings = getattr(cls, "Settings", None) or object
    for constructor in (vars(base).get("__init__") for base in (cls, settings, *cls.__mro__)):
        if inspect.isfunction(constructor) and key in inspect.signature(constructor).parameters:
            with suppress(NameError):  # annotations that only a type checker can resolve
                return get_type_hints(constructor, include_extras=True).get(key)
    return None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A hint for a misspelt `word`: the closest of the `known` words, or else all of them."""
    known = list(known)
    near = difflib.get_close_matches(str(word), known, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Known: {', '.join(known) or 'none'}."


def first_line(error: BaseException) -> str:
    """An error's type and the first line of its message, to be quoted in another error."""
    return f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0][:300]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add the file's name to a fault such as a full disk, which comes without one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def as_vecgame_errors() -> Iterator[None]:
    """Raise the faults that a user can put right as `VecgameError`. Any other is a bug."""
    try:
        yield
    except Exception as error:
        is_from_callback = FROM_A_CALLBACK in getattr(error, "__notes__", ())
        if not is_from_callback and (isinstance(error, OSError) or is_out_of_memory(error)):
            raise VecgameError(describe(error)) from error
        raise


def describe(error: BaseException) -> str:
    """A message for the user that gives the cause of `error`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if is_out_of_memory(error):
        return f"out of memory; try a smaller model, batch or `tables` ({first_line(error)})"
    return str(error) if isinstance(error, VecgameError) else f"{type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out. On the CPU and MPS, PyTorch raises a plain RuntimeError then."""
    says_so = re.search("out of memory|can't allocate memory|Invalid buffer size", str(error))
    return isinstance(error, MemoryError) or bool(isinstance(error, RuntimeError) and says_so)
