"""The floating-point `math` ops, in double precision. The caller rounds each result to its type."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np


def _round(value: float) -> float:
    """Round halves away from zero."""
    part, whole = math.modf(value)
    return whole + math.copysign(abs(part) >= 0.5, value)


def _fma(a: float, b: float, c: float) -> float:
    if not math.isfinite(rounded_twice := a * b + c):
        return rounded_twice
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return float(exact) if exact else rounded_twice


def _quietly(function: Callable[..., Any], *values: float) -> float:
    with np.errstate(all="ignore"):
        return float(function(*values))


_SAME_IN_NUMPY = "cbrt ceil copysign cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh trunc"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    "absf": abs,
    "erf": math.erf,
    "fma": _fma,
    "powf": np.power,
    "round": _round,
    "roundeven": np.rint,
}
MATH_FUNCTIONS = {f"math.{name}": partial(_quietly, function) for name, function in _FUNCTIONS.items()}
"""The function of each op, by its name."""
