"""Closed ranges of integers."""

from __future__ import annotations

from math import inf
from typing import NamedTuple


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. Each end is an `int` or infinite."""

    low: float = -inf
    high: float = inf

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Interval(min(corners), max(corners))

    def hull(self, *others: Interval) -> Interval:
        lows, highs = zip(self, *others, strict=True)
        return Interval(min(lows), max(highs))

    def passes(self, limit: int) -> bool:
        """Return whether a finite end lies `limit` or more from zero."""
        return limit <= abs(self.low) < inf or limit <= abs(self.high) < inf


ANY = Interval()


def exactly(value: int) -> Interval:
    return Interval(value, value)
