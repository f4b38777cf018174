"""A lane is one pipe of one core: a queue of entries, and how far it has come in modelled time.

The scalar unit pairs each wait with its set when it issues them, in program order, and the two entries share a
`Token`. What is ordered after what therefore never depends on timing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from xdsl.ir import Operation

from pypto_ir.target import Pipe

if TYPE_CHECKING:
    from pypto_ir.sim.checks import Agent
    from pypto_ir.sim.chip.cores import CoreState

RUN, FIRE, AWAIT, STEP, PAUSE = range(5)
"""The kinds of entry. FIRE and AWAIT hold a `Token`, STEP a `Step`, and PAUSE nothing.

RUN holds an instruction's number, its arguments, and the tokens to fire after it.
"""

Entry = tuple[int, Any, Any, float, Any]
"""The kind, what it holds, the op (a `Binding` for RUN), when it was issued, and what S knew then."""


class Observer(Protocol):
    """Learns where a launch's time goes."""

    def instruction(self, lane: Lane, op: Operation, start: float, end: float, arguments: Sequence[Any]) -> None:
        """It holds its pipe until `lane.free`, which is before `end` if its latency overlaps what follows."""

    def wait(self, lane: Lane, op: Operation, start: float, end: float, released_by: Token) -> None:
        """`start` equals `end` for a wait that did not stall. `released_by` has the set's lane, op and time.

        A barrier that stalls is released by its own lane. S at a full queue has the instruction that made room as `op`.
        """


class Lane:
    __slots__ = (
        *("active", "agent", "blocked", "core", "depth", "done", "executed", "free"),
        *("inherited", "instructions", "learnt", "number", "pipe", "queue", "ready"),
    )

    def __init__(self, core: CoreState, pipe: Pipe, number: int, agent: Agent, ready: deque[Lane]) -> None:
        self.core, self.pipe, self.number, self.agent, self.ready = core, pipe, number, agent, ready
        self.queue: deque[Entry] = deque()
        self.depth = core.target.queue_depths[core.core].get(pipe, 1)
        self.instructions = 0
        """How many are queued. Whether sync ops take a place is not documented, so they take none."""
        self.executed = 0
        """The number of the last instruction that it has executed."""
        self.free = 0.0
        """When its next entry can start."""
        self.done = 0.0
        """When the instructions that it has started will have finished."""
        self.inherited: Any = None
        self.learnt: Any = None
        """The clock of its last wait. The unlocks after one instruction share theirs."""
        self.active = False
        """Whether the scheduler will come to it."""
        self.blocked = False

    def __str__(self) -> str:
        return f"{self.pipe} of {self.core.title}"

    def wake(self) -> None:
        if not self.active:
            self.active = True
            self.ready.append(self)


class Stall(NamedTuple):
    """Why a lane can never go on."""

    awaited: str
    """Completes "it waits for ..."."""
    cause: str
    mend: str = ""
    """Empty if the lane only waits for another one that is stuck."""
    kind: str = "deadlock"


class Token:
    """One hand-over. Its lane and op are known once its set is issued, and its time and clock once that fires."""

    __slots__ = ("clock", "explain", "lane", "op", "time", "waiter")

    def __init__(self, explain: Callable[[Token], Stall] | None, lane: Any = None, op: Any = None) -> None:
        self.explain, self.lane, self.op = explain, lane, op
        self.time = -1.0
        self.clock: Any = None
        self.waiter: Lane | None = None

    def fire(self) -> Token:
        """For a `Step`. The scheduler has its own copy of this, and of `take`, in its inner loop."""
        lane = self.lane
        self.time = max(lane.free, lane.done)
        self.clock = lane.agent.release()
        return self

    def at(self, time: float) -> Token:
        """For a stall that no set ends, which only an `Observer` hears of."""
        self.time = time
        return self

    def take(self, lane: Lane, op: Operation) -> None:
        start, lane.free = lane.free, max(lane.free, self.time)
        lane.agent.acquire(self.clock)
        if observer := lane.core.observer:
            observer.wait(lane, op, start, lane.free, self)


class Step(ABC):
    """An entry that is too rare to need a place in the scheduler's inner loop."""

    takes_time = True
    """False for bookkeeping that the device does not do."""

    @abstractmethod
    def attempt(self, lane: Lane, op: Operation) -> bool:
        """Do it, or else see to it that the lane is woken when another attempt is worthwhile."""

    def stall(self, lane: Lane) -> Stall | None:
        """Why the last attempt failed, unless that would tell the author nothing."""
        return None
