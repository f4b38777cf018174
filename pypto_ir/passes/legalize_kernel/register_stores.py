"""Refuses a register store that constants show to leave a tile with no address. The simulator finds the others."""

import operator
from collections.abc import Callable, Iterator

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import Jump, as_exit, as_loop, constant_of
from pypto_ir.dialects.tile.descriptors import AllocationOp, GroupAccessOp
from pypto_ir.dialects.vf.function import CallOp, FuncOp
from pypto_ir.dialects.vf.masks import CreateMaskOp, UpdateMaskOp
from pypto_ir.dialects.vf.memory import AddPointerOp, StoreAlignOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of, lane_bytes, lane_count

_Known = dict[SSAValue, int]
"""Integers; for a pointer its bytes from its tile, and for a mask its highest set bit."""

_ARITHMETIC: dict[type[Operation], Callable[[int, int], int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
}


def check_register_stores(call: CallOp, function: FuncOp) -> None:
    body = function.body.block
    sizes: dict[SSAValue, int | None] = {
        it: _planned_bytes(value) for it, value in zip(body.args, call.inputs, strict=True)
    }
    # After an early exit, no store is certain to run.
    if not any(sizes.values()) or any(map(_exits_early, function.walk())):
        return
    known = {
        it: number
        for it, value in zip(body.args, call.inputs, strict=True)
        if (number := constant_of(value)) is not None
    }
    for store, start, stop in _last_stores(body, known | {argument: 0 for argument, size in sizes.items() if size}):
        tile = store.tile
        while isinstance(tile.owner, AddPointerOp):
            tile = tile.owner.tile
        if (size := sizes[tile]) and not 0 < stop <= size:
            cause = f"{store.name} writes bytes {start} to {stop} of a tile that has {size} and no address"
            message = f"{cause}; check the offset and the mask, or enlarge the tile"
            raise KernelError([Finding("out-of-bounds", "error", message, (source_of(store), source_of(call)))])


def _planned_bytes(tile: SSAValue) -> int | None:
    owner = tile.owner.operands[0].owner if isinstance(tile.owner, GroupAccessOp) else tile.owner
    if not isinstance(owner, AllocationOp):
        return None
    return owner.reserved_bytes() if owner.slot_addresses() is None else owner.planned


def _exits_early(op: Operation) -> bool:
    leaving = as_exit(op)
    return leaving is not None and (leaving.jump is Jump.OUT or leaving.destination is not op.parent_op())


def _last_stores(block: Block, known: _Known) -> Iterator[tuple[StoreAlignOp, int, int]]:
    """Yield each store that is certain to run, with its known bytes on the last trip of its loops."""
    for op in block.ops:
        if (loop := as_loop(op)) and loop.bounds:
            start, stop, step = (known.get(bound) for bound in loop.bounds[1:])
            if start is not None and stop is not None and step and (trips := range(start, stop, step)):
                known[loop.bounds.counter] = trips[-1]
                yield from _last_stores(loop.body, known)
        elif isinstance(op, StoreAlignOp) and op.tile in known:
            start = known[op.tile]
            if op.preg is None or not op.is_masked:
                yield op, start, start + op.size()
            elif (bit := known.get(op.preg)) is not None and bit % op.width == 0:
                yield op, start, start + (bit + op.width) * op.size() // REGISTER_BYTES
        elif len(op.results) == 1 and (result := _evaluated(op, known)) is not None:
            known[op.results[0]] = result


def _evaluated(op: Operation, known: _Known) -> int | None:
    if not all(value in known for value in op.operands):
        return None

    def number(value: Index) -> int:
        return value if isinstance(value, int) else known[value]

    if isinstance(op, AddPointerOp):
        return known[op.tile] + number(op.offset) * lane_bytes(element_of(op.tile))
    if isinstance(op, CreateMaskOp | UpdateMaskOp):
        count = lane_count(op.dtype)
        lanes = (
            op.pattern.active(count) if isinstance(op, CreateMaskOp) else range(min(number(op.scalar) % 2**32, count))
        )
        return lanes[-1] * lane_bytes(op.dtype) if lanes else None
    if formula := _ARITHMETIC.get(type(op)):
        return formula(*map(number, op.operands))
    return constant_of(op.results[0])
