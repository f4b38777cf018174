"""Clears on-chip accesses in a few steps, for as long as a core keeps to itself and nothing is in doubt.

The cores of a launch touch the same few regions from the same lines, so they share the knowledge of which of these
conflict. A core keeps only the time of its last access to each. At the first doubt, these become full histories.
"""

from __future__ import annotations

from collections import defaultdict

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.accesses import READ, WRITE
from pypto_ir.sim.checks.geometry import overlap
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Space

_MOST_SPOTS = 256
"""In one memory. Each is compared with all the others."""


class Spot:
    """One op's reads or writes of one region, on whichever core."""

    __slots__ = ("after", "label", "mode", "op", "pipe", "region", "rivals", "sources", "space", "stop")

    def __init__(
        self, op: Instruction, pipe: int, space: Space, region: Region, label: str, mode: int, after: tuple[bool, ...]
    ) -> None:
        self.op, self.space, self.region, self.label, self.mode = op, space, region, label, mode
        self.pipe = pipe
        """Its slot, counted from its core's first."""
        self.after = after
        """Whether it keeps its order after its own pipe's earlier reads, and after its writes."""
        self.stop = region.stop
        self.rivals: list[Spot] = []
        """Those whose last access the pipe's clock must cover."""
        self.sources: list[Spot] = []
        """For a read, the writes that overlap it."""

    def meet(self, other: Spot) -> None:
        if other.pipe != self.pipe or not self.after[other.mode]:
            self.rivals.append(other)
        if self.mode == READ:
            self.sources.append(other)


class Spots(dict[tuple[object, ...], Spot]):
    """Those of one kind of core."""

    def __init__(self) -> None:
        self._by_space: defaultdict[Space, list[Spot]] = defaultdict(list)

    def add(self, key: tuple[object, ...], spot: Spot) -> Spot | None:
        """None if its memory has too many."""
        others, start = self._by_space[spot.space], spot.region.start
        if len(others) == _MOST_SPOTS:
            return None
        for other in others:
            near = other.region.start < spot.stop and start < other.stop
            if near and WRITE in (spot.mode, other.mode) and overlap(other.region, spot.region):
                spot.meet(other)
                other.meet(spot)
        if spot.mode == WRITE:
            spot.meet(spot)
        others.append(spot)
        self[key] = spot
        return spot


class Screen:
    """Stands in for the histories of one core's memories."""

    __slots__ = ("buffers", "first_slot", "spots", "times")

    def __init__(self, spots: Spots, first_slot: int) -> None:
        self.spots, self.first_slot = spots, first_slot
        self.buffers: dict[Space, Buffer] = {}
        self.times: dict[Spot, int] | None = {}
        """None once it has been lifted."""

    def cover(self, buffer: Buffer) -> bool:
        """Take on a buffer that nothing has accessed, if it can."""
        return self.times is not None and self.buffers.setdefault(buffer.space, buffer) is buffer
