"""Data that is due to move, but that nothing has looked at yet.

The cores take turns in modelled time, which would push each one's tiles out of the host's caches before its next turn.
A move that is known to conflict with no other core's can wait, and be made together with the rest of its core's.
"""

from __future__ import annotations

from operator import itemgetter

from pypto_ir.sim.numerics import Array
from pypto_ir.sim.semantics import Move

MOVES_PER_CORE = 64


class Backlog:
    __slots__ = ("_moves", "limit")

    def __init__(self) -> None:
        self.limit = 0
        """How many moves may wait."""
        self._moves: list[tuple[int, Move, Array | None, int]] = []

    def add(self, core: int, move: Move, windows: Array | None, position: int) -> None:
        """`move` takes `windows[position]`, or nothing."""
        if self.limit:
            self._moves.append((core, move, windows, position))
            if len(self._moves) > self.limit:
                self.settle()
        elif windows is None:
            move()
        else:
            move(windows[position])

    def settle(self) -> None:
        """Call this before anything else looks at memory or changes it."""
        if moves := self._moves:
            self._moves = []
            moves.sort(key=itemgetter(0))
            for _, move, windows, position in moves:
                if windows is None:
                    move()
                else:
                    move(windows[position])
