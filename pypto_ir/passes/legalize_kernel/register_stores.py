"""Refuses a register store that constants show to leave a tile with no address. The simulator finds the others."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import Jump, as_exit, as_loop, constant_of
from pypto_ir.dialects.tile.descriptors import AllocationOp, GroupAccessOp
from pypto_ir.dialects.vf.function import CallOp, FuncOp
from pypto_ir.dialects.vf.masks import CreateMaskOp, UpdateMaskOp
from pypto_ir.dialects.vf.memory import AddPointerOp, StoreAlignOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, lane_bytes, lane_count


def check_register_stores(call: CallOp, function: FuncOp) -> None:
    body = function.body.block
    sizes: dict[SSAValue, int | None] = {
        it: _planned_bytes(value) for it, value in zip(body.args, call.inputs, strict=True)
    }
    # After an early exit, no store is certain to run.
    if not any(sizes.values()) or any(map(_exits_early, function.walk())):
        return
    known: dict[SSAValue, int] = {
        it: number
        for it, value in zip(body.args, call.inputs, strict=True)
        if (number := constant_of(value)) is not None
    }
    for store, start, stop in _last_stores(body, IntegerAnalysis().assuming(known)):
        tile = store.tile
        while isinstance(tile.owner, AddPointerOp):
            tile = tile.owner.tile
        if (size := sizes.get(tile)) and not 0 < stop <= size:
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


def _last_stores(block: Block, integers: IntegerAnalysis) -> Iterator[tuple[StoreAlignOp, int, int]]:
    """Yield each store that is certain to run, with its known bytes on the last trip of its loops."""
    for op in block.ops:
        if (loop := as_loop(op)) and loop.bounds:
            start, stop, step = (integers.form(bound).constant for bound in loop.bounds[1:])
            if start is not None and stop is not None and step and (trips := range(start, stop, step)):
                yield from _last_stores(loop.body, integers.assuming({loop.bounds.counter: trips[-1]}))
        elif isinstance(op, StoreAlignOp) and (start := integers.form(op.tile).constant) is not None:
            if op.preg is None or not op.is_masked:
                yield op, start, start + op.size()
            elif (bit := _highest_bit(op.preg, integers)) is not None and bit % op.width == 0:
                yield op, start, start + (bit + op.width) * op.size() // REGISTER_BYTES


def _highest_bit(mask: SSAValue, integers: IntegerAnalysis) -> int | None:
    if isinstance(op := mask.owner, CreateMaskOp):
        lanes = op.pattern.active(lane_count(op.dtype))
    elif isinstance(op, UpdateMaskOp) and (count := integers.form(op.scalar).constant) is not None:
        lanes = range(min(count % 2**32, lane_count(op.dtype)))
    else:
        return None
    return lanes[-1] * lane_bytes(op.dtype) if lanes else None
