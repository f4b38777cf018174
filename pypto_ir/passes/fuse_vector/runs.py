"""Finds the runs of tile ops that may all move down to the last of them."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.effects import only_computes
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.system.scalars import SetCellOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, NextOp, SetStrideOp, SetValidShapeOp
from pypto_ir.dialects.tile.element import ElementOp
from pypto_ir.dialects.tile.transfer import TransferOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.fuse_vector.expressions import Step, loads_of
from pypto_ir.passes.fuse_vector.recipes import steps_of
from pypto_ir.passes.fuse_vector.tiles import Tiles
from pypto_ir.target import Pipe

_MAX_OPS = 40
"""Longer runs would gain little more, and take longer to compile."""


class Runs:
    def __init__(self, tiles: Tiles) -> None:
        self._tiles = tiles
        self.steps: dict[Operation, list[Step]] = {}
        self._run: list[Operation] = []
        self._read: set[AllocationOp] = set()
        self._written: set[AllocationOp] = set()

    def of(self, block: Block) -> Iterator[list[Operation]]:
        for op in list(block.ops):
            if len(self._run) == _MAX_OPS:
                yield self._finish()
            if isinstance(op, Instruction) and op.pipe() is Pipe.V and (steps := steps_of(op, self._tiles)):
                self.steps[op] = steps
                self._run.append(op)
                self._written.update(tile for step in steps for tile in step.out.tile.allocations)
                self._read.update(
                    a for step in steps for it in loads_of(step.value) for a in it.access.tile.allocations
                )
            elif not self._run or not self._lets_run_pass(op):
                yield self._finish()
        yield self._finish()

    def _finish(self) -> list[Operation]:
        run, self._run, self._read, self._written = self._run, [], set(), set()
        self._tiles.start_run()
        return run

    def _lets_run_pass(self, op: Operation) -> bool:
        """Sync, control flow and every op of unknown meaning end a run."""
        if isinstance(op, SetValidShapeOp):
            return self._tiles.allocations(op.tile).isdisjoint(self._read | self._written)
        if isinstance(op, AllocationOp) or (isinstance(op, NextOp) and op.fresh):  # it ends an earlier trip's tile
            return self._tiles.allocations(op.result).isdisjoint(self._read | self._written)
        if isinstance(op, TransferOp | ElementOp):
            return not any(
                self._may_alias(effect.value, self._written | self._read if effect.writes else self._written)
                for effect in op.effects()
                if isinstance(effect.value, SSAValue) and isinstance(effect.value.type, TileType)
            )
        return not op.regions and (only_computes(op) or isinstance(op, NextOp | SetStrideOp | SetCellOp))

    def _may_alias(self, value: SSAValue, others: set[AllocationOp]) -> bool:
        """A copy may run past a tile at the author's address, into any other such tile."""
        tiles = self._tiles.allocations(value)
        are_placed = all(any(tile.slot_addresses() for tile in each) for each in (tiles, others))
        return not tiles or are_placed or not tiles.isdisjoint(others)
