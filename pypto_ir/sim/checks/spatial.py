"""An index that finds the regions near a given one, however many strided windows tile a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Generic, TypeVar

from pypto_ir.sim.memory import Region

_T = TypeVar("_T")
_Cells = dict[tuple[int, int], list[_T]]

_FEW = 24
"""Up to this many regions, looking at them all is faster than keeping grids."""


def _box(region: Region, pitch: int) -> tuple[int, int, int, int]:
    """The first and last row and column around a region, when memory is folded at `pitch` bytes (0: not folded)."""
    start, last = region.start, region.stop - 1
    if not pitch:
        return 0, 0, start, last
    left = start % pitch
    right = left + region.run - 1
    for count, stride in region.steps:
        right += (count - 1) * (stride % pitch)
    if right >= pitch:
        left, right = 0, pitch - 1
    return start // pitch, last // pitch, left, right


class SpatialIndex(Generic[_T]):
    """Folded at its own row pitch, a window is a rectangle. Each goes in a grid whose cells are about its size."""

    def __init__(self) -> None:
        self._few: list[tuple[int, int, Region, _T]] = []
        self._grids: dict[tuple[int, int, int], _Cells[_T]] = {}
        """By pitch, and the logarithms of a cell's height and width."""

    def add(self, region: Region, item: _T) -> None:
        if self._grids:
            self._place(region, item)
            return
        self._few.append((region.start, region.stop, region, item))
        if len(self._few) > _FEW:
            for _, _, held, held_item in self._few:
                self._place(held, held_item)
            self._few.clear()

    def near(self, region: Region) -> Iterable[_T]:
        """Every item whose region overlaps this one, and some that only come close."""
        if not self._grids:
            start, stop = region.start, region.stop
            return {item: None for low, high, _, item in self._few if low < stop and start < high}
        found: dict[_T, None] = {}
        for (pitch, tall, wide), cells in self._grids.items():
            top, bottom, left, right = _box(region, pitch)
            first = top >> tall, left >> wide
            if first == (bottom >> tall, right >> wide) and first not in cells:
                continue  # as for each new window of a regular tiling
            rows, columns = range(top >> tall, (bottom >> tall) + 1), range(left >> wide, (right >> wide) + 1)
            keys: Iterable[tuple[int, int]] = product(rows, columns)
            if len(rows) * len(columns) > len(cells):
                keys = (key for key in cells if key[0] in rows and key[1] in columns)
            for key in keys:
                if key in cells:
                    found.update(dict.fromkeys(cells[key]))
        return found

    def _place(self, region: Region, item: _T) -> None:
        pitch = region.steps[-1][1] if region.steps else 0
        top, bottom, left, right = _box(region, pitch)
        tall, wide = (bottom - top).bit_length(), (right - left).bit_length()
        cells = self._grids.setdefault((pitch, tall, wide), {})
        for key in product(range(top >> tall, (bottom >> tall) + 1), range(left >> wide, (right >> wide) + 1)):
            cell = cells.setdefault(key, [])
            if item not in cell[-1:]:  # an item whose region grows is added again
                cell.append(item)
