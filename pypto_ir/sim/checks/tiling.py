"""Shows cheaply that windows are disjoint, when they follow a grid as the stores of most kernels do."""

from __future__ import annotations

from pypto_ir.sim.memory import Region

_UNFOLDED = 1 << 62


class Tiling:
    """A grid over memory folded at the pitch of a first window, which is one of its cells."""

    __slots__ = ("_height", "_origin", "_pitch", "_width", "claimed")

    def __init__(self, first: Region) -> None:
        self._height, self._pitch = first.steps[-1] if first.steps else (1, _UNFOLDED)
        self._width = first.run
        row, column = divmod(first.start, self._pitch)
        self._origin = row % self._height * self._pitch + column % self._width
        self.claimed: dict[int, None] = {}
        """The regions' starts, in the order in which they came."""

    def claim(self, start: int, run: int, steps: tuple[tuple[int, int], ...]) -> bool:
        """Whether such a region lies in one cell, at its corner, and is the first to do so."""
        pitch = self._pitch
        row, column = divmod(start - self._origin, pitch)
        if row % self._height or column % self._width or run > self._width or column + run > pitch:
            return False
        if start in self.claimed or (steps and (len(steps) > 1 or steps[0][0] > self._height or steps[0][1] != pitch)):
            return False
        self.claimed[start] = None
        return True
