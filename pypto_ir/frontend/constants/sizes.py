"""Foresees the size of what a library's function would build. Native code cannot always be stopped once it runs."""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from pypto_ir.frontend import limits

_OPERATORS = {"pow": ast.Pow, "lshift": ast.LShift, "mul": ast.Mult}
_PADDING = ("ljust", "rjust", "center", "zfill", "expandtabs", "to_bytes")
_SHAPED = ("zeros", "ones", "empty", "full", "rand", "randn")
_KEEP_RANGES_LAZY = (enumerate, zip, map, filter, reversed, iter, str, repr, type, print)


def check_call(callee: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    given = [*([owner] if isinstance(owner, int | str | bytes | tuple | list) else []), *args, *kwargs.values()]
    numbers = [it for it in given if isinstance(it, int)]
    module = getattr(callee, "__module__", None) or type(owner).__module__
    library = module.partition(".")[0]
    if library not in ("builtins", "math", "_operator", "numpy", "torch") or not given:
        return
    if name.strip("_") in _OPERATORS and len(given) == 2 and library in ("builtins", "_operator"):
        limits.check_operation(_OPERATORS[name.strip("_")], *given)
    elif callee is format:
        limits.check_widths(str(given[1:]))
    elif name == "format" or callee is operator.mod:
        limits.check_format(given[0])
    elif library in ("numpy", "torch"):
        limits.check_built(elements=_array_size(name, given, numbers))
    elif name in _PADDING or callee in (bytes, bytearray):
        limits.check_built(elements=max(numbers[name == "to_bytes" :], default=0))
    elif len(numbers) == len(given):
        limits.check_built(bits=_bits(name, numbers))
    if callee not in _KEEP_RANGES_LAZY and not isinstance(owner, range):
        for counted in (it for it in args if isinstance(it, range)):
            limits.check_built(elements=len(counted[: limits.MAX_BUILT_ELEMENTS + 1]))


def _bits(name: str, numbers: list[int]) -> int:
    """Roughly, of the largest integer on the way."""
    first, last = numbers[0], numbers[-1]
    if name in ("factorial", "perm"):
        return min(first, last) * first.bit_length() if last <= first else 0
    if name == "comb":
        return min(last, first - last) * first.bit_length()
    return -3 * last if name == "round" and len(numbers) == 2 else 0


def _array_size(name: str, given: list[Any], numbers: list[int]) -> int:
    if name in _SHAPED:
        shape = given[0] if isinstance(given[0], tuple) else numbers[:1] if name == "full" else numbers
        return math.prod(it for it in shape if isinstance(it, int))
    if name == "arange" and numbers and len(numbers) == len(given) <= 3 and (len(given) < 3 or given[2]):
        return len(range(*numbers)[: limits.MAX_BUILT_ELEMENTS + 1])
    return numbers[0] * numbers[:2][-1] if name in ("eye", "identity") and numbers else 0
