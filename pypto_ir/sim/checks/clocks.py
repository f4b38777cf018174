"""Vector clocks: what each pipe knows to have finished."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto_ir.target import Core, Pipe

Clock = dict[int, int] | NDArray[np.int64]
"""For each slot, the last time of its pipe that is known. Never changed once it is handed out.

Most pipes hear only of their own block. Their clocks are dicts, which cost the same however many cores run.
"""

_MOST_SPARSE = 24
"""A pipe that knows of more slots than this changes to an array for good."""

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
    rank: int = 0


class PipeClock:
    """One pipe's own time, and what it has learnt of the others'.

    A scalar unit has a second, weak slot. Its time reaches the weak slot of everything that it issues later, and the
    strong one only through a flag, a mutex or a signal. For every other pipe the two slots are one.
    """

    __slots__ = (
        *("_dense", "_inherited", "_issued", "_issued_at", "_slots"),
        *("core", "known", "pipe", "slot", "time", "weak_slot"),
    )

    def __init__(self, core: CoreInfo, pipe: Pipe, slot: int, weak_slot: int, slots: int) -> None:
        self.core, self.pipe, self.slot, self.weak_slot, self._slots = core, pipe, slot, weak_slot, slots
        self.time = 0
        self.known: Any = defaultdict(int)
        """Times by slot. Later a memoryview of `_dense`, which is several times faster to index than the array."""
        self._dense: NDArray[np.int64] | None = None
        self._inherited: Clock | None = None
        self._issued: Clock = {}
        self._issued_at = -1

    def release(self) -> Clock:
        """What a set, an unlock or a signal publishes: all this pipe's earlier work, and all that it has learnt."""
        clock: Clock = {**self.known} if self._dense is None else self._dense.copy()
        clock[self.slot] = clock[self.weak_slot] = self.time
        return clock

    def acquire(self, clock: Clock) -> None:
        self._issued_at = -1
        if isinstance(clock, dict):
            known = self.known
            for slot, time in clock.items():
                if time > known[slot]:
                    known[slot] = time
            if self._dense is None and len(known) > _MOST_SPARSE:
                self._make_dense()
        else:
            dense = self._make_dense() if self._dense is None else self._dense
            np.maximum(dense, clock, out=dense)

    def _make_dense(self) -> NDArray[np.int64]:
        dense = self._dense = np.zeros(self._slots, np.int64)
        dense[list(self.known)] = list(self.known.values())
        self.known = dense.data
        return dense

    def barrier(self) -> None:
        """Learn that this pipe's own earlier work has finished."""
        self.known[self.slot] = self.known[self.weak_slot] = self.time
        self._issued_at = -1

    def issued(self) -> Clock:
        """On the scalar unit: what an instruction issued now inherits. The same object for as long as that holds."""
        if self._issued_at != self.time:
            self._issued = {**self.known} if self._dense is None else self._dense.copy()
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
        return stamp.slot == self.weak_slot or bool(self.known[stamp.slot] >= stamp.time)
