"""The issuing side of a core: what its generated program calls to put entries on the lanes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Operation

from pypto_ir.dialects.pipe import BarrierOp
from pypto_ir.sim.chip.cores import CoreState
from pypto_ir.sim.chip.lanes import AWAIT, FIRE, PAUSE, RUN, STEP, Lane, Step, Token
from pypto_ir.sim.execution import Binding, Prepared
from pypto_ir.sim.scalar.lifetimes import Lifetimes
from pypto_ir.sim.scalar.polling import PollWatch
from pypto_ir.sim.semantics import Fault
from pypto_ir.sim.sync.flags import Flags
from pypto_ir.sim.sync.mutexes import Guard, Mutexes
from pypto_ir.sim.sync.phases import UnitFlags
from pypto_ir.sim.sync.signals import Signals, Switchboard
from pypto_ir.target import Pipe

_TRIPS_BETWEEN_PAUSES = 256
_LONGEST_BACKLOG = 4096
_MOST_BINDINGS = 4096


@dataclass
class Budget:
    """The loop trips that the cores of a launch may make between them."""

    limit: int
    spent: int = 0
    polls: PollWatch = field(default_factory=PollWatch)


class _Barrier(Step):
    def attempt(self, lane: Lane, op: Operation) -> bool:
        if lane.done > lane.free and (observer := lane.core.observer):
            observer.wait(lane, op, lane.free, lane.done, Token(None, lane, op).at(lane.done))
        lane.free = max(lane.free, lane.done)
        lane.agent.barrier()
        return True


class _CatchUp(Step):
    """Holds S until another lane has come this far. It orders no access, and takes no time."""

    def __init__(self, scalar: Lane) -> None:
        self._scalar, self._reached = scalar, False

    def attempt(self, lane: Lane, op: Operation) -> bool:
        if lane is not self._scalar:
            self._reached = True
            self._scalar.wake()
        return self._reached


class ScalarUnit:
    def __init__(
        self, core: CoreState, block_num: int, switchboard: Switchboard, budget: Budget, bindings: dict[object, Binding]
    ) -> None:
        self.core, self.block_num, self._budget = core, block_num, budget
        self.lane = core.lanes[Pipe.S]
        self.others = [lane for lane in core.lanes.values() if lane is not self.lane]
        self.bindings = bindings
        """Shared by the cores that run one program."""
        self.flags, self.mutexes, self.signals = Flags(self), Mutexes(self), Signals(self, switchboard)
        self._unit_flags = UnitFlags(core.target)
        self.lifetimes = Lifetimes(self)
        self.issued = 0
        self.now = 0.0
        self.knowledge: Any = None
        """What an entry that is issued now inherits."""
        self.full: Lane | None = None
        """The lane that took the last instruction, if it had no room for it."""
        self.fuel = min(_TRIPS_BETWEEN_PAUSES, budget.limit + 1)
        self._issue_cycles = core.target.costs.issue

    def put(self, lane: Lane, kind: int, held: object, op: object) -> None:
        lane.queue.append((kind, held, op, self.now, self.knowledge))

    def bind(self, key: object, prepared: Prepared, arguments: tuple[Any, ...], guard: Guard | None) -> Binding:
        prepared.capture(self.core.operands, arguments)  # so that a null or unassigned operand stops S where it issues
        if len(self.bindings) == _MOST_BINDINGS:
            self.bindings.clear()
        binding = self.bindings[key] = Binding(prepared, guard)
        return binding

    def issue(self, lane: Lane, binding: Binding, arguments: tuple[Any, ...]) -> bool:
        """True if the queue is full, so that S must stall."""
        tokens = self.mutexes.enter(binding.guard, lane) if binding.guard else ()
        self.now = now = self.now + self._issue_cycles
        self.issued += 1
        binding.issues += 1
        lane.queue.append((RUN, (self.issued, arguments, tokens), binding, now, self.knowledge))
        lane.instructions += 1
        if lane.instructions > lane.depth:
            self.full = lane
            return True
        return False

    def issue_phased(
        self, lane: Lane, binding: Binding, arguments: tuple[Any, ...], tile: tuple[Any, ...], final: bool
    ) -> bool:
        site, address = tile[:2]
        before, after = self._unit_flags.steps(address, site.spec.footprint)
        self.put(lane, STEP, before, binding.op)
        full = self.issue(lane, binding, arguments)
        if final:
            self.put(lane, STEP, after, binding.op)
        return full

    def barrier(self, op: BarrierOp) -> None:
        if op.pipe is Pipe.ALL:
            self.drain(op)
            self.resume_pipes(op)
        elif lane := self.core.lanes.get(op.pipe):
            self.put(lane, STEP, _Barrier(), op)

    def drain(self, op: Operation) -> None:
        """Stall S until every other pipe has finished what it was issued."""
        for lane in self.others:
            self._hand_over(lane, self.lane, op)

    def resume_pipes(self, op: Operation) -> None:
        """Order every other pipe after what S has done, as a flag would."""
        for lane in self.others:
            self._hand_over(self.lane, lane, op)

    def catch_up(self, pipe: Pipe, op: Operation) -> None:
        """Hold S until `pipe`, if the core has it, has executed what it was issued. No access is ordered by that."""
        if lane := self.core.lanes.get(pipe):
            step = _CatchUp(self.lane)
            self.put(lane, STEP, step, op)
            self.put(self.lane, STEP, step, op)

    def _hand_over(self, source: Lane, destination: Lane, op: Operation) -> None:
        token = Token(None, source, op)
        self.put(source, FIRE, token, op)
        self.put(destination, AWAIT, token, op)

    def pause(self, loop: Operation) -> int:
        """Let the other cores have a turn after many loop trips. Returns the trips until the next pause."""
        self._budget.spent += self.fuel
        if self._budget.spent > self._budget.limit:
            raise Fault(
                "deadlock",
                f"the kernel has not ended after {self._budget.limit:,} loop trips, and is still in this loop; "
                "check what should end it, or raise the `budget` option",
            )
        self._budget.polls.note(self.core, loop, self.fuel, self._budget.limit)
        for pipe, lane in self.core.lanes.items():
            if lane is not self.lane and len(lane.queue) > _LONGEST_BACKLOG:
                self.catch_up(pipe, loop)
        self.now += self.fuel * self._issue_cycles
        self.put(self.lane, PAUSE, None, loop)
        return self.fuel

    def report_leftovers(self) -> None:
        self.flags.report_leftovers()
        self.mutexes.report_leftovers()
        self._unit_flags.report_leftovers(self.core.chip.log)

    def require_lane(self, lane: Lane | None, op: Any) -> Lane:
        """The lane that a sync op names, which this kind of core may lack."""
        if lane is None:
            raise Fault("event-id", f"a {self.core.core} core has no {op.pipe} pipe; name one of its own pipes")
        return lane
