"""Sets of outstanding accesses as the bits of an integer, and how an edge renames those bits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Block(NamedTuple):
    """The bits of one access: a run for each offset in its ring, and in each run a bit for each age.

    The last age stands for the present trips. The others are for a patch that moves: one for each loop around it,
    outermost first, for when that loop has since started another trip.
    """

    first: int
    size: int
    ages: int

    @property
    def bits(self) -> int:
        return (1 << self.size * self.ages) - 1 << self.first

    def slot(self, offset: int) -> int:
        """Return the bits of all ages at one offset."""
        return (1 << self.ages) - 1 << self.first + offset % self.size * self.ages

    def at(self, offset: int | None, age: int) -> int:
        """Return the bit of an offset, or with None those of all offsets."""
        offsets = range(self.size) if offset is None else [offset % self.size]
        return sum(1 << self.first + each * self.ages + age for each in offsets)


class Turn(NamedTuple):
    """A change of frame, for blocks of one shape."""

    size: int
    ages: int
    amount: int | None
    """None if the frame is lost."""


class Renaming(NamedTuple):
    """What becomes of the outstanding bits on an edge."""

    turns: dict[Turn, int]
    """For each turn, the bits at offset 0 of the blocks that make it."""
    younger: int = 0
    older: int = 0
    """When a loop starts its next trip, the bits that give way and those that they pass to."""
    impossible: int = 0
    """The bits of slots that a branch's condition shows their access is never at."""

    def applied(self, spread: Callable[[int], int] = int) -> Callable[[int], int]:
        """Return the renaming as a function. `spread` repeats a mask for each set that the argument holds."""
        younger, older, impossible = spread(self.younger), spread(self.older), spread(self.impossible)
        turns = [(turn, spread(mask)) for turn, mask in self.turns.items()]

        def rename(pending: int) -> int:
            moving = pending & younger
            pending ^= moving
            while moving:
                moving >>= 1
                pending |= moving & older
                moving &= younger
            for (size, ages, amount), mask in turns:
                runs = [pending >> offset * ages & mask for offset in range(size)]
                anywhere = 0
                for offset, run in enumerate(runs):
                    pending ^= run << offset * ages
                    anywhere |= run
                for offset in range(size):
                    pending |= (anywhere if amount is None else runs[(offset + amount) % size]) << offset * ages
            return pending ^ pending & impossible

        return rename
