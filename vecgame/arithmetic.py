"""Integer operations for tensors and kernels alike, which a kernel has a better form of."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import int64, types, uint64
from numba.extending import intrinsic, overload
from torch import Tensor

Integers = TypeVar("Integers", int, Tensor)


def on_single_numbers(general: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Let kernels call `general`, or the decorated function if all arguments are numbers."""

    def register(special: Callable[..., Any]) -> None:
        def choose(*arguments: Any) -> Callable[..., Any]:
            are_numbers = all(isinstance(each, types.Number | types.Boolean) for each in arguments)
            return special if are_numbers else general

        overload(general, jit_options={"forceinline": True}, strict=False)(choose)

    return register


def wrapped(x: Integers, factor: int) -> Integers:
    """The low 64 bits of a product. Python's integers keep more, which no caller looks at."""
    return x * factor


@on_single_numbers(wrapped)
def _unsigned_product(x: int, factor: int) -> Any:
    """Numba lets the compiler assume that signed integers never overflow, and it does assume so."""
    return int64(uint64(x) * uint64(factor))


def wrapped_sum(x: Integers, term: int) -> Integers:
    """The low 64 bits of a sum."""
    return x + term


@on_single_numbers(wrapped_sum)
def _unsigned_sum(x: int, term: int) -> Any:
    return int64(uint64(x) + uint64(term))


def unless(x: Integers, other: Integers | int, where: Integers | bool) -> Integers:
    """`x`, unless the condition holds: then `other`."""
    return x ^ ((x ^ other) * where)


@on_single_numbers(unless)
def _chosen(x: int, other: int, where: int) -> int:
    return other if where else x


@intrinsic  # type: ignore[untyped-decorator]
def bits_set(_: Any, word: Any) -> Any:
    """In a kernel: how many bits of one number are 1."""
    return int64(int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)
