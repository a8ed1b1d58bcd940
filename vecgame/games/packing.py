"""Small sets and small numbers, packed into one integer.

A set of seats, ranks or actions is a bit mask: bit `n` is 1 if `n` is a member. Byte 0 of a word is
its least significant byte.
"""

from vecgame.arithmetic import Integers
from vecgame.core import jitable

BYTE_BITS = 8


@jitable
def byte(word: Integers, index: int) -> Integers:
    return (word >> (BYTE_BITS * index)) & 0xFF


@jitable
def in_byte(value: Integers, index: int) -> Integers:
    """The word that has `value` in that byte, and 0 in the others."""
    return value << (BYTE_BITS * index)


@jitable
def has(members: Integers, member: int) -> Integers:
    return (members >> member) & 1


@jitable
def all_below(limit: int) -> int:
    """The set of the numbers from 0 to `limit` - 1."""
    return (1 << limit) - 1


@jitable
def without_lowest(members: Integers) -> Integers:
    return members & (members - 1)


@jitable
def has_several(members: Integers) -> Integers:
    return (members & (members - 1)) != 0


@jitable
def legal_if(action: int, condition: Integers) -> Integers:
    """The LEGAL word of `action` alone if the condition holds, and else 0."""
    return condition * (1 << action)
