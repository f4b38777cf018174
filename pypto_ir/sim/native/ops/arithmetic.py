"""Lane-by-lane arithmetic."""

import math
from collections.abc import Callable

from pypto_ir.dialects.vf import arithmetic as vf
from pypto_ir.dialects.vf.registers import element_of
from pypto_ir.sim.llvm import arithmetic
from pypto_ir.sim.llvm.builder import Value, constant, zero
from pypto_ir.sim.native.logarithm import logarithm
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.numerics.formats import FLOAT_FORMATS
from pypto_ir.target import DType

Formula = Callable[[Lowering, Value, Value, DType], Value]
UnaryFormula = Callable[[Lowering, Value, DType], Value]


def binary(kind: type[vf.BinaryOp]) -> Callable[[Formula], Formula]:
    """Lower an op by a formula on decoded numbers; rounding, zeroing and merging are added here."""

    def register(formula: Formula) -> Formula:
        @lowers(kind)
        def lower(e: Lowering, op: vf.BinaryOp) -> Value:
            dtype = element_of(op.src0)
            result = formula(e, e.numbers(op.src0, dtype), e.numbers(op.src1, dtype), dtype)
            return e.masked(e.encode(result, dtype), op.preg, op.target)

        return formula

    return register


def unary(kind: type[vf.UnaryOp]) -> Callable[[UnaryFormula], UnaryFormula]:
    def register(formula: UnaryFormula) -> UnaryFormula:
        @lowers(kind)
        def lower(e: Lowering, op: vf.UnaryOp) -> Value:
            dtype = element_of(op.src)
            return e.masked(e.encode(formula(e, e.numbers(op.src, dtype), dtype), dtype), op.preg, op.target)

        return formula

    return register


@binary(vf.AddOp)
def add(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fadd(a, b) if dtype.is_float() else e.add(a, b)


@binary(vf.SubOp)
def subtract(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fsub(a, b) if dtype.is_float() else e.sub(a, b)


@binary(vf.MulOp)
def multiply(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fmul(a, b) if dtype.is_float() else e.mul(a, b)


@lowers(vf.DivOp)
def divide(e: Lowering, op: vf.DivOp) -> Value:
    dtype = element_of(op.src0)
    a, b = e.numbers(op.src0, dtype), e.numbers(op.src1, dtype)
    if dtype.is_float():
        return e.masked(e.encode(e.fdiv(a, b), dtype), op.preg, op.target)
    e.unsettled_if(e.compare(b, "==", 0), "no source defines an integer divided by zero; mask those lanes off", op.preg)
    return e.masked(arithmetic.divide(e, a, b, dtype.is_signed()), op.preg, op.target)


@binary(vf.MaxOp)
def maximum(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.intrinsic("maximum" if dtype.is_float() else "smax" if dtype.is_signed() else "umax", a, b)


@binary(vf.MinOp)
def minimum(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.intrinsic("minimum" if dtype.is_float() else "smin" if dtype.is_signed() else "umin", a, b)


@binary(vf.AbsSubOp)
def distance(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    if dtype.is_float():
        return e.intrinsic("fabs", e.fsub(a, b))
    return e.sub(maximum(e, a, b, dtype), minimum(e, a, b, dtype))


@binary(vf.PreluOp)
def prelu(e: Lowering, a: Value, slope: Value, dtype: DType) -> Value:
    return e.select(e.compare(a, "<", 0), e.fmul(a, slope), a)


@unary(vf.AbsOp)
def absolute(e: Lowering, a: Value, dtype: DType) -> Value:
    return e.intrinsic("fabs", a) if dtype.is_float() else distance(e, a, zero(a.type), dtype)


@unary(vf.NegOp)
def negate(e: Lowering, a: Value, dtype: DType) -> Value:
    return e.fneg(a) if dtype.is_float() else e.sub(zero(a.type), a)


@unary(vf.ReluOp)
def relu(e: Lowering, a: Value, dtype: DType) -> Value:
    return maximum(e, a, zero(a.type), dtype)


@unary(vf.ExpOp)
def exp(e: Lowering, a: Value, dtype: DType) -> Value:
    return arithmetic.exp(e, a)


def _normal_numbers(e: Lowering, op: vf.SqrtOp | vf.LogarithmOp, dtype: DType) -> Value:
    """Decode the source of an op whose result would change by far if a subnormal were taken for zero."""
    numbers = e.numbers(op.src, dtype)
    if not op.precision:
        tiny = e.and_(e.compare(numbers, ">", 0), e.compare(numbers, "<", 2.0 ** FLOAT_FORMATS[dtype].min_exponent))
        e.unsettled_if(tiny, f"{op.name} may take a subnormal for zero on the device; pass precision=True", op.preg)
    return numbers


@lowers(vf.SqrtOp)
def square_root(e: Lowering, op: vf.SqrtOp) -> Value:
    dtype = element_of(op.src)
    return e.masked(e.encode(e.intrinsic("sqrt", _normal_numbers(e, op, dtype)), dtype), op.preg, op.target)


@lowers(vf.LogarithmOp)
def log(e: Lowering, op: vf.LogarithmOp) -> Value:
    dtype = element_of(op.src)
    result = logarithm(e, _normal_numbers(e, op, dtype))
    if not isinstance(op, vf.LnOp):
        factor = e.rounded(constant(result.type, 1 / math.log(op.BASE)), dtype)
        result = e.fmul(e.rounded(result, dtype), factor)
    return e.masked(e.encode(result, dtype), op.preg, op.target)


@lowers(vf.ExpSubOp)
def exp_sub(e: Lowering, op: vf.ExpSubOp) -> Value:
    dtype = element_of(op.src0)
    a, b = e[op.src0], e[op.src1]
    if dtype is DType.FP16:
        a, b = (e.shuffle(source, range(op.layout.value, source.type.count, 2)) for source in (a, b))
    power = arithmetic.exp(e, e.fsub(e.decode(a, dtype), e.decode(b, dtype)))
    return e.masked(e.encode(power, DType.FP32), op.preg)
