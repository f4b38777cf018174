"""Arithmetic on widened values, where NumPy's differs from the machine's."""

import numpy as np

from pypto_ir.sim.numerics import Array
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views import TileView


def divide(dividend: Array, divisor: Array) -> Array:
    """Integers round toward zero. The device leaves their division by zero open; here it gives 0."""
    is_float = dividend.dtype.kind == "f"
    quotient: Array = dividend / divisor if is_float else (dividend - np.fmod(dividend, divisor)) // divisor
    return quotient


def warn_of_zero_divisors(machine: Machine, divisors: Array) -> None:
    if divisors.dtype.kind in "iu" and not divisors.all():
        cause = "an integer is divided by zero, where the device's result is not defined"
        machine.warn("unsettled", f"{cause}; replace such divisors, or narrow the valid shape")


def relu(values: Array) -> Array:
    return np.maximum(values, 0)


def holds_nan(tile: TileView, cols: slice = slice(None)) -> bool:
    """Tell whether these valid columns hold a NaN."""
    return tile.dtype.is_float() and bool(np.isnan(tile.valid_area.peek()[:, cols]).any())
