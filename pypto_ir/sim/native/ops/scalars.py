"""The scalar ops that a vector function may hold."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp, UndefinedOp
from pypto_ir.sim.native import numerics
from pypto_ir.sim.native.builder import F64, Value, constant, zero
from pypto_ir.sim.native.lowering import SCALAR_FLOATS, Lowering, Unsupported, lowers, native_type
from pypto_ir.sim.native.memory import POINTER

_Formula = Callable[[Lowering, Value, Value], Value]


def _instruction(name: str) -> _Formula:
    return lambda e, a, b: e.op(name, a, b)


def _intrinsic(name: str) -> _Formula:
    return lambda e, a, b: e.intrinsic(name, a, b)


def _shift(name: str) -> _Formula:
    return lambda e, a, b: numerics.shift(e, name, a, b)


def _rounding_division(step: int) -> _Formula:
    """Down for a `step` of -1, and up for 1."""

    def formula(e: Lowering, a: Value, b: Value) -> Value:
        quotient = numerics.divide(e, a, b, signed=True)
        moves = e.and_(e.compare(e.mul(quotient, b), "!=", a), e.compare(e.xor(a, b), "<" if step < 0 else ">=", 0))
        return e.select(moves, e.op("add", quotient, step), quotient)

    return formula


_DIVISIONS: dict[type[Operation], _Formula] = {
    arith.DivSIOp: lambda e, a, b: numerics.divide(e, a, b, signed=True),
    arith.DivUIOp: lambda e, a, b: numerics.divide(e, a, b, signed=False),
    arith.RemSIOp: lambda e, a, b: numerics.remainder(e, a, b, signed=True),
    arith.RemUIOp: lambda e, a, b: numerics.remainder(e, a, b, signed=False),
    arith.FloorDivSIOp: _rounding_division(-1),
    arith.CeilDivSIOp: _rounding_division(1),
}

_BINARY: dict[type[Operation], _Formula] = {
    **_DIVISIONS,
    arith.AddiOp: _instruction("add"),
    arith.SubiOp: _instruction("sub"),
    arith.MuliOp: _instruction("mul"),
    arith.AndIOp: _instruction("and_"),
    arith.OrIOp: _instruction("or_"),
    arith.XOrIOp: _instruction("xor"),
    arith.ShLIOp: _shift("shl"),
    arith.ShRSIOp: _shift("ashr"),
    arith.ShRUIOp: _shift("lshr"),
    arith.MinSIOp: _intrinsic("smin"),
    arith.MaxSIOp: _intrinsic("smax"),
    arith.MinUIOp: _intrinsic("umin"),
    arith.MaxUIOp: _intrinsic("umax"),
    arith.AddfOp: _instruction("fadd"),
    arith.SubfOp: _instruction("fsub"),
    arith.MulfOp: _instruction("fmul"),
    arith.DivfOp: _instruction("fdiv"),
    arith.MinimumfOp: _intrinsic("minimum"),
    arith.MaximumfOp: _intrinsic("maximum"),
}

_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _rounded(e: Lowering, op: Operation, value: Value) -> Value:
    dtype = SCALAR_FLOATS.get(op.results[0].type)
    return value if dtype is None else e.rounded(value, dtype)


@lowers(*_BINARY)
def binary(e: Lowering, op: Operation) -> Value:
    lhs, rhs = (e[value] for value in op.operands)
    return _rounded(e, op, _BINARY[type(op)](e, lhs, rhs))


@lowers(arith.ConstantOp)
def scalar_constant(e: Lowering, op: arith.ConstantOp) -> Value:
    attribute: Any = op.value
    if not isinstance(attribute, IntegerAttr | FloatAttr):
        raise Unsupported(f"the constant {attribute}")
    return constant(native_type(op.result.type), attribute.value.data)


@lowers(arith.NegfOp)
def negate(e: Lowering, op: arith.NegfOp) -> Value:
    return e.fneg(e[op.operand])


@lowers(arith.CmpiOp)
def compare_integers(e: Lowering, op: arith.CmpiOp) -> Value:
    name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    return e.compare(e[op.lhs], _RELATIONS[name[-2:]], e[op.rhs], signed=name[0] != "u")


@lowers(arith.CmpfOp)
def compare_floats(e: Lowering, op: arith.CmpfOp) -> Value:
    return e.fcmp_ordered(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], e[op.lhs], e[op.rhs])


@lowers(arith.SelectOp)
def select(e: Lowering, op: arith.SelectOp) -> Value:
    return e.select(e[op.cond], e[op.lhs], e[op.rhs])


@lowers(arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp)
def resize(e: Lowering, op: Operation) -> Value:
    return e.resize(e[op.operands[0]], native_type(op.results[0].type).width, not isinstance(op, arith.ExtUIOp))


@lowers(arith.SIToFPOp, arith.UIToFPOp)
def to_float(e: Lowering, op: Operation) -> Value:
    convert = e.sitofp if isinstance(op, arith.SIToFPOp) else e.uitofp
    return _rounded(e, op, convert(e[op.operands[0]], native_type(op.results[0].type)))


@lowers(arith.FPToSIOp, arith.FPToUIOp)
def to_integer(e: Lowering, op: Operation) -> Value:
    bits = native_type(op.results[0].type).width
    return numerics.to_integer(e, e[op.operands[0]], bits, isinstance(op, arith.FPToSIOp))


@lowers(arith.ExtFOp, arith.TruncFOp)
def convert_float(e: Lowering, op: Operation) -> Value:
    kind = native_type(op.results[0].type)
    return _rounded(e, op, (e.fpext if kind == F64 else e.fptrunc)(e[op.operands[0]], kind))


@lowers(UndefinedOp)
def undefined(e: Lowering, op: UndefinedOp) -> Value:
    """An undefined pointer is far outside UB, so that using it is a fault."""
    kind = native_type(op.result.type)
    return POINTER([-(2**62), 0]) if kind == POINTER else zero(kind)


@lowers(ChooseOp, LookupOp)
def choose(e: Lowering, op: ChooseOp | LookupOp) -> Value:
    choices: Sequence[Index] = op.values if isinstance(op, ChooseOp) else op.table
    position = e[op.position]
    message = f"index {{}} is outside a list of {len(choices)}; keep it within the list"
    e.fail_if(e.compare(position, ">=", len(choices), signed=False), "out-of-bounds", message, position)
    chosen = zero(native_type(op.result.type))
    for place, choice in enumerate(choices):
        chosen = e.select(e.compare(position, "==", place), e[choice], chosen)
    return chosen
