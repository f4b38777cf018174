"""Accesses at any address, and single elements."""

from pypto_ir.dialects.vf import unaligned as vf
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of, lane_bytes
from pypto_ir.sim.native.builder import I16, Value, constants, integer, zero
from pypto_ir.sim.native.lowering import Lowering, lowers


def _first(e: Lowering, count: Value, width: int) -> Value:
    """An i1 for each lane of `width` bytes, set for the first `count`."""
    lanes = REGISTER_BYTES // width
    limit = e.resize(e.intrinsic("umin", count, lanes), 16)
    return e.compare(constants(I16, range(lanes)), "<", e.splat(limit, lanes))


@lowers(vf.LoadUnalignOp)
def load_unalign(e: Lowering, op: vf.LoadUnalignOp) -> Value:
    width = lane_bytes(element_of(op.tile))
    if isinstance(op.count, int) and op.count * width >= REGISTER_BYTES:
        return e.ub.load(e[op.tile], op.size(), op.alignment())
    active = _first(e, e[op.count], width)
    loaded = e.lanes(e.ub.load(e[op.tile], op.size(), op.alignment(), active), 8 * width)
    return e.select(active, loaded, zero(loaded.type))


@lowers(vf.StoreUnalignOp)
def store_unalign(e: Lowering, op: vf.StoreUnalignOp) -> None:
    width = lane_bytes(element_of(op.tile))
    e.ub.store(e[op.tile], e.lanes(e[op.src], 8 * width), op.alignment(), _first(e, e[op.count], width))


@lowers(vf.StoreSqueezedOp)
def store_squeezed(e: Lowering, op: vf.StoreSqueezedOp) -> None:
    start, nbytes = e.take_squeezed()
    e.ub.store(e.ub.advanced(e[op.tile], start), e.lanes(e[op.src], 8), op.alignment(), _first(e, nbytes, 1))


@lowers(vf.StoreMaskUnalignOp)
def store_mask_unalign(e: Lowering, op: vf.StoreMaskUnalignOp) -> None:
    bits = e.active(op.src, vf.mask_lane_bytes(element_of(op.tile)))
    e.ub.store(e[op.tile], e.lanes(e.bitcast(bits, integer(bits.type.count)), 8), op.alignment())


@lowers(vf.GetElementOp)
def get_element(e: Lowering, op: vf.GetElementOp) -> Value:
    dtype = element_of(op.tile)
    bits = e.bitcast(e.ub.load(e[op.tile], op.size(), op.alignment()), integer(8 * op.size()))
    return e.decode(bits, dtype) if dtype.is_float() else e.resize(bits, 64, dtype.is_signed())


@lowers(vf.SetElementOp)
def set_element(e: Lowering, op: vf.SetElementOp) -> None:
    e.ub.store(e[op.tile], e.shuffle(e.bits(op.value, element_of(op.tile)), [0]), op.alignment())
