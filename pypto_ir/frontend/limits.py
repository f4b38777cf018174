"""Keeps compile-time work finite: the sizes of constants, and the amount of code that a kernel expands to."""

import ast
import re
from collections.abc import Callable, Sequence, Sized
from typing import Any

from pypto_ir.frontend.values import Refusal

MAX_ELEMENTS = 1 << 16
MAX_INTEGER_BITS = 1 << 12
MAX_NESTING = 96
"""Of loops and branches, counted after inlining."""
MAX_INLINING = 32
MAX_STEPS = 100_000
"""Each statement and each element of a comprehension is a step, each time that it is translated."""
STEPS_OF_A_CALL = 5
MAX_PYTHON_LINES = 5_000_000
MAX_PYTHON_SECONDS: float = 10
MAX_BUILT_ELEMENTS = 1 << 22
MAX_BUILT_BITS = 1 << 20
"""Python may build more than a kernel holds, in a helper or a library's function, on its way to a constant."""


class Excessive(Refusal):
    """Too much for Python as well, so there is no other way to try."""


def check_built(*, elements: int = 0, bits: int = 0) -> None:
    if elements > MAX_BUILT_ELEMENTS:
        raise Excessive(f"this takes more than {MAX_BUILT_ELEMENTS} elements to compute; do that outside the kernel")
    if bits > MAX_BUILT_BITS:
        raise Excessive(f"this takes an integer of more than {MAX_BUILT_BITS} bits to compute; use a smaller one")


def check_length(length: int) -> None:
    if length > MAX_ELEMENTS:
        kind = Excessive if length > MAX_BUILT_ELEMENTS else Refusal
        raise kind(f"this has more than {MAX_ELEMENTS} elements; use fewer, or loop with pl.range")


def check_nested_length(elements: Sequence[Any]) -> None:
    """Lists that share their parts can double in size with each statement."""
    lists, length = [elements], 0
    for current in lists:
        check_length(length := length + len(current))
        lists += [element for element in current if type(element) is tuple]


def check_operation(kind: object, left: Any, right: Any) -> None:
    """Refuse an operator on constants before Python spends minutes or gigabytes on it."""
    if isinstance(left, int) and isinstance(right, int):
        if (bits := _least_bits(kind, left, right)) > MAX_INTEGER_BITS:
            refusal = Excessive if bits > MAX_BUILT_BITS else Refusal
            raise refusal(f"this integer has more than {MAX_INTEGER_BITS} bits; use a smaller one, or a float")
    elif kind is ast.Mult:
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, tuple | list | str | bytes) and isinstance(times, int):
                check_length(len(repeated) * times)
    elif kind is ast.Add and isinstance(left, tuple | list | str | bytes) and isinstance(right, Sized):
        check_length(len(left) + len(right))
    elif kind is ast.Mod:
        check_format(left)


def _least_bits(kind: object, left: int, right: int) -> int:
    if kind is ast.Pow:
        return max(left.bit_length() - 1, 0) * right
    if kind is ast.LShift:
        return left and left.bit_length() + right
    return left.bit_length() + right.bit_length() - 1 if kind is ast.Mult else 0


def check_format(template: object) -> None:
    if isinstance(template, str):
        check_widths(" ".join(re.findall(r"%(?:\([^)]*\))?[-+ #0-9.]*|\{[^{}:]*:[^{}]*", template)))


def check_widths(specification: str) -> None:
    for digits in re.findall("[1-9][0-9]*", specification):
        check_length(int(digits[:20]))


def is_quick(callee: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether a call on constants needs no watching."""
    if callee is min or callee is max:
        return len(args) > 1
    is_ours = isinstance(callee, type) and callee.__module__.startswith("pypto_ir.")
    return is_ours or any(callee is it for it in (len, int, float, bool, abs, range, isinstance))
