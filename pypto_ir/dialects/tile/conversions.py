"""What a cast between tiles does: the pairs of dtypes that each target has, their rounding and their overflow."""

from enum import StrEnum

from pypto_ir.dialects.rules import Rule
from pypto_ir.dialects.tile.rules import DtypePairs, pairs
from pypto_ir.target import DType


class RoundMode(StrEnum):
    CAST_NONE = "CAST_NONE"
    CAST_RINT = "CAST_RINT"
    CAST_ROUND = "CAST_ROUND"
    CAST_FLOOR = "CAST_FLOOR"
    CAST_CEIL = "CAST_CEIL"
    CAST_TRUNC = "CAST_TRUNC"
    CAST_ODD = "CAST_ODD"


# Wider results come first, so that a chain of casts that `route` finds loses as little as it can.
CASTS = {
    "ascend950": pairs(
        fp32="fp32 int64 int32 fp16 bf16 int16 fp8e4m3fn fp8e5m2 hf8",
        fp16="fp32 int32 int16 int8 uint8 hf8",
        bf16="fp32 int32 fp16 fp4e2m1 fp4e1m2",
        int64="int32 fp32",
        int32="int64 fp32 int16 uint16 uint8",
        uint32="int16 uint16 uint8",
        int16="int32 uint32 fp32 fp16 uint8",
        int8="int32 int16 fp16",
        uint8="uint16 fp16",
        fp8e4m3fn="fp32",
        fp8e5m2="fp32",
        hf8="fp32",
        fp4e2m1="bf16",
        fp4e1m2="bf16",
    ),
    "a2a3": pairs(
        fp32="fp32 int64 int32 fp16 bf16 int16",
        fp16="fp32 int32 int16 int8 uint8 int4",
        bf16="fp32 int32",
        int64="int32 fp32",
        int32="int64 fp32 fp16 int16",
        int16="fp32 fp16",
        int8="fp16",
        uint8="fp16",
        int4="fp16",
    ),
}
"""The conversions of each target."""
_WRAPPING = pairs(fp16="int8 uint8 int16", fp32="int16", int32="int16", int64="int32")

KEEPS_NAN = "keeps a NaN, which the device may turn into 0; replace it first, with select"
WRAPS_BEYOND_INT32 = "wraps a value beyond the range of int32, which the device may clamp first; clamp it yourself"


def cast_rules(source: str) -> tuple[Rule, ...]:
    """Return the rules of an op that converts its operand `source` into `out`."""
    return tuple(DtypePairs(source, "out", table, on=(target,)) for target, table in CASTS.items())


def saturates(source: DType, result: DType) -> bool:
    """Tell whether a value out of range becomes the nearest one in range. If not, an integer keeps its low bits."""
    return result is not DType.FP32 and result not in _WRAPPING.get(source, ())


def rounding(mode: RoundMode, source: DType, result: DType) -> RoundMode:
    """Return the rounding that `mode` stands for between these dtypes."""
    if result is DType.HF8:
        return RoundMode.CAST_ROUND
    if mode is RoundMode.CAST_NONE or (mode is RoundMode.CAST_ODD and (source, result) != (DType.FP32, DType.FP16)):
        return RoundMode.CAST_TRUNC if source.is_float() and result.is_int() else RoundMode.CAST_RINT
    return mode
