"""Making masks, and selecting by them."""

from pypto_ir.dialects.vf import masks as vf
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of, lane_bytes, lane_count
from pypto_ir.sim.llvm.builder import I1, I8, I16, Value, bit_width, constants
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


def spread(e: Lowering, bits: Value) -> Value:
    """The mask in which each of these bits is repeated to fill a lane."""
    width = REGISTER_BYTES // bit_width(bits.type)
    places = [place // width for place in range(REGISTER_BYTES)]
    holders = e.shuffle(e.lanes(bits, 8), (place // 8 for place in places))
    return e.mask_of(e.compare(e.and_(holders, constants(I8, (1 << place % 8 for place in places))), "!=", 0))


@lowers(vf.MaskFromBitsOp)
def mask_from_bits(e: Lowering, op: vf.MaskFromBitsOp) -> Value:
    size = lane_count(element_of(op.src)) // 8
    return spread(e, e.shuffle(e.lanes(e[op.src], 8), range(op.offset * size, (op.offset + 1) * size)))


@lowers(vf.CompareOp)
def compare(e: Lowering, op: vf.CompareOp) -> Value:
    dtype = op.dtype
    holds = e.compare(e.numbers(op.a, dtype), _RELATIONS[type(op)], e.numbers(op.b, dtype), dtype.is_signed())
    return e.mask_of(e.and_(holds, e.active(op.preg, lane_bytes(dtype))))


@lowers(vf.SelectOp)
def select(e: Lowering, op: vf.SelectOp) -> Value:
    chosen = e[op.src0]
    return e.select(e.active(op.preg, REGISTER_BYTES // chosen.type.count), chosen, e[op.src1])
