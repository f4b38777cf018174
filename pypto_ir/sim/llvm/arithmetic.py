"""Arithmetic with one defined result on every host, and with no call into a library.

The functions work on scalars and vectors alike. fp16 and bf16 are computed in fp32 and rounded once more, which
gives the correctly rounded sum, difference, product and quotient.
"""

from __future__ import annotations

from pypto_ir.sim.llvm.builder import (
    F16,
    F32,
    I16,
    I32,
    Builder,
    Value,
    bit_width,
    constant,
    element_type,
    integer,
    like,
)
from pypto_ir.target import DType

_SIGN, _MAGNITUDE, _INFINITY = 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000
_HALF_REBIAS = (127 - 15) << 23
_HALF_DROPPED_BITS = 13


def _float(b: Builder, bits: Value) -> Value:
    return b.bitcast(bits, like(bits, F32))


def _bits(b: Builder, number: Value) -> Value:
    return b.bitcast(number, like(number, I32))


def widen(b: Builder, bits: Value, dtype: DType, has_half: bool) -> Value:
    """The fp32 numbers that lanes of a float dtype hold. `has_half` says that the host converts fp16 itself."""
    if dtype is DType.FP32:
        return _float(b, bits)
    if dtype is DType.BF16:
        return _float(b, b.op("shl", b.resize(bits, 32), 16))
    if has_half:
        return b.fpext(b.bitcast(bits, like(bits, F16)), like(bits, F32))
    wide = b.resize(bits, 32)
    magnitude = b.op("and_", wide, 0x7FFF)
    shifted = b.op("shl", magnitude, _HALF_DROPPED_BITS)
    subnormal = _bits(b, b.op("fmul", b.sitofp(magnitude, like(bits, F32)), 2.0**-24))
    finite = b.where(b.compare(magnitude, "<", 0x0400), subnormal, b.op("add", shifted, _HALF_REBIAS))
    unsigned = b.where(b.compare(magnitude, "<", 0x7C00), finite, b.op("or_", shifted, _INFINITY))
    return _float(b, b.or_(unsigned, b.op("and_", b.op("shl", wide, 16), _SIGN)))


def _drop_bits(b: Builder, bits: Value, count: int) -> Value:
    """Shift right, rounding to nearest even."""
    odd = b.op("and_", b.op("lshr", bits, count), 1)
    return b.op("lshr", b.add(b.op("add", bits, (1 << (count - 1)) - 1), odd), count)


def narrow(b: Builder, number: Value, dtype: DType, has_half: bool) -> Value:
    """The bits of fp32 numbers in a float dtype, rounded to nearest even."""
    bits = _bits(b, number)
    if dtype is DType.FP32:
        return bits
    if dtype is DType.FP16 and has_half:
        return b.bitcast(b.fptrunc(number, like(number, F16)), like(number, I16))
    is_nan = b.compare(number, "!=", number)
    if dtype is DType.BF16:
        return b.resize(b.where(is_nan, b.op("or_", b.op("lshr", bits, 16), 0x40), _drop_bits(b, bits, 16)), 16)
    magnitude = b.op("and_", bits, _MAGNITUDE)
    normal = b.intrinsic("umin", _drop_bits(b, b.op("sub", magnitude, _HALF_REBIAS), _HALF_DROPPED_BITS), 0x7C00)
    # Next to 0.5, fp32 has the spacing of fp16's subnormals, so the addition does the rounding.
    subnormal = b.op("and_", _bits(b, b.op("fadd", _float(b, magnitude), 0.5)), 0xFFFF)
    unsigned = b.where(is_nan, 0x7E00, b.where(b.compare(_float(b, magnitude), "<", 2.0**-14), subnormal, normal))
    return b.resize(b.or_(unsigned, b.op("and_", b.op("lshr", bits, 16), 0x8000)), 16)


def divide(b: Builder, lhs: Value, rhs: Value, signed: bool) -> Value:
    """Towards zero. Dividing by zero sets every bit, and the lowest value divided by -1 wraps to itself."""
    by_zero = b.compare(rhs, "==", 0)
    if not signed:
        return b.where(by_zero, -1, b.udiv(lhs, b.where(by_zero, 1, rhs)))
    negates = b.compare(rhs, "==", -1)
    quotient = b.sdiv(lhs, b.where(b.or_(by_zero, negates), 1, rhs))
    return b.where(by_zero, -1, b.where(negates, b.sub(constant(lhs.type, 0), lhs), quotient))


def remainder(b: Builder, lhs: Value, rhs: Value, signed: bool) -> Value:
    return b.sub(lhs, b.mul(divide(b, lhs, rhs, signed), rhs))


def shift(b: Builder, name: str, value: Value, count: Value) -> Value:
    """`shl`, `lshr` or `ashr`. A count that is negative, or not less than the width, shifts every bit out."""
    last = bit_width(element_type(value.type)) - 1
    shifted = b.op(name, value, b.intrinsic("umin", count, last))
    return shifted if name == "ashr" else b.where(b.compare(count, ">", last, signed=False), 0, shifted)


def to_integer(b: Builder, number: Value, bits: int, signed: bool) -> Value:
    """Towards zero, saturating. NaN gives zero."""
    return b.intrinsic("fptosi.sat" if signed else "fptoui.sat", number, result=like(number, integer(bits)))


_ROUNDER = 1.5 * 2**23
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_EXP_LOWEST, _EXP_HIGHEST = -104.0, 89.0
_EXP_SERIES = (1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2)


def exp(b: Builder, x: Value) -> Value:
    """`e ** x` in fp32, to about one unit in the last place, as `2 ** n * e ** r` with `|r| <= ln(2) / 2`."""
    vanishes = b.compare(x, "<", _EXP_LOWEST)
    # Zero stands in for inputs that vanish, since underflow is slow on some hosts and masked scores are common.
    x = b.where(vanishes, 0.0, b.where(b.compare(x, ">", _EXP_HIGHEST), _EXP_HIGHEST, x))
    biased = b.intrinsic("fmuladd", x, _LOG2_E, _ROUNDER)
    n = b.op("fsub", biased, _ROUNDER)
    r = b.intrinsic("fmuladd", n, -_LN2_LOW, b.intrinsic("fmuladd", n, -_LN2_HIGH, x))
    series = constant(x.type, _EXP_SERIES[0])
    for coefficient in _EXP_SERIES[1:]:
        series = b.intrinsic("fmuladd", series, r, coefficient)
    result = b.op("fadd", b.intrinsic("fmuladd", b.fmul(r, r), series, r), 1.0)
    # 2 ** n is applied in two halves, each of which is a normal number even when the result is not.
    power = b.sub(_bits(b, biased), _bits(b, constant(x.type, _ROUNDER)))
    half = b.op("ashr", power, 1)
    for part in (half, b.sub(power, half)):
        result = b.fmul(result, _float(b, b.op("shl", b.op("add", part, 127), 23)))
    return b.where(vanishes, 0.0, result)
