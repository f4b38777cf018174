"""Filling, copying and retyping registers."""

from pypto_ir.dialects.vf import moves as vf
from pypto_ir.dialects.vf.modes import DuplicatePos
from pypto_ir.dialects.vf.registers import element_of, lane_count
from pypto_ir.sim.llvm.builder import Value
from pypto_ir.sim.native.lowering import Lowering, lowers


@lowers(vf.FullOp)
def full(e: Lowering, op: vf.FullOp) -> Value:
    dtype = element_of(op.result)
    lanes = lane_count(dtype)
    place = 0 if op.pos is DuplicatePos.LOWEST else lanes - 1
    return e.masked(e.shuffle(e.bits(op.src, dtype), [place] * lanes), op.preg, op.target)


@lowers(vf.MoveOp)
def move(e: Lowering, op: vf.MoveOp) -> Value:
    return e.masked(e[op.src], op.preg, op.target)


@lowers(vf.BitCastOp)
def bit_cast(e: Lowering, op: vf.BitCastOp) -> Value:
    return e[op.src]
