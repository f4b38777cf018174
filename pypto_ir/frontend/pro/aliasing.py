"""Reports the kernels that count on a reference where the device makes a copy, or may make one."""

from collections.abc import Collection, Sequence
from itertools import dropwhile

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.diagnostics import warn
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.control import CarryingOp
from pypto_ir.dialects.system.scalars import ChooseOp, SetCellOp
from pypto_ir.dialects.tile.descriptors import SetValidShapeOp, SnapshotOp


def _users(values: Sequence[SSAValue], kind: type[Operation] = Operation) -> list[Operation]:
    return [use.operation for value in values for use in value.uses if isinstance(use.operation, kind)]


def _with_loops(op: Operation) -> Operation:
    """Return the outermost loop around `op`, or `op` itself. Nothing before that can run after `op`."""
    start, outer = op, op.parent_op()
    while outer is not None:
        start, outer = outer if isinstance(outer, CarryingOp) else start, outer.parent_op()
    return start


def _reachable_from(ops: Sequence[Operation], body: Block) -> set[Operation]:
    starts = set(map(_with_loops, ops))
    return set(dropwhile(lambda op: op not in starts, body.walk()))


def check_tile_tables(body: Block) -> None:
    """Report a valid shape that is set through a run-time index, where the kernel goes on to use the tile by name.

    A run-time index reads a copy of the tile's descriptor, as it does on the device.
    """
    for copy in body.walk():
        if not isinstance(copy, SnapshotOp):
            continue
        chosen = [op.results[0] for op in _users(copy.results, ChooseOp)]
        setters = _users(chosen, SetValidShapeOp)
        if not setters or _users([copy.source], SetValidShapeOp):
            continue
        message = (
            "a run-time index into a list of tiles gives a copy, so this leaves the valid shape of the tile itself as "
            "it was; loop with `for tile in tiles`, or use a tile group"
        )
        later = _reachable_from(setters, body)
        by_name = [op for op in _users([copy.source], Instruction) if op in later]
        copied_again = [op for op in _users([copy.source], SnapshotOp) if op is not copy and op.results[0].first_use]
        if len(setters) == len(_users(chosen)) and (by_name or copied_again):  # nothing reads what it sets
            raise refuse(setters[0], f"set_validshape: {message}")
        if by_name:
            warn("invalid", f"set_validshape: {message}", source_of(setters[0]), source_of(by_name[0]))


def check_merged_structs(body: Block, merges: Sequence[tuple[Operation, Collection[SSAValue]]]) -> None:
    """Warn of a write that tells whether a name that paths bind to different structs is a reference or a copy.

    Each merge is a loop or a branch, with the cells of the structs that enter and leave it.
    """
    order = {op: place for place, op in enumerate(body.walk())} if merges else {}
    for merge, cells in merges:
        if merge not in order:  # its translation was rolled back
            continue
        start = _with_loops(merge)
        carried = [argument for region in merge.regions for argument in region.block.args]
        writes = [op for op in _users([*cells, *carried], SetCellOp) if order.get(op, -1) > order[start]]
        # A branch makes its copy, if it does, after the writes in its own arms.
        writes = [op for op in writes if isinstance(start, CarryingOp) or not merge.is_ancestor(op)]
        if writes:
            warn(
                "unsettled",
                "this writes a struct that a loop or a branch also binds to another name, which sees the write here "
                "but may hold a copy on the device; keep an index into a pl.struct_array instead",
                source_of(min(writes, key=order.__getitem__)),
                source_of(merge),
            )
