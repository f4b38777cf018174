"""Follows each accumulator through a kernel, since a sum changes its buffer in place."""

from __future__ import annotations

from xdsl.ir import BlockArgument, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.structure import folded
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.types import flat_shape
from pypto_ir.passes.lower_value.flows import Flows, closure, is_blank, may_follow

_KEEPS_VALID_SHAPE = (data.MoveOp, compute.UnaryOp, compute.BinaryOp, compute.CastOp, compute.ExpandOp)


def _versions(flows: Flows, op: compute.MatmulOp) -> list[SSAValue]:
    """Return the tiles whose buffer the accumulator of `op` may be."""

    def earlier(tile: SSAValue) -> list[SSAValue]:
        if isinstance(tile.owner, compute.MatmulOp) and tile.owner.acc is not None:
            return [tile.owner.acc]
        return [tile.owner.source] if isinstance(tile.owner, data.SetValidOp) else flows.sources.get(tile, [])

    return closure(filter(None, [op.acc]), earlier)


def has_vector_seed(flows: Flows, op: compute.MatmulOp) -> bool:
    """Tell whether a sum may add to a tile with contents that no product gave it."""
    made = (it for it in _versions(flows, op) if it not in flows.sources and not is_blank(it))
    return not all(isinstance(it.owner, compute.MatmulOp | data.SetValidOp) for it in made)


def refuse_stale_reads(flows: Flows, op: compute.MatmulOp) -> None:
    """Refuse a read of what the accumulator of `op` held before the sum."""

    def views(tile: SSAValue) -> list[SSAValue]:
        return [use.operation.result for use in tile.uses if isinstance(use.operation, data.SetValidOp)]

    for old in closure([it for it in _versions(flows, op) if not is_blank(it)], views):
        for reader in (use.operation for use in old.uses if not isinstance(use.operation, data.ValidDimOp)):
            if may_follow(reader, op, old, on_a_later_trip=op.starts is None):
                cause = "pl.matmul_acc has added to this accumulator in place"
                raise refuse(reader, f"{cause}; use its result, or store this earlier")


def _valid_size(tile: SSAValue, axis: int, partial: set[SSAValue]) -> Index:
    """Return a tile's valid rows or columns. Where no scalar holds them, a tile stands for its own."""
    while tile in partial:
        op = tile.owner
        if isinstance(op, data.LoadOp | data.SetValidOp) and op.valid is not None:
            return folded(op.valid[axis])
        if isinstance(op, data.TransposeOp):
            tile, axis = op.source, 1 - axis
        elif isinstance(op, _KEEPS_VALID_SHAPE) or (
            isinstance(op, data.SliceOp) and flat_shape(op.source)[axis] == flat_shape(tile)[axis]
        ):
            tile = op.operands[0]
        elif isinstance(op, compute.MatmulOp) and op.acc is None:
            tile = op.operands[axis]
        else:
            return tile
    return flat_shape(tile)[axis]


def may_be_narrower(flows: Flows, partial: set[SSAValue], op: compute.MatmulOp) -> bool:
    """Tell whether the product that this sum adds may have fewer valid rows than its accumulator."""
    assert op.acc is not None
    if (rows := _valid_size(op.lhs, 0, partial)) == flat_shape(op.acc)[0]:
        return False

    def earlier(tile: SSAValue) -> list[SSAValue]:
        before = tile.owner.acc if isinstance(tile.owner, compute.MatmulOp) else None
        return flows.sources.get(tile, []) if before is None else [before]

    for tile in closure([op.acc], earlier):
        if isinstance(tile, BlockArgument) and isinstance(rows, SSAValue) and tile.block.is_ancestor(rows.owner):
            return True  # `rows` may have differed on the previous trip
        held: Index
        if isinstance(before := tile.owner, compute.MatmulOp) and before.acc is not None:
            held = _valid_size(before.lhs, 0, partial) if before.starts is not None or is_blank(before.acc) else 0
        else:
            held = 0 if tile in flows.sources or is_blank(tile) else _valid_size(tile, 0, partial)
        if held not in (0, rows) and not (isinstance(held, int) and isinstance(rows, int) and held < rows):
            return True
    return False
