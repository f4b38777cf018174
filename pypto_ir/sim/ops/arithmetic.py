"""Arithmetic on widened values, where NumPy's differs from the machine's."""

import numpy as np

from pypto_ir.sim.numerics import Array


def divide(dividend: Array, divisor: Array) -> Array:
    """Integers round toward zero. The device leaves their division by zero open; here it gives 0."""
    if dividend.dtype.kind == "f":
        return np.divide(dividend, divisor)
    return np.floor_divide(dividend - np.fmod(dividend, divisor), divisor)


def relu(values: Array) -> Array:
    return np.maximum(values, 0)
