"""Logic and shifts. A mask is a register of bytes that are 0 or 1, so the same code serves both."""

from pypto_ir.dialects.vf import bitwise as vf
from pypto_ir.dialects.vf.registers import MASK, RegisterType, element_of
from pypto_ir.sim.llvm import arithmetic
from pypto_ir.sim.llvm.builder import Value
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.native.registers import native_type

_INSTRUCTIONS = {vf.AndOp: "and_", vf.OrOp: "or_", vf.XorOp: "xor"}
_NEGATIVE_SHIFT = "a shift by a negative count is undefined; clamp the count, or mask those lanes off"


@lowers(vf.LogicOp)
def logic(e: Lowering, op: vf.LogicOp) -> Value:
    a, b = (e.bitcast(e[source], native_type(op.result.type)) for source in (op.src0, op.src1))
    return e.masked(e.op(_INSTRUCTIONS[type(op)], a, b), op.preg, op.target)


@lowers(vf.NotOp)
def invert(e: Lowering, op: vf.NotOp) -> Value:
    bits = e.bitcast(e[op.src], native_type(op.result.type))
    return e.masked(e.op("xor", bits, 1 if op.src.type == MASK else -1), op.preg, op.target)


@lowers(vf.ShiftOp)
def shift(e: Lowering, op: vf.ShiftOp) -> Value:
    dtype = element_of(op.result)
    bits = e.bits(op.src, dtype)
    if isinstance(op.shift.type, RegisterType):
        counts = e.bits(op.shift, dtype)
        e.unsettled_if(e.compare(counts, "<", 0), _NEGATIVE_SHIFT, op.preg)
    else:
        e.unsettled_if(e.compare(e[op.shift], "<", 0, e[op.shift].type.width > 1), _NEGATIVE_SHIFT)
        # Limited before it is narrowed, or 256 would shift bytes by nothing.
        count = e.intrinsic("umin", e.resize(e[op.shift], 64), dtype.width)
        counts = e.splat(e.resize(count, dtype.width), bits.type.count)
    name = "shl" if isinstance(op, vf.ShiftLeftOp) else "ashr" if dtype.is_signed() else "lshr"
    return e.masked(arithmetic.shift(e, name, bits, counts), op.preg, op.target)
