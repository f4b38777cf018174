"""The queue of one pipe of one core as Python sees it, and the entries that Python can put on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from xdsl.ir import Operation

from pypto_ir.sim.checks.checker import Agent
from pypto_ir.sim.checks.clocks import Clock
from pypto_ir.sim.engine.state import Queue
from pypto_ir.target import Pipe


class Observer(Protocol):
    """Learns where a launch's time goes."""

    def instruction(self, queue: PipeQueue, op: Operation, start: float, end: float, arguments: Sequence[Any]) -> None:
        """It holds its pipe until `queue.free`, which is before `end` if its latency overlaps what follows."""

    def wait(self, queue: PipeQueue, op: Operation, start: float, end: float, released_by: Token) -> None:
        """`start` equals `end` for a wait that did not stall. `released_by` has the set's queue, op and time.

        A barrier that stalls is released by its own pipe. S at a full queue has the instruction that made room as `op`.
        """


class PipeQueue:
    """`core` is the `CoreState` that owns it."""

    def __init__(self, core: Any, pipe: Pipe, native: Queue, agent: Agent) -> None:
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
    """Why a queue can never go on."""

    awaited: str
    """Completes "it waits for ..."."""
    cause: str
    fix: str = ""
    """Empty if the queue only waits for another one that is stuck."""
    kind: str = "deadlock"


class Token:
    """A set that has fired: who made it, when, and what a wait for it learns."""

    def __init__(self, queue: PipeQueue, op: Operation, time: float, clock: Clock | None = None) -> None:
        self.queue, self.op, self.time, self.clock = queue, op, time, clock or {}

    @staticmethod
    def fired(queue: PipeQueue, op: Operation, latency: float = 0) -> Token:
        return Token(queue, op, max(queue.free, queue.native.done) + latency, queue.agent.release())

    def take(self, queue: PipeQueue, op: Operation) -> None:
        queue.agent.acquire(self.clock)
        queue.stall_until(op, self)


class Step(ABC):
    """An entry that only ranks need, and that Python carries out."""

    @abstractmethod
    def attempt(self, queue: PipeQueue, op: Operation) -> bool:
        """Do it, or else see to it that the queue is woken when another attempt is worthwhile."""

    def stall(self, queue: PipeQueue) -> Stall | None:
        """Tell why the last attempt failed, unless that would tell the author nothing."""
        return None
