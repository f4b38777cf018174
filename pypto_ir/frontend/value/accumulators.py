"""Follows each accumulator through a translated kernel, since `matmul_acc` changes its buffer in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.structure import as_loop, value_flows
from pypto_ir.dialects.system.control import YieldOp
from pypto_ir.dialects.tile.descriptors import DerivedTileOp, ValidDimOp
from pypto_ir.frontend.value.placement import Revised, Tiles, shape_of
from pypto_ir.frontend.values import Scalar

_Sources = dict[SSAValue, list[SSAValue]]
"""For each value that control flow merges, the values that it may be."""


def check_sums(tiles: Tiles) -> None:
    """Refuse a read of a replaced accumulator, and request padding for each sum that could spoil its extra rows."""
    if not tiles.sums:
        return
    entry, sources = tiles.builder.entry, defaultdict[SSAValue, list[SSAValue]](list)
    for source, merged in (flow for op in entry.ops for flow in value_flows(op)):
        sources[merged].append(source)
    sums = [result for op in entry.walk() for result in op.results if result in tiles.sums]
    for result in sums:
        _refuse_stale_reads(tiles, sources, result)
    if sites := {tiles.sums[it].site for it in sums if _may_be_narrower(tiles, sources, it)} - tiles.choices.padded:
        tiles.choices.padded |= sites
        raise Revised


def _closure(start: Iterable[SSAValue], step: Callable[[SSAValue], Iterable[SSAValue]]) -> list[SSAValue]:
    found = list(start)
    for value in found:
        found += [it for it in dict.fromkeys(step(value)) if it not in found]
    return found


def _may_be_narrower(tiles: Tiles, sources: _Sources, result: SSAValue) -> bool:
    """Tell whether the product that this sum adds may have fewer valid rows than its accumulator."""
    total, rows, starts, _ = tiles.sums[result]
    if starts is True or rows == shape_of(total)[0]:
        return False

    def earlier(tile: SSAValue) -> list[SSAValue]:
        return sources[tile] if (it := tiles.sums.get(tile)) is None else [it.total] * (it.starts is not True)

    for tile in _closure([total], earlier):
        if isinstance(tile, BlockArgument) and isinstance(rows, Scalar) and tile.block.is_ancestor(rows.ssa.owner):
            return True  # `rows` may have differed on the previous trip
        if (before := tiles.sums.get(tile)) is not None:
            held = before.rows if before.starts is not False or before.total in tiles.blanks else 0
        else:
            held = 0 if sources[tile] or tile in tiles.blanks else tiles.stated.get(tile, shape_of(tile))[0]
        if held not in (0, rows) and not (type(held) is type(rows) is int and held < rows):
            return True
    return False


def _refuse_stale_reads(tiles: Tiles, sources: _Sources, result: OpResult) -> None:
    def earlier(tile: SSAValue) -> list[SSAValue]:
        return [tile.owner.source] if isinstance(tile.owner, DerivedTileOp) else sources[tile]

    def views(tile: SSAValue) -> list[SSAValue]:
        made = (use.operation for use in tile.uses)
        return [op.result for op in made if isinstance(op, DerivedTileOp) and op.result not in tiles.sums]

    total, _, starts, _ = tiles.sums[result]
    for old in _closure([it for it in _closure([total], earlier) if it not in tiles.blanks], views):
        for reader in (use.operation for use in old.uses if not isinstance(use.operation, ValidDimOp)):
            if _may_follow(reader, result.op, old, on_a_later_trip=starts is False):
                cause = "pl.matmul_acc has added to this accumulator in place"
                raise refuse(reader, f"{cause}; use its result, or store this earlier")


def _may_follow(reader: Operation, op: Operation, tile: SSAValue, *, on_a_later_trip: bool) -> bool:
    """Tell whether `reader` can run after `op`, with `tile` still as it was defined before `op`."""
    home = tile.owner if isinstance(tile.owner, Block) else tile.owner.parent
    if home is None or (outer := home.find_ancestor_op_in_block(op)) is None:
        return False
    if isinstance(tile, OpResult) and not tile.op.is_before_in_block(outer):
        return False
    while (block := op.parent) is not None:
        inner = block.find_ancestor_op_in_block(reader)
        if inner is not None and op.is_before_in_block(inner):
            return True
        if block is home or not isinstance(block.last_op, YieldOp) or (around := block.parent_op()) is None:
            break
        if on_a_later_trip and inner is not None and as_loop(around):
            return True
        op = around
    return False
