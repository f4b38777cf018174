"""Decides where a buffer may be changed in place, and where a tile has to be copied to outlast a later trip."""

from __future__ import annotations

import math
from collections import defaultdict

from xdsl.ir import Operation, SSAValue

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.structure import ancestors, as_branch, as_loop
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import UndefinedOp
from pypto_ir.dialects.tile.descriptors import DerivedTileOp, MakeTileOp
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.base import TileOp
from pypto_ir.dialects.value.compute import BinaryOp, ExpandOp, MatmulOp, UnaryOp
from pypto_ir.dialects.value.types import flat_shape, value_spec
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import Buffers
from pypto_ir.passes.lower_value.flows import Edge, Flows, edges_of, home_of, may_follow
from pypto_ir.passes.plan_memory.rings import keep_carried_tiles
from pypto_ir.passes.support.editing import program_ops, standing_beside
from pypto_ir.target import KernelKind, Space


def _is_view(op: object) -> bool:
    if isinstance(op, data.TransposeOp | data.SliceOp | data.FillPadOp):
        is_line = isinstance(op, data.TransposeOp) and 1 in flat_shape(op.source)
        return is_line or value_spec(op.result).space is Space.Mat
    return isinstance(op, data.SetValidOp | data.ReshapeOp)


_LARGE = 16 * 1024
"""The bytes from which the room that a tile takes matters more than the overlap that a second one allows."""
_KEEPING = (data.AssembleOp, data.EmptyOp)


def _is_elementwise(op: Operation) -> bool:
    """Tell whether an op may write its result over an operand of the same type."""
    if not isinstance(op, UnaryOp | BinaryOp | ExpandOp):
        return False
    return op.kind != "xor" and getattr(op.KINDS[op.kind], "IN_PLACE", True)


def _is_large_elementwise(op: Operation) -> bool:
    return (
        _is_elementwise(op) and value_spec(op.results[0]).dtype.nbytes(math.prod(flat_shape(op.results[0]))) >= _LARGE
    )


def _hides_its_buffer(tile: SSAValue) -> bool:
    """Tell whether a tile becomes a view, over which `plan-memory` does not lay a result by itself."""
    return isinstance(tile.owner, data.SetValidOp | data.ReshapeOp | data.FillPadOp)


def _first_version(tile: SSAValue, within: Operation) -> SSAValue:
    """Follow a tile back through the sums inside an op, which all share one buffer."""
    while isinstance(op := tile.owner, MatmulOp) and op.acc is not None and within.is_ancestor(op):
        tile = op.acc
    return tile


class Ownership:
    def __init__(self, flows: Flows) -> None:
        self._flows, self._passing = flows, {edge.user for edge in flows.edges}
        self._incoming: dict[SSAValue, list[Edge]] = defaultdict(list)
        for edge in flows.edges:
            self._incoming[edge.merged].append(edge)

    def destinations(self) -> dict[Operation, SSAValue]:
        """Return the ops that may write their result over a tile that nothing needs any more, each with that tile."""
        found: dict[Operation, SSAValue] = {}
        takers: dict[SSAValue, list[Operation]] = defaultdict(list)

        def offer(op: Operation, tile: SSAValue) -> None:
            rivals = (it for it in takers[tile] if may_follow(it, op, tile) or may_follow(op, it, tile))
            if op not in found and not any(rivals) and self._is_handed(tile, op, set()):
                found[op] = tile
                takers[tile].append(op)

        for op in self._flows.ops:
            if isinstance(op, MatmulOp) and op.acc is not None:
                takers[op.acc].append(op)
            elif isinstance(op, data.AssembleOp):
                offer(op, op.target)
        for branch in filter(as_branch, self._flows.ops):
            for result in branch.results:
                for op, tile in self._replacements(branch, result):
                    offer(op, tile)
        for op in filter(_is_large_elementwise, self._flows.ops):
            if op.operands[0].owner in found or _hides_its_buffer(op.operands[0]):
                offer(op, op.operands[0])
        return found

    def _replacements(self, branch: Operation, result: SSAValue) -> list[tuple[Operation, SSAValue]]:
        """Pair the op that makes a result anew in one arm with the older tile that the other arm keeps."""
        versions = [_first_version(edge.source, branch) for edge in self._incoming[result]]
        kept = [it for it in versions if not branch.is_ancestor(it.owner)]
        made = [it.owner for it in versions if it not in kept and isinstance(it.owner, TileOp)]
        if not kept or value_spec(result).space not in (Space.Vec, Space.Acc):
            return []
        fitting = (
            op for op in made if op.result.type == kept[0].type and not isinstance(op, _KEEPING) and not _is_view(op)
        )
        return [(op, kept[0]) for op in fitting if kept[0] not in op.operands or _is_elementwise(op)]

    def _is_handed(self, tile: SSAValue, taker: Operation, assumed: set[SSAValue]) -> bool:
        """Tell whether nothing can read the buffer of `tile` after `taker`, except through `taker`."""
        home = home_of(tile)
        if home is None or list(taker.operands).count(tile) > 1:
            return False
        if any(as_loop(it) for it in ancestors(taker, home.parent_op())):
            return False
        for other in (use.operation for use in tile.uses if use.operation is not taker):
            if taker.is_ancestor(other) or may_follow(other, taker, tile):
                return False
            if (_is_view(other) or other in self._passing) and (
                other.is_ancestor(taker) or may_follow(taker, other, tile)
            ):
                return False
        return self._is_unshared(tile, assumed)

    def _is_unshared(self, tile: SSAValue, assumed: set[SSAValue]) -> bool:
        if tile in assumed:
            return True
        assumed.add(tile)
        if isinstance(tile.owner, UndefinedOp):
            return False
        if isinstance(op := tile.owner, Operation) and _is_view(op):
            return self._is_handed(op.operands[0], op, assumed)
        if tile in self._flows.carried and not self._is_unshared(self._flows.carried[tile], assumed):
            return False
        return all(self._is_handed(edge.source, edge.user, assumed) for edge in self._incoming[tile])


def _is_made_here(edge: Edge) -> bool:
    tile = edge.source
    while isinstance(tile.owner, DerivedTileOp):
        tile = tile.owner.source
    return isinstance(tile.owner, MakeTileOp) and tile.owner.parent is edge.user.parent


def copy_outlived_tiles(b: Buffers, kernel: KernelOp) -> None:
    """Copy the Vec tiles that loops pass on, if one could otherwise be in use for any number of later trips."""
    ends = (op for op in program_ops(kernel) if not op.regions and op.next_op is None)
    edges = [edge for op in ends for edge in edges_of(op) if isinstance(edge.merged.type, TileType)]
    edges = [it for it in edges if tile_spec(it.merged).space is Space.Vec and any(map(as_loop, ancestors(it.user)))]
    if not (edges := [it for it in edges if not _is_made_here(it)]) or all(it.source is it.merged for it in edges):
        return
    with standing_beside(kernel, trial := kernel.clone()):
        trial.configure(kind=KernelKind.vector)
        try:
            keep_carried_tiles(trial)
        except KernelError:
            for edge in edges:
                b.anchor = edge.user
                edge.user.operands[edge.position] = b.copied(edge.source)
