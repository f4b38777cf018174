"""Lane-by-lane arithmetic."""

from collections.abc import Callable

from pypto_ir.dialects.vf import arithmetic as vf
from pypto_ir.dialects.vf.registers import element_of
from pypto_ir.sim.native import numerics
from pypto_ir.sim.native.builder import Value
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.target import DType

Formula = Callable[[Lowering, Value, Value, DType], Value]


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


@binary(vf.AddOp)
def add(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fadd(a, b) if dtype.is_float() else e.add(a, b)


@binary(vf.SubOp)
def subtract(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fsub(a, b) if dtype.is_float() else e.sub(a, b)


@binary(vf.MulOp)
def multiply(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fmul(a, b) if dtype.is_float() else e.mul(a, b)


@binary(vf.DivOp)
def divide(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.fdiv(a, b) if dtype.is_float() else numerics.divide(e, a, b, dtype.is_signed())


@binary(vf.MaxOp)
def maximum(e: Lowering, a: Value, b: Value, dtype: DType) -> Value:
    return e.intrinsic("maximum" if dtype.is_float() else "smax" if dtype.is_signed() else "umax", a, b)


@lowers(vf.ExpSubOp)
def exp_sub(e: Lowering, op: vf.ExpSubOp) -> Value:
    dtype = element_of(op.src0)
    a, b = e[op.src0], e[op.src1]
    if dtype is DType.FP16:
        a, b = (e.shuffle(source, range(op.layout.value, source.type.count, 2)) for source in (a, b))
    power = numerics.exp(e, e.fsub(e.decode(a, dtype), e.decode(b, dtype)))
    return e.masked(e.encode(power, DType.FP32), op.preg)
