"""Rounding and saturation."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.sim.numerics.formats import FLOAT_FORMATS, Array, numpy_dtype, value_table, widen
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
_TO_EVEN = (RoundMode.CAST_NONE, RoundMode.CAST_RINT)
_NATIVE_FLOATS = (DType.FP16, DType.BF16, DType.FP32)
_AS_COMPUTED = {dtype: numpy_dtype(dtype) for dtype in (DType.FP32, DType.INT32)}
_WORTH_A_TABLE = 512
"""Below this many elements, NumPy's own narrowing is quicker."""


@cache
def _fp16_addends() -> Array:
    """For each fp32 sign and exponent, the number that, added to a value, leaves its fp16 bits in the low 16.

    It is 2**13 times larger, so the addition rounds away all but ten bits of mantissa, and its own low bits hold the
    fp16 sign and exponent. It is NaN where fp16 has no such exponent.
    """
    sign, exponent = np.divmod(np.arange(512, dtype=np.uint32), 256)
    exponent = np.maximum(exponent, 127 - 14)
    bits = sign << 31 | (exponent + 13) << 23 | sign << 15 | (exponent - (127 - 14)) << 10
    return np.where(exponent > 127 + 15, np.float32("nan"), bits.view(np.float32))


def _to_fp16(values: Array) -> Array:
    """Twice as fast as `astype`, and fifty times on the tiny values that a softmax is full of."""
    sums = _fp16_addends().take(values.view(np.uint32) >> 23, mode="wrap")
    sums += values
    if math.isnan(sums.max()):
        return values.astype(np.float16)
    return sums.view(np.uint32).astype(np.uint16).view(np.float16)


def round_to_whole(values: Array, mode: RoundMode) -> Array:
    return _TO_WHOLE[mode](values)


def narrow(values: Array, dtype: DType) -> Array:
    """The stored form of computed values: floats round to nearest even, and integers wrap."""
    if values.dtype is _AS_COMPUTED.get(dtype):
        return values
    if dtype is DType.FP16 and values.size >= _WORTH_A_TABLE and values.dtype == np.float32:
        return _to_fp16(values)
    if dtype.width >= 16 or dtype is DType.INT8 or dtype is DType.UINT8:
        return values.astype(numpy_dtype(dtype), copy=False)
    return _from_widened(values, dtype, RoundMode.CAST_RINT, saturate=False)


def convert(
    values: Array, source: DType, target: DType, mode: RoundMode = RoundMode.CAST_RINT, saturate: bool = False
) -> Array:
    """Stored values of one dtype as stored values of another, rounded once.

    With `saturate`, a value out of range becomes the nearest finite one. Without, an integer wraps and a float
    overflows as its format does. NaN becomes 0 where the target has none.
    """
    return values if source is target else _from_widened(widen(values, source), target, mode, saturate)


def _from_widened(values: Array, target: DType, mode: RoundMode, saturate: bool) -> Array:
    if target.is_int():
        return _to_integer(values, target, mode, saturate)
    if values.dtype == np.float32 and target in _NATIVE_FLOATS:
        if saturate:
            largest = np.float32(FLOAT_FORMATS[target].largest)
            values = values.clip(-largest, largest)
        if target is DType.FP32 or mode in _TO_EVEN:
            return narrow(values, target)
        if mode is RoundMode.CAST_ROUND and (saturate or not np.isinf(values).any()):
            # The lowest bit lifts exact ties, and only those, over the midpoint.
            return narrow((values.view(np.uint32) | 1).view(np.float32), target)
    rounded = _round_to_format(_to_double(values), target, mode, saturate)
    return rounded.astype(numpy_dtype(target)) if target in _NATIVE_FLOATS else _encode(rounded, target)


def _to_integer(values: Array, target: DType, mode: RoundMode, saturate: bool) -> Array:
    low = -(1 << (target.width - 1)) if target.is_signed() else 0
    high = low + (1 << target.width) - 1
    if values.dtype.kind == "f":
        whole = np.nan_to_num(_TO_WHOLE[mode](values).astype(np.float64))
        magnitudes = np.fmod(np.abs(whole), 2.0**64).astype(np.uint64)
        values = np.where(whole < 0, -magnitudes, magnitudes)
        if saturate:
            values[whole <= low], values[whole >= high] = low % (1 << 64), high
    elif saturate:
        limits = np.iinfo(values.dtype)
        values = np.clip(values, max(low, limits.min), min(high, limits.max))
    stored = values.astype(numpy_dtype(target))
    return stored & 0xF if target.width == 4 else stored


def _to_double(values: Array) -> Array:
    """Exact, but for 64-bit integers: those keep a sticky bit, so that the next rounding is as from the integer."""
    if values.dtype.kind != "f" and values.itemsize == 8:
        dropped = values & 0x7FF
        sticky = np.where(dropped != 0, (values - dropped) | 0x800, values)
        values = np.where(np.abs(values.astype(np.float64)) >= 2.0**53, sticky, values)
    return values.astype(np.float64)


def _round_to_format(values: Array, target: DType, mode: RoundMode, saturate: bool) -> Array:
    mantissa_bits, min_exponent, largest, overflow = FLOAT_FORMATS[target]
    exponents = np.maximum(np.frexp(values)[1] - 1, min_exponent)
    kept: Any = mantissa_bits
    if target is DType.HF8:
        kept = mantissa_bits - np.searchsorted([4, 8, 16], np.abs(exponents), side="right")
    rounded = np.ldexp(_TO_WHOLE[mode](np.ldexp(values, kept - exponents)), exponents - kept)
    outward: Any = mode not in (RoundMode.CAST_TRUNC, RoundMode.CAST_ODD)
    if mode in (RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL):
        outward = (values > 0) == (mode is RoundMode.CAST_CEIL)
    beyond = largest if saturate else np.where(outward | np.isinf(values), overflow, largest)
    return np.where(np.abs(rounded) > largest, np.copysign(beyond, values), rounded)


@cache
def _codes_by_magnitude(dtype: DType) -> tuple[Array, Array, int]:
    """A narrow format's magnitudes in order, their bits, and the bits of NaN."""
    table = value_table(dtype)
    codes = np.flatnonzero(~np.isnan(table) & ~np.signbit(table))
    codes = codes[np.argsort(table[codes])]
    nans = np.flatnonzero(np.isnan(table[: len(table) // 2])).tolist() or np.flatnonzero(np.isnan(table)).tolist()
    return table[codes].astype(np.float64), codes.astype(np.uint8), nans[-1] if nans else 0


def _encode(values: Array, dtype: DType) -> Array:
    """The stored form of values that a format of at most 8 bits holds exactly."""
    magnitudes, codes, nan = _codes_by_magnitude(dtype)
    bits = codes.take(np.searchsorted(magnitudes, np.abs(values)), mode="clip")
    if dtype is not DType.FP8E8M0:
        negative = values < 0 if dtype is DType.HF8 else np.signbit(values)  # HiFloat8 has no negative zero
        bits[negative] |= 1 << (dtype.width - 1)
    bits[np.isnan(values)] = nan
    return bits.view(numpy_dtype(dtype))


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
