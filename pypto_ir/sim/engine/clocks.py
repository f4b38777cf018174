"""Vector clocks: what each pipe knows to have finished."""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Heap
from pypto_ir.sim.llvm.subset import WORD, Array, Struct, address_of, copy_bytes

ORDER_SHIFT = 16
"""An instruction's time is its place in its core's program, shifted to leave room for marks."""


class Clock(Struct):
    """A time for each slot from `low` up to `high`; the others are 0. The times follow the struct in memory.

    The slots of a block are adjacent, so the clock of a pipe that hears only of its own block stays short.
    """

    users: int
    low: int
    high: int

    def times(self) -> Array[int]:
        """Return the times, as an array that slots index."""
        return cast(Array[int], address_of(self) + WORD * (_HEADER - self.low))

    @export
    def at(self, slot: int) -> int:
        return self.times()[slot] if self.low <= slot < self.high else 0

    def copy(self, heap: Heap, low: int, high: int) -> Clock:
        """Return a copy with room for these slots, which include its own."""
        clock = cast(Clock, heap.allocate(_HEADER + high - low))
        clock.users, clock.low, clock.high = 1, low, high
        start = WORD * self.low
        copy_bytes(address_of(clock.times()) + start, address_of(self.times()) + start, WORD * self.high - start)
        return clock

    def covering(self, heap: Heap, low: int, high: int) -> Clock:
        """Return this clock, or one that replaces it and has room for these slots too. It must have one user."""
        if self.low <= low and high <= self.high:
            return self
        wider = self.copy(heap, min(low, self.low), max(high, self.high))
        self.drop(heap)
        return wider

    def merged(self, heap: Heap, other: Clock) -> Clock:
        """As `covering`, with the later of both clocks' times in each slot."""
        clock = self.covering(heap, other.low, other.high)
        mine, theirs = clock.times(), other.times()
        for slot in range(other.low, other.high):
            mine[slot] = max(mine[slot], theirs[slot])
        return clock

    def shared(self) -> Clock:
        self.users += 1
        return self

    def drop(self, heap: Heap) -> None:
        self.users -= 1
        if not self.users:
            heap.give_back(self, _HEADER + self.high - self.low)


_HEADER = len(Clock.FIELDS)


class Agent(Struct):
    """One pipe's own time, and what it has learnt of the others'.

    A scalar unit has a second, weak slot. Its time reaches the weak slot of everything that it issues later, and the
    strong one only through a flag, a mutex or a signal. For every other pipe the two slots are one.
    """

    heap: Heap
    core: int
    block: int
    """Numbers the blocks of all ranks. No other block's cores can reach its on-chip memories."""
    slot: int
    weak_slot: int
    is_vector: bool
    time: int
    known: Clock
    issue: Clock | None
    """What `issued` last gave, for as long as that holds."""

    @export
    def begin(self, order: int) -> None:
        """Start the instruction that its core issued as number `order`."""
        self.time = max(order << ORDER_SHIFT, self.time + 1)

    def release(self) -> Clock:
        """Return what a set, an unlock or a signal publishes: all this pipe's work, and all that it has learnt."""
        clock = self.known.copy(self.heap, self.known.low, self.known.high)
        clock.times()[self.slot] = clock.times()[self.weak_slot] = self.time
        return clock

    def acquire(self, clock: Clock) -> None:
        self.known = self.known.merged(self.heap, clock)
        self._forget_issue()

    @export
    def learn(self, slot: int, time: int) -> None:
        self.known = self.known.covering(self.heap, slot, slot + 1)
        self.known.times()[slot] = max(self.known.at(slot), time)
        self._forget_issue()

    @export
    def barrier(self) -> None:
        """Learn that this pipe's own earlier work has finished."""
        self.learn(self.slot, self.time)
        self.learn(self.weak_slot, self.time)

    def _forget_issue(self) -> None:
        if self.issue is not None:
            self.issue.drop(self.heap)
            self.issue = None

    def issued(self) -> Clock:
        """On the scalar unit, return what an instruction inherits if it is issued now. The agent owns that clock."""
        if self.issue is None or self.issue.at(self.weak_slot) != self.time:
            self._forget_issue()
            self.issue = self.known.copy(self.heap, self.known.low, self.known.high)
            self.issue.times()[self.weak_slot] = self.time
        return self.issue

    @export
    def mark(self) -> int:
        """Return a time in the weak slot that only what this pipe releases or issues from now on carries."""
        self.time += 1
        return self.time

    @export
    def knows(self, slot: int, time: int) -> bool:
        """Tell whether that mark happened before this pipe's present."""
        return slot == self.weak_slot or self.known.at(slot) >= time


def new_agent(heap: Heap, slot: int, weak_slot: int) -> Agent:
    agent, known = heap.new(Agent), cast(Clock, heap.allocate(_HEADER + weak_slot + 1 - slot))
    known.users, known.low, known.high = 1, slot, weak_slot + 1
    agent.heap, agent.slot, agent.weak_slot, agent.known = heap, slot, weak_slot, known
    return agent
