"""Runs the lanes of all cores, deterministically.

Instructions execute in the order of their modelled start times, and their data moves at that moment. Sync entries and
the scalar units' programs touch no memory and only pass times on, so they run as soon as they can.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from xdsl.ir import Operation

from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.codegen import CoreProgram
from pypto_ir.sim.cores import Chip, CoreState
from pypto_ir.sim.lanes import AWAIT, FIRE, RUN, STEP, Lane, Token
from pypto_ir.sim.scalar_unit import ScalarUnit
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
        self._chip, self._costs = chip, chip.target.costs
        self._threads: dict[Lane, Thread] = {}
        self._scalars: dict[CoreState, ScalarUnit] = {}
        self._due: list[tuple[float, int, Lane]] = []
        """A heap of the lanes that stand at an instruction or a pause."""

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
        ready, due, advance = self._chip.ready, self._due, self._advance
        while True:
            while ready:
                advance(ready.popleft())
            if not due:
                break
            lane = heappop(due)[2]
            self._execute(lane)
            advance(lane)

    def _advance(self, lane: Lane) -> None:
        """Work through a lane's entries, up to an instruction or a wait that must stall."""
        queue, agent, free = lane.queue, lane.agent, lane.free
        observer, sync_cycles = self._chip.observer, self._costs.sync
        while True:
            if not queue:
                lane.free = free
                if lane in self._threads and self._issue(lane):
                    free = lane.free
                    continue
                lane.active = lane.blocked = False
                return
            kind, held, op, issued, knowledge = queue[0]
            if issued > free:
                free = issued
            if knowledge is not lane.inherited:
                lane.inherited = knowledge
                agent.inherit(knowledge)
            if kind == FIRE:
                held.time = free if free > lane.done else lane.done
                held.clock = agent.release()
                if held.waiter is not None:
                    held.waiter.wake()
            elif kind == AWAIT:
                if held.time < 0:
                    held.waiter = lane
                    break
                if observer is not None:
                    observer.wait(lane, op, free, max(free, held.time), held)
                if held.time > free:
                    free = held.time
                agent.acquire(held.clock)
            elif kind == STEP:
                lane.free = free
                if not held.attempt(lane, op):
                    break
                free = lane.free
            else:
                lane.free = free
                heappush(self._due, (free, lane.number, lane))
                return
            free += sync_cycles
            queue.popleft()
        lane.free, lane.active, lane.blocked = free, False, True

    def _issue(self, lane: Lane) -> bool:
        """Run a core's program up to its next stall. False if it could not run."""
        unit, program, generator = self._threads[lane]
        if unit.core.finished or unit.full is not None:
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

    def _execute(self, lane: Lane) -> None:
        kind, held, prepared, _, _ = lane.queue.popleft()
        if kind != RUN:
            return
        order, arguments = held
        op, semantics, start_cycles, cycles_per_byte = prepared
        core, agent, start = lane.core, lane.agent, lane.free
        core.op, core.order, core.agent, core.cycles = op, order, agent, None
        core.bytes_written = core.largest_read = 0
        core.gm_accesses.clear()
        try:
            agent.begin(op, order)
            result = semantics(core, op, *arguments)
            agent.end()
        except Fault as fault:
            raise _stop(fault, lane, op) from None

        unit = self._scalars[core]
        if lane is unit.lane:
            core.result = result
        if core.cycles is not None:
            lane.free = end = start + core.cycles
        elif core.gm_accesses and lane is not unit.lane:
            lane.free, end = core.chip.bus.transfer(start, core.gm_accesses, cycles_per_byte)
        else:
            lane.free = end = start + start_cycles + cycles_per_byte * max(core.bytes_written, core.largest_read)
        if end > lane.done:
            lane.done = end
        if core.observer is not None:
            core.observer.instruction(lane, op, start, end, arguments)

        lane.instructions -= 1
        if unit.full is lane:
            unit.full = None
            if start > unit.lane.free:
                if core.observer is not None:
                    core.observer.wait(unit.lane, op, unit.lane.free, start, Token(None, lane, op).at(start))
                unit.lane.free = start
            unit.lane.wake()
