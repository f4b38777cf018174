"""Liveness analysis for the tiles that have no address."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from xdsl.ir import Block, SSAValue
from xdsl.traits import Pure

from pypto_ir.analysis.allocations import allocations_of, is_view, slot_count
from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.analysis.effects import Effects
from pypto_ir.analysis.flow import Edge, Flow, Node
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.valid_shapes import ValidShapes
from pypto_ir.dialects.effects import is_arith
from pypto_ir.dialects.instruction import Effect, Extent, Instruction
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import AllocationOp
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.target import Core, Space

Tiles = frozenset[AllocationOp]
_Needs = frozenset[tuple[AllocationOp, Extent | None]]
"""The tiles that will be read, each with the leading rows and columns needed, or None for every byte."""

_FILLED_WHOLE = (Space.Left, Space.Right)
"""The memories in which a copy also fills the part of a tile beyond its valid shape."""


class Touch(NamedTuple):
    tile: AllocationOp
    effect: Effect
    extent: Extent | None
    """An upper bound on the region that is read. If `is_certain`, also a lower bound on the region written."""
    is_certain: bool
    """Whether the operand is certainly this tile, and not another tile or slot."""


class Liveness:
    """Finds the live tiles on a cube or vector core. A tile is live from a write to the last read that may see it.

    Making a tile forgets its contents, so no tile may be in use after the op that made it has run again.
    """

    def __init__(self, kernel: KernelOp, tree: ControlTree, origins: Origins, core: Core) -> None:
        self._tree, self._origins, self._effects = tree, origins, Effects()
        self.flow = flow = Flow(tree, core)
        self.shapes = ValidShapes(tree, flow, origins)
        self.touches = {node: list(self._touches(node)) for node in flow.nodes}
        memories = kernel.target.memories
        every = [(node.step, touch) for node, touches in self.touches.items() for touch in touches]
        self.foreign = {touch.tile for _, touch in every if memories[touch.effect.space].owner is not core}
        """The tiles that this core accesses in the other kind of core's memories."""
        self._writers: dict[AllocationOp, list[Step]] = defaultdict(list)
        for step, touch in every:
            if touch.effect.writes:
                self._writers[touch.tile].append(step)
        self._steady = {step for step in tree.steps if step.loop and self._has_steady_bounds(step)}
        self._written = flow.forward(Tiles(), self._written_after, Tiles.union)
        self._needs: dict[Node, _Needs] = dict.fromkeys(flow.nodes, frozenset())
        stale = set(flow.nodes)
        while stale:
            for node in reversed(flow.nodes):
                if node in stale:
                    stale.remove(node)
                    if (needs := self._needs_before(node)) != self._needs[node]:
                        self._needs[node] = needs
                        stale.update(node.predecessors)

    def live_after(self, node: Node) -> Tiles:
        return self._written_after(node, self._written[node]) & {tile for tile, _ in self._needs_after(node)}

    def carried_into(self, loop: Step) -> set[AllocationOp]:
        """Return the tiles that are live at the start of a trip."""
        return self.needed_at(loop.bodies[0].steps[0])

    def needed_at(self, step: Step) -> set[AllocationOp]:
        """Return the tiles whose contents just before a step may be read."""
        return {tile for node in self.flow.nodes if node.step is step for tile, _ in self._needs[node]}

    def _touches(self, node: Node) -> Iterator[Touch]:
        if not isinstance(op := node.step.op, Instruction):
            return
        extents = op.tile_extents(partial(self.shapes.at, node))
        for effect in self._effects.roles(op):
            if isinstance(value := effect.value, SSAValue) and isinstance(value.type, TileType):
                tiles = allocations_of(value, self._origins)
                extent = None if is_view(value, self._origins) else extents.get(value)
                for tile in tiles:
                    if tile.slot_addresses() is None:
                        yield Touch(tile, effect, extent, len(tiles) == slot_count(tile) == 1)

    def _written_after(self, node: Node, written: Tiles) -> Tiles:
        kept = written.difference(op for op in node.step.scalars if isinstance(op, AllocationOp))
        return kept.union(touch.tile for touch in self.touches[node] if touch.effect.writes)

    def _needs_after(self, node: Node) -> _Needs:
        return frozenset().union(*map(self._needs_across, node.edges))

    def _needs_across(self, edge: Edge) -> _Needs:
        needs = self._needs[edge.target]
        if edge.repeats:  # a run-time size may have had another value on the previous trip
            return frozenset((tile, _widened(tile, extent)) for tile, extent in needs)
        if edge.skipped is not None and edge.skipped in self._steady:
            # A loop with fixed bounds that is skipped once is always skipped, so tiles that only it writes are dead.
            return frozenset(need for need in needs if not all(map(edge.skipped.holds, self._writers[need[0]])))
        return needs

    def _needs_before(self, node: Node) -> _Needs:
        needs, touches, reads_all = set(self._needs_after(node)), self.touches[node], False
        for tile, effect, extent, is_certain in touches:
            if effect.writes and is_certain and extent is not None:
                needs -= {need for need in needs if need[0] is tile and _covers(tile, extent, need[1])}
        if isinstance(op := node.step.op, Instruction) and touches:
            reads_all = self._may_use_surplus(op, {tile for tile, _ in needs})
        needs.update((touch.tile, None if reads_all else touch.extent) for touch in touches if touch.effect.reads)
        return frozenset(need for need in needs if need[0] not in node.step.scalars)

    def _may_use_surplus(self, op: Instruction, still_needed: set[AllocationOp]) -> bool:
        filled = (value for param, value in op.memory_operands() if isinstance(value.type, TileType))
        return op.route() is not None and any(
            tile in still_needed or tile.slot_addresses() is not None
            for value in filled
            if tile_spec(value).space in _FILLED_WHOLE
            for tile in allocations_of(value, self._origins)
        )

    def _has_steady_bounds(self, step: Step) -> bool:
        """Return whether a loop makes equally many trips each time that it is reached."""
        pending = list(step.loop.bounds[1:]) if step.loop and step.loop.bounds else []
        seen = set(pending)
        while pending:
            owner = pending.pop().owner
            if isinstance(owner, Block):
                if owner is not self._tree.top.block:
                    return False
            elif self._tree.step_at[owner].body.loops:
                if not (owner.has_trait(Pure) or is_arith(owner)):
                    return False
                pending += set(owner.operands) - seen
                seen.update(owner.operands)
        return True


def _widened(tile: AllocationOp, extent: Extent | None) -> Extent | None:
    if extent is None:
        return None
    (rows, cols), spec = extent, tile_spec(tile.result)
    return rows if isinstance(rows, int) else spec.rows, cols if isinstance(cols, int) else spec.cols


def _covers(tile: AllocationOp, written: Extent, needed: Extent | None) -> bool:
    spec = tile_spec(tile.result)
    if needed is None and tile.reserved_bytes() > spec.footprint:
        return False
    return all(
        have in (want, size) or (isinstance(have, int) and isinstance(want, int) and have > want)
        for have, want, size in zip(written, needed or spec.shape, spec.shape, strict=True)
    )
