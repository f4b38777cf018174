"""A pipe's vector clock, as Python sees it."""

from __future__ import annotations

from typing import NamedTuple

from pypto_ir.sim.engine import clocks
from pypto_ir.target import Core, Pipe

Clock = dict[int, int]
"""For each slot, the last time of its pipe that is known."""


class Stamp(NamedTuple):
    """A moment in the work of one pipe."""

    slot: int
    time: int


class CoreInfo(NamedTuple):
    title: str
    kind: Core
    block: int
    rank: int = 0


class PipeClock:
    def __init__(self, core: CoreInfo, pipe: Pipe, native: clocks.Agent) -> None:
        self.core, self.pipe, self.native = core, pipe, native
        self.slot, self.weak_slot = native.slot, native.weak_slot

    def known(self, slot: int) -> int:
        return self.native.known.at(slot)

    def issued(self) -> Clock:
        """On the scalar unit, return what an instruction inherits if it is issued now."""
        known = self.native.known
        times = {slot: time for slot in range(known.low, known.high) if (time := known.at(slot))}
        return times | {self.weak_slot: self.native.time}

    def release(self) -> Clock:
        """Return what a set publishes: all this pipe's earlier work, and all that it has learnt."""
        return self.issued() | {self.slot: self.native.time}

    def acquire(self, clock: Clock) -> None:
        for slot, time in clock.items():
            self.native.learn(slot, time)

    def barrier(self) -> None:
        self.native.barrier()

    def mark(self) -> Stamp:
        """Return the present, which only what this pipe releases or issues from now on carries."""
        return Stamp(self.weak_slot, self.native.mark())

    def knows(self, stamp: Stamp) -> bool:
        """Tell whether that moment happened before this pipe's present."""
        return self.native.knows(*stamp)
