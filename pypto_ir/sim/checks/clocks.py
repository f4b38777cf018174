"""Vector clocks: what each pipe knows to have finished."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto_ir.target import Core, Pipe

Clock = NDArray[np.int64]
"""For each slot, the last time of its pipe that is known. Never changed once it is handed out."""

ORDER_SHIFT = 16
"""An instruction's time is its place in its core's program, shifted to leave room for marks."""


class Stamp(NamedTuple):
    """A point in one pipe's life."""

    slot: int
    time: int


class CoreInfo(NamedTuple):
    title: str
    kind: Core
    block: int


class Timeline:
    """One pipe's own time, and what it has learnt of the others'.

    A scalar unit has a second, weak slot. Its time reaches the weak slot of everything that it issues later, and the
    strong one only through a flag, a mutex or a signal. For every other pipe the two slots are one.
    """

    __slots__ = ("_clock", "_inherited", "_issued", "_issued_at", "core", "known", "pipe", "slot", "time", "weak_slot")

    def __init__(self, core: CoreInfo, pipe: Pipe, slot: int, weak_slot: int, slots: int) -> None:
        self.core, self.pipe, self.slot, self.weak_slot = core, pipe, slot, weak_slot
        self.time = 0
        self._clock: Clock = np.zeros(slots, np.int64)
        self.known = self._clock.data  # indexing a memoryview is several times faster than indexing the array
        self._inherited: Clock | None = None
        self._issued = self._clock
        self._issued_at = -1

    def release(self) -> Clock:
        """What a set, an unlock or a signal publishes: all this pipe's earlier work, and all that it has learnt."""
        clock = self._clock.copy()
        clock[self.slot] = self.time
        if self.weak_slot != self.slot:
            clock[self.weak_slot] = self.time
        return clock

    def acquire(self, clock: Clock) -> None:
        np.maximum(self._clock, clock, out=self._clock)
        self._issued_at = -1

    def barrier(self) -> None:
        """Learn that this pipe's own earlier work has finished."""
        self.known[self.slot] = self.known[self.weak_slot] = self.time
        self._issued_at = -1

    def issued(self) -> Clock:
        """On the scalar unit: what an instruction issued now inherits. The same object for as long as that holds."""
        if self._issued_at != self.time:
            self._issued = self._clock.copy()
            self._issued[self.weak_slot] = self._issued_at = self.time
        return self._issued

    def inherit(self, clock: Clock) -> None:
        """Take in what `issued` gave for the instruction that this pipe is about to start."""
        if clock is not self._inherited:
            self._inherited = clock
            self.acquire(clock)

    def mark(self) -> Stamp:
        """The present, which only what this pipe releases or issues from now on carries."""
        self.time += 1
        return Stamp(self.weak_slot, self.time)

    def knows(self, stamp: Stamp) -> bool:
        """Whether that point happened before this pipe's present."""
        return stamp.slot == self.weak_slot or self.known[stamp.slot] >= stamp.time
