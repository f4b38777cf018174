"""Keeps compile-time work finite: the sizes of constants, and the amount of code that a kernel expands to."""

import ast
from collections.abc import Sequence, Sized
from typing import Any

from pypto_ir.frontend.values import Refusal

MAX_ELEMENTS = 1 << 16
MAX_INTEGER_BITS = 1 << 12
MAX_NESTING = 96
"""The deepest nesting of loops and branches, counted after inlining."""
MAX_INLINING = 32
MAX_STEPS = 100_000
"""The limit on translation steps. A statement or a comprehension's element is one, each time it is translated."""
STEPS_OF_A_CALL = 5


def check_length(length: int) -> None:
    if length > MAX_ELEMENTS:
        raise Refusal(f"this has more than {MAX_ELEMENTS} elements; use fewer, or loop with pl.range")


def check_nested_length(elements: Sequence[Any]) -> None:
    """Limit the total length of nested lists. Lists that share their parts can double with each statement."""
    lists, length = [elements], 0
    for current in lists:
        check_length(length := length + len(current))
        lists += [element for element in current if type(element) is tuple]


def check_operation(kind: object, left: Any, right: Any) -> None:
    """Refuse an operator on constants before Python spends minutes or gigabytes on it."""
    if isinstance(left, int) and isinstance(right, int):
        if _least_bits(kind, left, right) > MAX_INTEGER_BITS:
            raise Refusal(f"this integer has more than {MAX_INTEGER_BITS} bits; use a smaller one, or a float")
    elif kind is ast.Mult:
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, tuple | list | str | bytes) and isinstance(times, int):
                check_length(len(repeated) * times)
    elif kind is ast.Add and isinstance(left, tuple | list | str | bytes) and isinstance(right, Sized):
        check_length(len(left) + len(right))


def _least_bits(kind: object, left: int, right: int) -> int:
    if kind is ast.Pow:
        return max(left.bit_length() - 1, 0) * right
    if kind is ast.LShift:
        return left and left.bit_length() + right
    return left.bit_length() + right.bit_length() - 1 if kind is ast.Mult else 0
