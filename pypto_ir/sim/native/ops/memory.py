"""Loads and stores, in each distribution."""

from collections.abc import Callable, Iterator

from pypto_ir.dialects.vf import memory as vf
from pypto_ir.dialects.vf.modes import LoadDist, StoreDist
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of, lane_bytes
from pypto_ir.sim.native.builder import I32, Value, integer, vector, zero
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.target.layouts import BLOCK_BYTES

_LOADED_LANE: dict[str, Callable[[int, int], int]] = {
    "NORM": lambda lane, width: lane,
    "BRC": lambda lane, width: 0,
    "US": lambda lane, width: lane // 2,
    "DS": lambda lane, width: lane * 2,
    "BLK": lambda lane, width: lane % (BLOCK_BYTES // width),
    "E2B": lambda lane, width: lane // (BLOCK_BYTES // width),
}
"""For each form, which of the loaded lanes a lane of the register takes."""


@lowers(vf.AddPointerOp)
def add_pointer(e: Lowering, op: vf.AddPointerOp) -> Value:
    return e.ub.advanced(e[op.tile], e.op("mul", e[op.offset], lane_bytes(element_of(op.tile))))


@lowers(vf.LoadAlignOp)
def load_align(e: Lowering, op: vf.LoadAlignOp) -> Value:
    width, form = op.width, op.dist.form
    loaded = e.lanes(e.ub.load(e[op.tile], op.size(), op.alignment()), 8 * width)
    if form == "DINTLV":
        return tuple(e.shuffle(loaded, range(first, loaded.type.count, 2)) for first in (0, 1))
    if form in ("UNPK", "UNPK4"):
        return e.resize(loaded, 8 * REGISTER_BYTES // loaded.type.count)
    return e.shuffle(loaded, (_LOADED_LANE[form](lane, width) for lane in range(REGISTER_BYTES // width)))


@lowers(vf.StoreAlignOp)
def store_align(e: Lowering, op: vf.StoreAlignOp) -> None:
    lanes = e.lanes(e[op.src], 8 * op.width)
    count = lanes.type.count
    if op.second is not None:
        places = (lane // 2 + lane % 2 * count for lane in range(2 * count))
        lanes = e.shuffle(lanes, places, e.lanes(e[op.second], 8 * op.width))
    elif op.dist.form == "FIRST_ELEMENT":
        lanes = e.shuffle(lanes, [0])
    else:
        lanes = e.resize(lanes, 8 * op.size() // count)
    active = e.active(op.preg, op.width) if op.preg is not None and op.is_masked else None
    e.ub.store(e[op.tile], lanes, op.alignment(), active)


def _blocks(e: Lowering, op: vf.LoadBlocksOp | vf.StoreBlocksOp) -> Iterator[tuple[Value, Value]]:
    """Each block's pointer, and whether it is enabled."""
    words = e.bitcast(e.active(op.preg, 1), vector(I32, vf.BLOCKS))
    for block in range(vf.BLOCKS):
        pointer = e.ub.advanced(e[op.tile], e.op("mul", e[op.block_stride], block * BLOCK_BYTES))
        yield pointer, e.compare(e.lane(words, block), "!=", 0)


@lowers(vf.LoadBlocksOp)
def load_blocks(e: Lowering, op: vf.LoadBlocksOp) -> Value:
    parts = []
    for pointer, enabled in _blocks(e, op):
        loaded = e.ub.load(pointer, BLOCK_BYTES, BLOCK_BYTES, enabled)
        parts.append(e.select(enabled, loaded, zero(loaded.type)))
    while len(parts) > 1:
        parts = [e.shuffle(a, range(2 * a.type.count), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@lowers(vf.StoreBlocksOp)
def store_blocks(e: Lowering, op: vf.StoreBlocksOp) -> None:
    lanes = e[op.src]
    count = lanes.type.count // vf.BLOCKS
    for block, (pointer, enabled) in enumerate(_blocks(e, op)):
        e.ub.store(pointer, e.shuffle(lanes, range(block * count, (block + 1) * count)), BLOCK_BYTES, enabled)


@lowers(vf.LoadMaskOp)
def load_mask(e: Lowering, op: vf.LoadMaskOp) -> Value:
    loaded = e.ub.load(e[op.tile], op.size(), op.alignment())
    bits = e.resize(e.lanes(loaded, 1), 8)
    if op.dist is LoadDist.NORM:
        return bits
    return e.shuffle(bits, (_LOADED_LANE[op.dist.form](bit, 1) for bit in range(REGISTER_BYTES)))


@lowers(vf.StoreMaskOp)
def store_mask(e: Lowering, op: vf.StoreMaskOp) -> None:
    bits = e.active(op.src, 2 if op.dist is StoreDist.PACK else 1)
    e.ub.store(e[op.tile], e.lanes(e.bitcast(bits, integer(bits.type.count)), 8), op.alignment())
