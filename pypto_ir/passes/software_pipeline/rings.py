"""Finds the uses of a tile, and gives it a ring of buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.effects import Effects
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.structure import Loop, ancestors, as_loop
from pypto_ir.dialects.system.control import SectionOp, YieldOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, NextOp, SetValidShapeOp, SlotOp, ValidDimOp
from pypto_ir.dialects.types import tile_spec
from pypto_ir.passes.plan_memory.rings import group_for
from pypto_ir.passes.software_pipeline.building import Before
from pypto_ir.passes.support.editing import block_of, replace, undefined_before


@dataclass(eq=False)
class Uses:
    """The ops that use a tile or a view of it."""

    tile: AllocationOp
    names: set[SSAValue] = field(default_factory=set)
    """The values that stand for the tile itself: its allocation, and the results of sections."""
    views: set[SSAValue] = field(default_factory=set)
    ops: list[Operation] = field(default_factory=list)
    escapes: bool = False
    """Whether a loop, a branch or a choice passes the tile on, so that `ops` is incomplete."""

    @staticmethod
    def of(tile: AllocationOp) -> Uses:
        uses, pending, ops = Uses(tile, {tile.result}), [tile.result], dict[Operation, None]()
        for value in pending:
            for use in value.uses:
                op = use.operation
                if isinstance(op, YieldOp) and isinstance(section := op.parent_op(), SectionOp):
                    (uses.names if value in uses.names else uses.views).add(section.results[use.index])
                    pending.append(section.results[use.index])
                elif isinstance(op, Instruction | DerivedTileOp | SetValidShapeOp | ValidDimOp):
                    ops[op] = None
                    uses.views.update(op.results if isinstance(op, DerivedTileOp) else ())
                    pending += op.results if isinstance(op, DerivedTileOp) else ()
                else:
                    uses.escapes = True
        uses.ops = list(ops)
        return uses

    @property
    def instructions(self) -> list[Instruction]:
        return [op for op in self.ops if isinstance(op, Instruction)]

    @property
    def setters(self) -> list[SetValidShapeOp]:
        """Return the ops that set the valid shape of the tile itself."""
        return [op for op in self.ops if isinstance(op, SetValidShapeOp) and op.tile in self.names]

    def roles(self, op: Instruction, effects: Effects) -> tuple[bool, bool]:
        """Return whether an instruction reads the tile, and whether it writes it."""
        own = [it for it in effects.roles(op) if it.value in self.names or it.value in self.views]
        return any(it.reads for it in own), any(it.writes for it in own)

    def home(self) -> Block | None:
        """Return the innermost block that holds every access, counting a section as a part of the block around it."""
        setters = self.setters
        chains = [list(blocks_around(op))[::-1] for op in self.ops if op not in setters]
        common = [blocks[0] for blocks in zip(*chains, strict=False) if len(set(blocks)) == 1]
        return common[-1] if common else None


def blocks_around(op: Operation) -> Iterator[Block]:
    """Yield the blocks that hold `op`, innermost first, except those of sections."""
    for inner in (op, *ancestors(op)):
        if isinstance(inner, KernelOp):
            return
        if not isinstance(inner.parent_op(), SectionOp):
            yield block_of(inner)


def loop_around(block: Block) -> Loop | None:
    holder = block.parent_op()
    return next(filter(None, map(as_loop, (holder, *ancestors(holder)))), None) if holder else None


def give_ring(kernel: KernelOp, uses: Uses, home: Block, depth: int, trip: SSAValue | None) -> Sequence[Operation]:
    """Replace a tile by one slot of a new group for each run of `home`. Return the new ops that change some state.

    The slot is number `trip % depth`, which every stage can compute for its own trip, or else the group's next one.
    """
    tile, group = uses.tile, group_for(kernel, uses.tile, depth)
    inside = {op for op in (tile, *uses.ops) if home.is_ancestor(op)}
    at = Before(next(op for op in home.ops if not inside.isdisjoint(op.walk())), tile)
    added: list[Operation] = []
    if trip is None:
        added.append(at.emit(NextOp(group, fresh=True)))
        slot: SSAValue = added[0].results[0]
    else:
        slot = at.value(SlotOp(group, at.compute(arith.RemSIOp, trip, depth)))
    slot.name_hint = tile.result.name_hint
    # If only `home` sets the valid shape, it does so first, and a reset outside would reach the trips in flight.
    if loop_around(block_of(tile)) and any(tile in inside or op not in inside for op in uses.setters):
        reset = SetValidShapeOp(slot if tile in inside else group, tile_spec(group).initial_valid)
        added.append(Before(tile, tile).emit(reset))
    for op in uses.ops:
        op.operands = [(slot if op in inside else group) if it in uses.names else it for it in op.operands]
    # Only sections still pass the tile on, and nothing uses their results.
    replace(tile, undefined_before(tile, tile.result_types))
    return added


def hoist(uses: Uses, scope: Operation) -> None:
    """Make a tile once, before a loop whose trips bring nothing into it."""
    block_of(scope).insert_op_before(block_of(uses.tile).detach_op(uses.tile), scope)
    for op in uses.ops:
        op.operands = [uses.tile.result if it in uses.names else it for it in op.operands]


def split(tile: Operation, sections: Sequence[Operation]) -> None:
    """Give each of these sections a new tile in the place of this one, which also serves the ops after it."""
    assert isinstance(tile, AllocationOp)
    uses = Uses.of(tile)
    names = uses.names
    for section in sections:
        new = Before(section, tile).value(tile.clone())
        later: Operation | None = section
        while later is not None:
            for op in set(uses.ops).intersection(later.walk()):
                op.operands = [new if it in names else it for it in op.operands]
            later = later.next_op
        names.add(new)
