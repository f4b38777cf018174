"""Writes a plan into the IR, on symbolic events."""

from __future__ import annotations

from itertools import count
from typing import NamedTuple, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.analysis.control_tree import Step
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import BarrierOp, EventOp, SyncDstOp, SyncSrcOp
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.system.scalars import CellsSpec, CellsType, GetCellOp, MakeCellsOp, SetCellOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.insert_sync.plan import Barrier, Handover, Plan, Site, sites_by_step
from pypto_ir.target import Pipe

_Op = TypeVar("_Op", bound=Operation)


class _Cursor:
    """Inserts ops in order at one point."""

    def __init__(self, point: InsertPoint, origin: Operation) -> None:
        self._point, self.origin = point, origin

    def add(self, op: _Op) -> _Op:
        Rewriter.insert_op(located(op, self.origin), self._point)
        return op

    def wrapped_sum(self, value: SSAValue, addend: int, modulus: int) -> SSAValue:
        if addend % modulus == 0:
            return value
        increment, limit = (self.add(arith.ConstantOp(IntegerAttr(n, INDEX))) for n in (addend % modulus, modulus))
        return self.add(arith.RemSIOp(self.add(arith.AddiOp(value, increment)), limit)).result


class _Turns(NamedTuple):
    """Counts the passes through a body, modulo the number of slots."""

    cells: SSAValue
    current: SSAValue


class Emitter:
    def __init__(self, core: CoreOp) -> None:
        self._core = core
        taken = [op.number for op in core.walk() if isinstance(op, EventOp)]
        self._numbers = count(max(taken, default=-1) + 1)
        self._number_of: dict[Handover[Pipe], int] = {}
        self._fixed: dict[tuple[Handover[Pipe], int], SSAValue] = {}
        self._turns: dict[tuple[Step, int], _Turns] = {}

    def emit(self, plan: Plan[Pipe]) -> None:
        for step, sites in sorted(sites_by_step(plan).items(), key=lambda entry: entry[0].number):
            # What belongs to the step before goes ahead of the scalar ops, in case one of them must wait.
            early, late = self._cursor(step, step.scalars[0] if step.scalars else step.op), self._cursor(step, step.op)
            for site in sites:
                self._emit(site, early if site.at.rank < (0,) else late)

    def _cursor(self, step: Step, before: Operation | None) -> _Cursor:
        assert step.body.block is not None
        return _Cursor(InsertPoint(step.body.block, before), self._core)

    def _emit(self, site: Site[Pipe], cursor: _Cursor) -> None:
        owner = site.owner
        cursor.origin = (owner.reason.source if site.is_set else owner.reason.target).op or self._core
        if isinstance(owner, Barrier):
            cursor.add(BarrierOp(owner.pipe))
            return
        if owner not in self._number_of:
            self._number_of[owner] = next(self._numbers)
        slot = self._slot(site, owner, cursor)
        event = self._fixed.get((owner, slot)) if isinstance(slot, int) else None
        if event is None:
            event = cursor.add(EventOp(self._number_of[owner], slot, owner.slots)).result
            event.name_hint = "event"
            # The first op on an id comes before all the others, in their body or in one around it.
            if isinstance(slot, int) and (site.is_set or not owner.lead):
                self._fixed[owner, slot] = event
        cursor.add((SyncSrcOp if site.is_set else SyncDstOp)(owner.source, owner.target, event, automatic=True))

    def _slot(self, site: Site[Pipe], handover: Handover[Pipe], cursor: _Cursor) -> Index:
        if handover.slots == 1:
            return 0
        if site.turn is not None and (site.is_set or handover.slots == handover.lead):
            return site.turn
        turns = self._turns_of(handover)
        if site.turn is not None:
            return cursor.wrapped_sum(cursor.add(GetCellOp(turns.cells, 0)).result, site.turn, handover.slots)
        return cursor.wrapped_sum(turns.current, handover.lead if site.is_set else 0, handover.slots)

    def _turns_of(self, handover: Handover[Pipe]) -> _Turns:
        """A pass counts once it is past the last exit before the handover, since only then do both its ops run."""
        steps, nest = handover.body.steps, handover.body.loops[0]
        first = min(handover.set_at.step.index, handover.wait_at.step.index)
        start = next((step.following for step in reversed(steps[:first]) if step.escapes), steps[0])
        if (start, handover.slots) not in self._turns:
            cells = self._at_start(nest).add(MakeCellsOp(result_types=[CellsType(CellsSpec(1, INDEX))])).result
            cursor = self._at_start(start)
            current = cursor.add(GetCellOp(cells, 0)).result
            cursor.add(SetCellOp(cells, 0, cursor.wrapped_sum(current, 1, handover.slots)))
            cells.name_hint, current.name_hint = "turns", "turn"
            self._turns[start, handover.slots] = _Turns(cells, current)
        return self._turns[start, handover.slots]

    def _at_start(self, step: Step) -> _Cursor:
        """Before all that lies between the previous step and this one."""
        assert step.body.block is not None
        previous = step.body.steps[step.index - 1].op if step.index else None
        cursor = self._cursor(step, step.body.block.first_op if previous is None else previous.next_op)
        cursor.origin = step.op or self._core
        return cursor
