"""Conversions between dtypes, with rounding and saturation. They run as native loops."""

import ctypes
import math
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np

from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.sim.llvm.cache import source_digest
from pypto_ir.sim.llvm.jit import host, machine_code
from pypto_ir.sim.numerics.deferred import DeferredArray
from pypto_ir.sim.numerics.formats import FLOAT_FORMATS, Array, numpy_dtype
from pypto_ir.target import DType


def _half_away(values: Array) -> Array:
    whole = np.trunc(values)
    result: Array = np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)
    return result


def _to_odd(values: Array) -> Array:
    return np.where(values == np.trunc(values), values, 2 * np.floor(values / 2) + 1)


_TO_WHOLE: dict[RoundMode, Callable[[Array], Array]] = {
    RoundMode.CAST_NONE: np.rint,
    RoundMode.CAST_RINT: np.rint,
    RoundMode.CAST_ROUND: _half_away,
    RoundMode.CAST_FLOOR: np.floor,
    RoundMode.CAST_CEIL: np.ceil,
    RoundMode.CAST_TRUNC: np.trunc,
    RoundMode.CAST_ODD: _to_odd,
}
_AS_COMPUTED = {dtype: numpy_dtype(dtype) for dtype in (DType.FP32, DType.INT32)}
_WIDENED = {**dict.fromkeys(FLOAT_FORMATS, DType.FP32), DType.INT4: DType.INT8}
_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)
_Words = ctypes.c_int64 * 3


def round_to_whole(values: Array, mode: RoundMode) -> Array:
    return _TO_WHOLE[mode](values)


def widen(values: Array, dtype: DType) -> Array:
    """Return stored values in the form to compute in; `values` itself if they already are."""
    return convert(values, dtype, _WIDENED.get(dtype, dtype))


def narrow(values: Array, dtype: DType) -> Array:
    """Return the stored form of computed values: floats round to nearest even, and integers wrap."""
    if values.dtype is _AS_COMPUTED.get(dtype):
        return values
    if dtype.is_float() and (values.dtype == np.float32 or dtype.width < 16):
        return convert(values.astype(np.float32, copy=False), DType.FP32, dtype)
    stored = values.astype(numpy_dtype(dtype), copy=False)
    return stored & 0xF if dtype.width == 4 else stored


@cache
def value_table(dtype: DType) -> Array:
    """Return the widened value of every bit pattern of a narrow dtype."""
    return widen(np.arange(1 << dtype.width, dtype=np.uint16 if dtype.width == 16 else np.uint8), dtype)


def convert(
    values: Array, source: DType, target: DType, mode: RoundMode = RoundMode.CAST_RINT, saturate: bool = False
) -> Array:
    """Return stored values of one dtype as stored values of another, rounded once.

    With `saturate`, a value out of range becomes the nearest finite one. Without, an integer wraps and a float
    overflows as its format does. NaN becomes 0 where the target has none.
    """
    if source is target:
        return values
    if source.is_float() and DType.FP32 not in (source, target):  # two short loops, so that few are ever compiled
        values, source = convert(values, source, DType.FP32), DType.FP32
    if values.itemsize != numpy_dtype(source).itemsize:
        raise TypeError(f"{values.dtype} is not how {source} is stored")
    address, loop = _loop(source, target, mode, saturate)
    if isinstance(values, DeferredArray):
        return cast(Array, values.mapped(address, numpy_dtype(target)))
    dense = values if values.flags.forc else values.copy("K")
    result = np.empty_like(dense, numpy_dtype(target))
    words = _Words(dense.ctypes.data, result.ctypes.data, dense.size)
    loop(words, ctypes.byref(words, 16), None, None)
    return result


@cache
def _loop(source: DType, target: DType, mode: RoundMode, saturate: bool) -> tuple[int, Callable[..., None]]:
    is_exact = (source.is_float() and target is DType.FP32) or not (source.is_float() or target.is_float())
    rounding = "CAST_RINT" if is_exact or mode is RoundMode.CAST_NONE else mode.name

    def generate() -> str:
        from pypto_ir.sim.numerics import loops  # only a cold cache needs it

        return loops.conversion_loop(source, target, rounding, saturate, host().has_half)

    address = machine_code(f"{source} {target} {rounding} {saturate} {source_digest('numerics')}", generate).address()
    return address, _LOOP(address)


def stored_scalar(value: float, dtype: DType) -> Any:
    """A Python number as an element of a dtype that the scalar unit has, converted as in C."""
    kind = numpy_dtype(dtype)
    if kind.kind in "iu":
        whole = int(value) if isinstance(value, int) or math.isfinite(value) else 0
        low = -(1 << (dtype.width - 1)) if kind.kind == "i" else 0
        return kind.type((whole - low) % (1 << dtype.width) + low)
    return kind.type(float(value))


def widened_scalar(value: float, dtype: DType) -> Any:
    """A Python number rounded to `dtype`, in the form to compute in."""
    element = stored_scalar(value, dtype)
    return np.float32(element) if dtype is DType.FP16 or dtype is DType.BF16 else element
