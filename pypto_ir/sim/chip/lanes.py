"""The queue of one pipe of one core as Python sees it, and the entries that Python can put on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from xdsl.ir import Operation

from pypto_ir.sim.checks.checker import Agent
from pypto_ir.sim.checks.clocks import Clock
from pypto_ir.sim.engine.state import Queue
from pypto_ir.target import Pipe

if TYPE_CHECKING:
    from pypto_ir.sim.chip.cores import CoreState


class Observer(Protocol):
    """Learns where a launch's time goes."""

    def instruction(self, lane: Lane, op: Operation, start: float, end: float, arguments: Sequence[Any]) -> None:
        """It holds its pipe until `lane.free`, which is before `end` if its latency overlaps what follows."""

    def wait(self, lane: Lane, op: Operation, start: float, end: float, released_by: Token) -> None:
        """`start` equals `end` for a wait that did not stall. `released_by` has the set's lane, op and time.

        A barrier that stalls is released by its own lane. S at a full queue has the instruction that made room as `op`.
        """


class Lane:
    def __init__(self, core: CoreState, pipe: Pipe, native: Queue, agent: Agent) -> None:
        self.core, self.pipe, self.native, self.agent = core, pipe, native, agent
        self.number = native.number

    def __str__(self) -> str:
        return f"{self.pipe} of {self.core.title}"

    @property
    def free(self) -> float:
        """When its next entry can start."""
        return self.native.free

    def stall_until(self, op: Operation, token: Token) -> None:
        start = self.free
        self.native.free = end = max(start, token.time)
        if observer := self.core.chip.observer:
            observer.wait(self, op, start, end, token)

    @property
    def stuck_at(self) -> Operation | None:
        """The op whose entry it cannot get past."""
        entry = self.native.first
        return self.core.chip.ops[entry.op] if entry and self.native.is_blocked and not self.native.is_active else None

    def put(self, step: Step, op: Operation) -> None:
        self.core.chip.steps[id(step)] = step
        self.native.put_step(id(op), id(step))

    def wake(self) -> None:
        self.native.wake()


class Stall(NamedTuple):
    """Why a lane can never go on."""

    awaited: str
    """Completes "it waits for ..."."""
    cause: str
    fix: str = ""
    """Empty if the lane only waits for another one that is stuck."""
    kind: str = "deadlock"


class Token:
    """A set that has fired: who made it, when, and what a wait for it learns."""

    def __init__(self, lane: Lane, op: Operation, time: float, clock: Clock | None = None) -> None:
        self.lane, self.op, self.time, self.clock = lane, op, time, clock or {}

    @staticmethod
    def fired(lane: Lane, op: Operation, latency: float = 0) -> Token:
        return Token(lane, op, max(lane.free, lane.native.done) + latency, lane.agent.release())

    def take(self, lane: Lane, op: Operation) -> None:
        lane.agent.acquire(self.clock)
        lane.stall_until(op, self)


class Step(ABC):
    """An entry that only ranks need, and that Python carries out."""

    @abstractmethod
    def attempt(self, lane: Lane, op: Operation) -> bool:
        """Do it, or else see to it that the lane is woken when another attempt is worthwhile."""

    def stall(self, lane: Lane) -> Stall | None:
        """Tell why the last attempt failed, unless that would tell the author nothing."""
        return None
