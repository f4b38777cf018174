"""Making masks, and selecting by them."""

from pypto_ir.dialects.vf import masks as vf
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, lane_bytes, lane_count
from pypto_ir.sim.native.builder import I1, I16, Value, constants
from pypto_ir.sim.native.lowering import Lowering, lowers

_RELATIONS = {vf.EqOp: "==", vf.NeOp: "!=", vf.LtOp: "<", vf.LeOp: "<=", vf.GtOp: ">", vf.GeOp: ">="}


@lowers(vf.CreateMaskOp)
def create_mask(e: Lowering, op: vf.CreateMaskOp) -> Value:
    lanes = lane_count(op.dtype)
    active = op.pattern.active(lanes)
    return e.mask_of(constants(I1, (int(lane in active) for lane in range(lanes))))


@lowers(vf.UpdateMaskOp)
def update_mask(e: Lowering, op: vf.UpdateMaskOp) -> Value:
    lanes = lane_count(op.dtype)
    count = e.resize(e.intrinsic("umin", e.resize(e[op.scalar], 32), lanes), 16)
    return e.mask_of(e.compare(constants(I16, range(lanes)), "<", e.splat(count, lanes)))


@lowers(vf.CompareOp)
def compare(e: Lowering, op: vf.CompareOp) -> Value:
    dtype = op.dtype
    holds = e.compare(e.numbers(op.a, dtype), _RELATIONS[type(op)], e.numbers(op.b, dtype), dtype.is_signed())
    return e.mask_of(e.and_(holds, e.active(op.preg, lane_bytes(dtype))))


@lowers(vf.SelectOp)
def select(e: Lowering, op: vf.SelectOp) -> Value:
    chosen = e[op.src0]
    return e.select(e.active(op.preg, REGISTER_BYTES // chosen.type.count), chosen, e[op.src1])
