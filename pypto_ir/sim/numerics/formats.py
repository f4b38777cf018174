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
