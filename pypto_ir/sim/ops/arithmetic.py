"""Arithmetic on widened values, where NumPy's differs from the machine's."""

import numpy as np

from pypto_ir.sim.numerics import Array
from pypto_ir.sim.semantics import Machine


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


def keeping_nans(function: np.ufunc, values: Array) -> Array:
    """NumPy's `exp` and `log` turn every NaN into the usual one, which would hide that it was poison."""
    result: Array = function(values)
    if values.size and np.isnan(values.max()):
        np.copyto(result, values, where=np.isnan(values))
    return result


def extremum(function: np.ufunc, values: Array, axis: int, keepdims: bool) -> Array:
    """Reduce by `np.maximum` or `np.minimum`. A line with a NaN gives its first one, so poison stays poison."""
    result: Array = function.reduce(values, axis=axis, keepdims=keepdims)
    if (lost := np.isnan(result)).any():
        first = np.take_along_axis(values, np.isnan(values).argmax(axis, keepdims=True), axis)
        np.copyto(result, first.reshape(result.shape), where=lost)
    return result
