"""The natural logarithm, with no call into a library."""

import math

from pypto_ir.sim.llvm.builder import F32, F64, I32, I64, Builder, Value, constant, like

_FRACTION_BITS = 52
_SQRT_HALF_BITS = 0x3FE6_A09E_667F_3BCD
_ODD_POWERS = (9, 7, 5, 3, 1)


def logarithm(b: Builder, x: Value) -> Value:
    """The natural logarithm of fp32 numbers, to under one unit in the last place. In fp64, none is subnormal."""
    doubles = like(x, F64)
    bits = b.bitcast(b.fpext(x, doubles), like(x, I64))
    # x = 2 ** n * m, with m between sqrt(1/2) and sqrt(2), and ln(m) = 2 * atanh((m - 1) / (m + 1)).
    n = b.op("ashr", b.op("sub", bits, _SQRT_HALF_BITS), _FRACTION_BITS)
    m = b.bitcast(b.sub(bits, b.op("shl", n, _FRACTION_BITS)), doubles)
    ratio = b.fdiv(b.op("fsub", m, 1.0), b.op("fadd", m, 1.0))
    square = b.fmul(ratio, ratio)
    first, *rest = (2 / power for power in _ODD_POWERS)
    series = constant(doubles, first)
    for coefficient in rest:
        series = b.op("fadd", b.fmul(series, square), coefficient)
    whole = b.op("fmul", b.sitofp(b.trunc(n, like(x, I32)), doubles), math.log(2))
    result = b.fptrunc(b.fadd(whole, b.fmul(series, ratio)), like(x, F32))
    result = b.where(b.compare(x, "==", math.inf), math.inf, b.where(b.compare(x, ">", 0), result, math.nan))
    result = b.where(b.compare(x, "!=", x), x, result)  # a NaN keeps its bits, so that poison stays poison
    return b.where(b.compare(x, "==", 0), -math.inf, result)
