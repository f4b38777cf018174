"""How each dtype is stored, and what its bit patterns mean."""

import math
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pypto_ir.target import DType

Array: TypeAlias = NDArray[Any]

_NUMPY_NAMES = {DType.FP16: "float16", DType.FP32: "float32"}
_ML_DTYPES_NAMES = {
    DType.BF16: "bfloat16",
    DType.FP8E4M3FN: "float8_e4m3fn",
    DType.FP8E5M2: "float8_e5m2",
    DType.FP8E8M0: "float8_e8m0fnu",
    DType.FP4E2M1: "float4_e2m1fn",
}


class FloatFormat(NamedTuple):
    mantissa_bits: int
    min_exponent: int
    """Of a normal number."""
    largest: float
    overflow: float
    """What a larger magnitude becomes without saturation."""


FLOAT_FORMATS = {
    DType.FP32: FloatFormat(23, -126, (2 - 2**-23) * 2.0**127, math.inf),
    DType.BF16: FloatFormat(7, -126, (2 - 2**-7) * 2.0**127, math.inf),
    DType.FP16: FloatFormat(10, -14, 65504, math.inf),
    DType.FP8E5M2: FloatFormat(2, -14, 57344, math.inf),
    DType.FP8E4M3FN: FloatFormat(3, -6, 448, math.nan),
    DType.FP8E8M0: FloatFormat(0, -127, 2.0**127, math.nan),
    DType.HF8: FloatFormat(3, -22, 32768, math.inf),
    DType.FP4E2M1: FloatFormat(1, 0, 6, 6),
    DType.FP4E1M2: FloatFormat(2, 0, 1.75, 1.75),
}


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """The stored form. A dtype that neither NumPy nor ml_dtypes computes with is stored as its bits."""
    if dtype in _ML_DTYPES_NAMES:
        import ml_dtypes

        extension: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES_NAMES[dtype]))
        return extension
    if dtype is DType.BOOL or (dtype.is_int() and dtype.width >= 8):
        return np.dtype(dtype.value)
    return np.dtype(_NUMPY_NAMES.get(dtype, "uint8"))


def _hf8_magnitude(bits: int) -> float:
    """HiFloat8 tapers: a prefix code says how the seven bits divide between exponent and mantissa."""
    if bits < 0b0001000:
        return 2.0 ** (bits - 23) if bits else 0.0
    if bits == 0b1101111:
        return math.inf
    exponent_bits = (bits >> 5) + 1 if bits >> 5 else bits >> 4
    mantissa_bits = min(3, 5 - exponent_bits)
    exponent = 0
    if exponent_bits:
        negative, rest = divmod((bits >> mantissa_bits) % (1 << exponent_bits), 1 << (exponent_bits - 1))
        exponent = (-1 if negative else 1) * ((1 << (exponent_bits - 1)) + rest)
    return math.ldexp(1 + bits % (1 << mantissa_bits) / (1 << mantissa_bits), exponent)


@cache
def value_table(dtype: DType) -> Array:
    """The widened value of every bit pattern of a narrow dtype."""
    codes: Array = np.arange(1 << dtype.width, dtype=np.uint16 if dtype.width == 16 else np.uint8)
    if dtype is DType.INT4:
        return (codes.astype(np.int8) ^ 8) - 8
    if dtype is DType.FP4E1M2:
        return np.array([sign * quarters / 4 for sign in (1.0, -1.0) for quarters in range(8)], np.float32)
    if dtype is DType.HF8:
        magnitudes = [_hf8_magnitude(bits) for bits in range(128)]
        return np.array([*magnitudes, math.nan, *(-value for value in magnitudes[1:])], np.float32)
    with np.errstate(invalid="ignore"):
        return codes.view(numpy_dtype(dtype)).astype(np.float32)


_FP16, _BF16 = DType.FP16, DType.BF16  # an enum's attribute is slow to look up
_LOOKED_UP = frozenset(FLOAT_FORMATS) - {DType.FP32, DType.BF16} | {DType.INT4}


def widen(values: Array, dtype: DType) -> Array:
    """Stored values in the form to compute in; `values` itself if they already are."""
    if dtype in _LOOKED_UP:
        codes: Array = values.view(np.uint16 if dtype is _FP16 else np.uint8)
        if codes.ndim == 2 and codes.strides[0] < codes.strides[1]:
            return value_table(dtype).take(codes.T, mode="wrap").T  # `take` is fast only in memory order
        return value_table(dtype).take(codes, mode="wrap")
    return values.astype(np.float32) if dtype is _BF16 else values
