"""Gathers and scatters, as loops over lanes: each lane's access is checked and recorded on its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pypto_ir.dialects.vf import indexed as vf
from pypto_ir.dialects.vf.memory import BLOCKS, AccessOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES
from pypto_ir.sim.llvm.builder import I8, I32, I64, PTR, Type, Value, bit_width, vector, zero
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.target.layouts import BLOCK_BYTES

_FAR = 2**40
"""An index that is far outside UB, yet cannot wrap around into it when it is scaled."""


class _Lanes:
    """A vector on the stack, whose lanes can be picked at run time."""

    def __init__(self, e: Lowering, value: Value) -> None:
        self._e, self._kind, self._slot = e, value.type, e.variable(value.type)
        self._slot.type = PTR  # lanes of any width are stored through it
        e.write(self._slot, value)

    def at(self, lane: Value, nbytes: int | None = None) -> Value:
        e = self._e
        return e.offset(self._slot, e.op("mul", lane, nbytes or bit_width(self._kind.element) // 8))

    def __getitem__(self, lane: Value) -> Value:
        return self._e.read(self.at(lane), self._kind.element)

    def whole(self) -> Value:
        return self._e.read(self._slot, self._kind)


@contextmanager
def _each(e: Lowering, count: int) -> Iterator[Value]:
    counter = e.variable(I64)
    body, after = e.append_basic_block("lane"), e.append_basic_block("lanes")
    e.store(I64(0), counter)
    e.branch(body)
    e.position_at_end(body)
    lane = e.load(counter)
    yield lane
    following = e.op("add", lane, 1)
    e.store(following, counter)
    e.cbranch(e.compare(following, "<", count), body, after)
    e.position_at_end(after)


@contextmanager
def _each_active(e: Lowering, active: Value, indices: Value, scale: int, tile: Value) -> Iterator[tuple[Value, Value]]:
    """Each active lane, and the pointer that its index gives."""
    flags, places = _Lanes(e, e.resize(active, 8)), _Lanes(e, indices)
    with _each(e, active.type.count) as lane, e.if_then(e.compare(flags[lane], "!=", 0)):
        place = e.intrinsic("umin", e.resize(places[lane], 64), _FAR)
        yield lane, e.ub.advanced(tile, e.op("mul", place, scale))


def _bytes(count: int) -> Type:
    return vector(I8, count)


def _check_base(e: Lowering, op: AccessOp) -> None:
    misaligned = e.compare(e.op("and_", e.extract_value(e[op.tile], 0), BLOCK_BYTES - 1), "!=", 0)
    e.unsettled_if(
        misaligned, f"{op.name} is documented only for a base aligned to 32 bytes; add the rest to the indices"
    )


@lowers(vf.GatherOp, vf.GatherBlocksOp)
def gather(e: Lowering, op: vf.GatherOp | vf.GatherBlocksOp) -> Value:
    if isinstance(op, vf.GatherOp):
        active, index_bytes, scale = e.active(op.preg, op.width), op.index_bytes, op.size()
    else:
        active, index_bytes, scale = e.compare(e.bitcast(e.active(op.preg, 1), vector(I32, BLOCKS)), "!=", 0), 4, 1
    _check_base(e, op)
    result = _Lanes(e, zero(_bytes(REGISTER_BYTES)))
    with _each_active(e, active, e.lanes(e[op.index], 8 * index_bytes), scale, e[op.tile]) as (lane, pointer):
        loaded = e.ub.load(pointer, op.size(), op.alignment())
        e.write(result.at(lane, REGISTER_BYTES // active.type.count), loaded)
    return result.whole()


@lowers(vf.ScatterOp)
def scatter(e: Lowering, op: vf.ScatterOp) -> None:
    source, indices = _Lanes(e, e[op.src]), e.lanes(e[op.index], 8 * op.index_bytes)
    _check_base(e, op)
    active = e.active(op.preg, op.width)
    e.surplus.check_store(op.src, active)
    lanes = partial(_each_active, e, active, indices, op.size(), e[op.tile])
    with lanes() as (lane, pointer):
        e.ub.store(pointer, e.read(source.at(lane, op.width), _bytes(op.size())), op.alignment())
    with lanes() as (lane, pointer):
        lost = e.compare(e.ub.peek(pointer, op.size()), "!=", e.read(source.at(lane, op.width), _bytes(op.size())))
        e.unsettled_if(
            lost, "lanes with different values share an index, and the device keeps any one; mask the rest off"
        )


@lowers(vf.GatherLanesOp)
def gather_lanes(e: Lowering, op: vf.GatherLanesOp) -> Value:
    kind = e[op.src].type
    source, places = _Lanes(e, e[op.src]), _Lanes(e, e.bitcast(e[op.index], kind))
    with _each(e, kind.count) as lane:
        e.write(places.at(lane), source[e.op("and_", e.resize(places[lane], 64), kind.count - 1)])
    return places.whole()
