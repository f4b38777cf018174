"""Expand the `math` ops that C has no function for. The others stay, for the simulator and the exporter."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import FloatAttr, IntegerType, bf16, f16, f32, f64
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.types import INDEX, SCALAR_TYPES
from pypto_ir.passes.adoption.scalars import ScalarBuilder
from pypto_ir.passes.support.editing import insert_before, replace

_MATH = frozenset(math.Math.operations)
_Step = Callable[[ScalarBuilder, SSAValue, Sequence[SSAValue]], Sequence[SSAValue]]


def expand_math(ops: Sequence[Operation]) -> None:
    for op in ops:
        if type(op) in _MATH:
            if not all(isinstance(kind, SCALAR_TYPES) for kind in op.operand_types):
                raise refuse(op, f"a kernel runs {op.name} only on scalars; use a tile op")
            if (value := _expansion(op)) is not None:
                replace(op, [value])


def _expansion(op: Operation) -> SSAValue | None:
    emit, value = ScalarBuilder(op), op.operands[0]
    match op:
        case math.RsqrtOp():
            one = emit(arith.ConstantOp(FloatAttr(1.0, value.type)))  # type: ignore[call-overload]
            return emit(arith.DivfOp(one, emit(math.SqrtOp(value))))
        case math.FPowIOp():
            return _float_power(emit, value, op.operands[1])
        case math.AbsIOp():
            negated = emit(arith.SubiOp(emit.integer(0, value.type), value))
            return emit(arith.SelectOp(emit.compare(value, "slt", 0), negated, value))
        case math.IPowIOp():
            return _power(op, value, op.operands[1])
        case math.CtPopOp():
            return _count(op, lambda inner, place: _has_bit(inner, value, place))
        case math.CountLeadingZerosOp() | math.CountTrailingZerosOp():
            shift = arith.ShRUIOp if isinstance(op, math.CountLeadingZerosOp) else arith.ShLIOp
            return _count(op, lambda inner, place: inner.compare(inner(shift(value, place)), "eq", 0))
    return None


def _float_power(emit: ScalarBuilder, base: SSAValue, exponent: SSAValue) -> SSAValue:
    """Raise a float to an integer power. The integer decides the sign, as a float may round it to an even one."""
    kind, wide = (f64 if base.type == f64 else f32), base
    if base.type in (f16, bf16):
        wide = emit(arith.ExtFOp(base, kind))
    size = emit(math.PowFOp(emit(math.AbsFOp(wide)), emit(arith.SIToFPOp(exponent, kind))))
    is_odd = _has_bit(emit, exponent, emit.integer(0, exponent.type))
    power = emit(arith.SelectOp(is_odd, emit(math.CopySignOp(size, wide)), size))
    return power if wide is base else emit(arith.TruncFOp(power, f16 if base.type == f16 else bf16))


def _has_bit(emit: ScalarBuilder, value: SSAValue, place: SSAValue) -> SSAValue:
    return emit.compare(emit(arith.AndIOp(emit(arith.ShRUIOp(value, place)), emit.integer(1, value.type))), "ne", 0)


def _over_bits(op: Operation, inits: Sequence[SSAValue], step: _Step) -> SSAValue:
    """Loop over the bit positions of the op's type, and return the first carried value."""
    emit, kind, end = ScalarBuilder(op), op.result_types[0], located(scf.YieldOp(), op)
    body, inner = Block([end], arg_types=[INDEX, *(kind for _ in inits)]), ScalarBuilder(end)
    counter, *carried = body.args
    end.operands = step(inner, counter if kind == INDEX else inner(arith.IndexCastOp(counter, kind)), carried)
    start, stop, stride = map(emit.integer, (0, kind.bitwidth if isinstance(kind, IntegerType) else 64, 1))
    return insert_before(op, scf.ForOp(start, stop, stride, inits, Region(body))).results[0]


def _count(op: Operation, holds: Callable[[ScalarBuilder, SSAValue], SSAValue]) -> SSAValue:
    zero, one = (ScalarBuilder(op).integer(number, op.result_types[0]) for number in (0, 1))

    def step(emit: ScalarBuilder, place: SSAValue, carried: Sequence[SSAValue]) -> list[SSAValue]:
        return [emit(arith.AddiOp(carried[0], emit(arith.SelectOp(holds(emit, place), one, zero))))]

    return _over_bits(op, [zero], step)


def _power(op: Operation, base: SSAValue, exponent: SSAValue) -> SSAValue:
    def step(emit: ScalarBuilder, place: SSAValue, carried: Sequence[SSAValue]) -> list[SSAValue]:
        product, square = carried
        factor = emit(arith.SelectOp(_has_bit(emit, exponent, place), square, emit.integer(1, base.type)))
        return [emit(arith.MuliOp(product, factor)), emit(arith.MuliOp(square, square))]

    emit = ScalarBuilder(op)
    power = _over_bits(op, [emit.integer(1, base.type), base], step)
    # A negative power rounds to zero, unless the base is 1 or -1.
    is_large = emit(arith.AndIOp(emit.compare(base, "ne", 1), emit.compare(base, "ne", -1)))
    vanishes = emit(arith.AndIOp(emit.compare(exponent, "slt", 0), is_large))
    return emit(arith.SelectOp(vanishes, emit.integer(0, base.type), power))
