"""Arithmetic on widened values, where NumPy's differs from the machine's."""

import numpy as np

from pypto_ir.sim.numerics import Array


def divide(dividend: Array, divisor: Array) -> Array:
    """Integers round toward zero. The device leaves their division by zero open; here it gives 0."""
    is_float = dividend.dtype.kind == "f"
    quotient: Array = dividend / divisor if is_float else (dividend - np.fmod(dividend, divisor)) // divisor
    return quotient


def relu(values: Array) -> Array:
    return np.maximum(values, 0)
