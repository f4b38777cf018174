"""Runs the lanes of all cores, deterministically.

Instructions execute in the order of their modelled start times, and their data moves at that moment. Sync entries and
the scalar units' programs touch no memory and only pass times on, so they run as soon as they can.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple

from xdsl.ir import Operation

from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.chip.cores import Chip, CoreState
from pypto_ir.sim.chip.lanes import AWAIT, FIRE, STEP, Lane, Token
from pypto_ir.sim.execution import Binding, interpret
from pypto_ir.sim.scalar.codegen import CoreProgram
from pypto_ir.sim.scalar.unit import ScalarUnit
from pypto_ir.sim.semantics import Fault


class Thread(NamedTuple):
    """A core's program, under way."""

    unit: ScalarUnit
    program: CoreProgram
    generator: Iterator[None]


def _stop(fault: Fault, lane: Lane, op: Operation) -> KernelError:
    place = source_of(fault.where or op).noted(f"on {lane}")
    return KernelError([Finding(fault.kind, "error", fault.message, (place,))])


class Scheduler:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._observer, self._sync_cycles = chip, chip.observer, float(chip.target.costs.sync)
        self._threads: dict[Lane, Thread] = {}
        self._scalars: dict[CoreState, ScalarUnit] = {}
        self._due: list[tuple[float, int, Lane, Any, Any]] = []
        """A heap of the lanes that stand at an instruction or a pause, with that entry's parts."""

    @property
    def cycles(self) -> float:
        return max(max(lane.free, lane.done) for core in self._chip.cores for lane in core.lanes.values())

    def start(self, threads: Sequence[Thread]) -> None:
        """Each takes the place of the last one on its core, which must have ended."""
        for thread in threads:
            unit = thread.unit
            self._threads[unit.lane], self._scalars[unit.core] = thread, unit
            unit.lane.wake()

    def run(self) -> None:
        """Go on until no lane can. A `Fault` leaves as a `KernelError`."""
        ready, due, advance, execute = self._chip.ready, self._due, self._advance, self._execute
        try:
            while True:
                while ready:
                    advance(ready.popleft())
                if not due:
                    break
                _, _, lane, held, binding = heappop(due)
                if held is not None:
                    execute(lane, held, binding)
                advance(lane)
        finally:
            self._chip.backlog.settle()

    def _advance(self, lane: Lane) -> None:
        """Work through a lane's entries, up to an instruction or a wait that must stall."""
        queue, free = lane.queue, lane.free
        while True:
            if not queue:
                lane.free = free
                if (thread := self._threads.get(lane)) and thread.unit.full is None and self._issue(lane, thread):
                    free = lane.free
                    continue
                lane.active = lane.blocked = False
                return
            kind, held, op, issued, knowledge = queue[0]
            if issued > free:
                free = issued
            if knowledge is not lane.inherited:
                lane.inherited = knowledge
                lane.agent.inherit(knowledge)
            if kind == AWAIT:
                if (fired := held.time) < 0.0:
                    held.waiter = lane
                    break
                if self._observer is not None:
                    self._observer.wait(lane, op, free, max(free, fired), held)
                if fired > free:
                    free = fired
                if (clock := held.clock) is not lane.learnt:
                    lane.learnt = clock
                    lane.agent.acquire(clock)
            elif kind == FIRE:
                held.time = free if free > lane.done else lane.done
                held.clock = lane.agent.release()
                if held.waiter is not None:
                    held.waiter.wake()
            elif kind == STEP:
                lane.free = free
                if not held.attempt(lane, op):
                    break
                free = lane.free
                if not held.takes_time:
                    queue.popleft()
                    continue
            else:
                lane.free = free
                heappush(self._due, (free, lane.number, lane, held, op))
                queue.popleft()
                return
            free += self._sync_cycles
            queue.popleft()
        lane.free, lane.active, lane.blocked = free, False, True

    def _issue(self, lane: Lane, thread: Thread) -> bool:
        """Run a core's program up to its next stall. False if it has ended."""
        unit, program, generator = thread
        if unit.core.finished:
            return False
        unit.knowledge = lane.inherited = lane.agent.issued()
        unit.now = lane.free
        try:
            unit.core.finished = next(generator, True) is True
        except Fault as fault:
            raise _stop(fault, lane, program.op_that_raised(fault)) from None
        lane.free = unit.now
        for other in unit.others:
            if other.queue and not other.active and not other.blocked:
                other.wake()
        return True

    def _execute(self, lane: Lane, held: tuple[int, Sequence[Any], Sequence[Token]], binding: Binding) -> None:
        (order, arguments, tokens), start, routine = held, lane.free, binding.routine
        try:
            span = routine and routine.run(lane, order, arguments, start)
            free, end = span or interpret(binding, lane, order, arguments, start)
        except Fault as fault:
            raise _stop(fault, lane, binding.op) from None
        lane.free, lane.executed = free, order
        if end > lane.done:
            lane.done = end
        if self._observer is not None:
            views = binding.prepared.capture(lane.core.operands, arguments)
            self._observer.instruction(lane, binding.op, start, end, views)

        lane.instructions -= 1
        if lane.instructions == lane.depth:
            self._make_room(self._scalars[lane.core], binding.op, start)
        if tokens:
            clock, done = lane.agent.release(), lane.done
            for token in tokens:
                token.time, token.clock = free if free > done else done, clock
                free += self._sync_cycles
                if token.waiter is not None:
                    token.waiter.wake()
            lane.free = free

    def _make_room(self, unit: ScalarUnit, op: Operation, time: float) -> None:
        """Let S go on, since `op` has left the queue that was full."""
        scalar, full, unit.full = unit.lane, unit.full, None
        if time > scalar.free:
            if self._observer is not None:
                self._observer.wait(scalar, op, scalar.free, time, Token(None, full, op).at(time))
            scalar.free = time
        scalar.wake()
