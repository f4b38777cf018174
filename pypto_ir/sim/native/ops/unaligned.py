"""Accesses at any address, and single elements."""

from pypto_ir.dialects.vf import unaligned as vf
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of, lane_bytes
from pypto_ir.sim.llvm.builder import I16, Value, constants, integer
from pypto_ir.sim.native.lowering import Lowering, lowers


def _first(e: Lowering, count: Value, width: int) -> Value:
    """An i1 for each lane of `width` bytes, set for the first `count`."""
    lanes = REGISTER_BYTES // width
    limit = e.resize(e.intrinsic("umin", count, lanes), 16)
    return e.compare(constants(I16, range(lanes)), "<", e.splat(limit, lanes))


@lowers(vf.LoadUnalignOp)
def load_unalign(e: Lowering, op: vf.LoadUnalignOp) -> Value:
    width = lane_bytes(element_of(op.tile))
    e.staging.load(op, e[op.tile])
    if isinstance(op.count, int) and op.count * width >= REGISTER_BYTES:
        loaded, surplus = e.ub.load_lanes(e[op.tile], op.size(), op.alignment())
        e.surplus.mark(op.result, surplus)
        return loaded
    active = _first(e, e[op.count], width)
    e.unsettled_if(e.not_(active), "no source says what the lanes past `count` hold; drop it, and use a mask")
    parts = e.ub.load_lanes(e[op.tile], op.size(), op.alignment(), active)
    loaded, surplus = (e.where(active, e.lanes(part, 8 * width), 0) for part in parts)
    e.surplus.mark(op.result, surplus)
    return loaded


@lowers(vf.StoreUnalignOp)
def store_unalign(e: Lowering, op: vf.StoreUnalignOp) -> None:
    width = lane_bytes(element_of(op.tile))
    lanes = REGISTER_BYTES // width
    if width < 8:  # the device holds 64-bit lanes in a pair of registers
        too_many = e.compare(e[op.count], ">", lanes, signed=False)
        e.unsettled_if(too_many, f"the count is not between 0 and the {lanes} lanes of a register; clamp it")
    e.staging.store(op, e[op.tile], e.op("mul", e.intrinsic("umin", e[op.count], lanes), width))
    active = _first(e, e[op.count], width)
    e.surplus.check_store(op.src, active)
    e.ub.store(e[op.tile], e.lanes(e[op.src], 8 * width), op.alignment(), active)


@lowers(vf.StoreSqueezedOp)
def store_squeezed(e: Lowering, op: vf.StoreSqueezedOp) -> None:
    fix = "squeeze with gather_mode=pl.SqueezeMode.STORE_REG before each, or pass vf.store_unalign a `stride`"
    e.report_if(
        e.not_(e.load(e.has_squeezed)), "invalid", f"no squeeze counts this store's bytes, so it can hang; {fix}"
    )
    start, nbytes = e.take_squeezed()
    pointer = e.ub.advanced(e[op.tile], start)
    e.staging.store(op, pointer, nbytes)
    e.ub.store(pointer, e.lanes(e[op.src], 8), op.alignment(), _first(e, nbytes, 1))


@lowers(vf.StoreMaskUnalignOp)
def store_mask_unalign(e: Lowering, op: vf.StoreMaskUnalignOp) -> None:
    bits = e.active(op.src, vf.mask_lane_bytes(element_of(op.tile)))
    e.staging.store(op, e[op.tile], e[op.size()])
    e.ub.store(e[op.tile], e.lanes(e.bitcast(bits, integer(bits.type.count)), 8), op.alignment())


@lowers(vf.LoadUnalignPreOp)
def load_unalign_pre(e: Lowering, op: vf.LoadUnalignPreOp) -> None:
    e.staging.fill(op.staging, e[op.tile])


@lowers(vf.StoreUnalignPostOp)
def store_unalign_post(e: Lowering, op: vf.StoreUnalignPostOp) -> None:
    e.staging.flush(op.staging)


@lowers(vf.GetElementOp)
def get_element(e: Lowering, op: vf.GetElementOp) -> Value:
    dtype = element_of(op.tile)
    bits = e.bitcast(e.ub.load(e[op.tile], op.size(), op.alignment()), integer(8 * op.size()))
    return e.decode(bits, dtype) if dtype.is_float() else e.resize(bits, 64, dtype.is_signed())


@lowers(vf.SetElementOp)
def set_element(e: Lowering, op: vf.SetElementOp) -> None:
    e.ub.store(e[op.tile], e.shuffle(e.bits(op.value, element_of(op.tile)), [0]), op.alignment())
