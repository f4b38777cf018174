"""The steps of a thread that bear on order, and the operands that decide what they do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from pypto_ir.analysis.control_tree import Step
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import (
    FOLLOWS,
    PRECEDES,
    BarrierOp,
    FlagOp,
    MutexLockOp,
    MutexOp,
    MutexUnlockOp,
    SignalOp,
    SyncAllOp,
    stated_order,
)
from pypto_ir.passes.verify_sync.accesses import Accesses, Use
from pypto_ir.passes.verify_sync.conflicts import Conflicts
from pypto_ir.passes.verify_sync.overlaps import Touch
from pypto_ir.passes.verify_sync.threads import Thread
from pypto_ir.target import Pipe, Target


class Purpose(IntEnum):
    ID = 1
    SLOT = 2
    AUTOMATIC_LOCK = 3


class Operand(NamedTuple):
    value: Index
    cases: int
    """How many values, from 0, are told apart."""
    purpose: Purpose


@dataclass(eq=False, slots=True)
class Event:
    """A step that bears on order."""

    thread: Thread
    step: Step
    operands: list[Operand]
    is_sync: bool = True
    uses: Sequence[Use] = ()


class Events:
    """Picks the steps that bear on some conflicts. With one thread, signals do so only if it is `hopeful`."""

    def __init__(
        self, target: Target, threads: Sequence[Thread], accesses: Accesses, conflicts: Conflicts, hopeful: bool
    ) -> None:
        self._target, self._accesses, self._conflicts, self._hopeful = target, accesses, conflicts, hopeful
        self._is_alone = len(threads) == 1

    def of(self, thread: Thread) -> dict[Step, Event]:
        steps = thread.code.tree.steps
        paired = {step for pair in _paired_locks(steps, self._target.pipes(thread.code.kind)) for step in pair}
        found = (self._event(thread, step, step in paired) for step in steps)
        events = {event.step: event for event in found if event is not None}
        # Mutexes that pair by their very form matter only as a way to pass bits on.
        is_idle = not self._conflicts.own and all(isinstance(it.op, BarrierOp) or it in paired for it in events)
        return {} if is_idle else events

    def _event(self, thread: Thread, step: Step, is_paired: bool) -> Event | None:
        op, target = step.op, self._target
        if isinstance(op, FlagOp):
            return Event(thread, step, [Operand(op.event_id, target.event_ids, Purpose.ID)])
        if isinstance(op, MutexOp):
            ids = [
                Operand(it, target.mutex_ids, Purpose.AUTOMATIC_LOCK if is_paired else Purpose.ID)
                for it in op.mutex_ids
            ]
            return Event(thread, step, ids, not is_paired)
        if isinstance(op, SignalOp) and not self._is_alone:
            return Event(thread, step, [Operand(op.event_id, target.signal_ids, Purpose.ID)])
        if isinstance(op, BarrierOp | SyncAllOp):
            return Event(thread, step, [], isinstance(op, SyncAllOp))
        if op is None or step.pipe is None:
            return None
        conflicts, operands = self._conflicts, list[Operand]()
        uses = [
            use
            for use in self._accesses.uses.get(step, ())
            if any(
                (it := Touch(thread, each)) in conflicts.own or it in conflicts.candidates for each in use.everywhere()
            )
        ]
        operands += [Operand(value, len(use.accesses), Purpose.SLOT) for use in uses for value in use.operands]
        phase = op.unit_flag() if isinstance(op, Instruction) else None
        operands += [Operand(phase.tile, 0, Purpose.ID)] if phase else []
        is_missing = step.pipe not in target.pipes(thread.code.kind) and isinstance(op, Instruction)
        is_stated = self._is_alone and op.attributes and (stated_order(op, PRECEDES) or stated_order(op, FOLLOWS))
        is_needed = uses or phase or is_missing or is_stated or (self._hopeful and isinstance(op, SignalOp))
        return Event(thread, step, operands, phase is not None, uses) if is_needed else None


def _paired_locks(steps: Sequence[Step], pipes: Sequence[Pipe]) -> Iterator[tuple[Step, Step]]:
    """Yield each automatic lock with its unlock, if only plain instructions and flags lie between them."""
    lock: Step | None = None
    for step in steps:
        op = step.op
        if isinstance(op, MutexUnlockOp) and lock and isinstance(first := lock.op, MutexLockOp):
            is_alike = (first.pipe, first.mutex_ids) == (op.pipe, op.mutex_ids)
            yield from [(lock, step)] if is_alike and op.automatic and op.pipe in pipes else ()
        if isinstance(op, MutexOp) or step.bodies or step.exit:
            lock = step if isinstance(op, MutexLockOp) and op.automatic else None
