"""Which lines of GM are in L2. It holds no data: only times depend on it.

The cache is fully associative, write-back, and first in, first out. One byte for each line of GM says in which
generation the line came in and whether it is dirty. When the newest generation is full, the oldest one leaves.
"""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.memory import Buffer, Region

_GENERATIONS = 32
_ABSENT, _DIRTY = 0, 0x80
_MOST_COLUMNS = 4
_MOST_SHAPES, _MOST_STARTS = 512, 16

_Lines = tuple[tuple[int, int, int], ...] | NDArray[np.intp]
"""A few slices, which are much the quicker to use, or else the number of each line."""


@lru_cache(maxsize=512)
def _lines(line_bytes: int, start: int, run: int, steps: tuple[tuple[int, int], ...]) -> _Lines:
    """The lines that a region touches, each once."""
    if all(stride <= line_bytes for _, stride in steps):
        return ((0, (Region(start, run, steps).stop - 1) // line_bytes + 1, 1),)
    across = (start + run - 1) // line_bytes + 1
    (count, stride), *others = steps
    if not others and stride % line_bytes == 0 and across <= min(stride // line_bytes, _MOST_COLUMNS):
        pitch = stride // line_bytes
        return tuple((column, column + count * pitch, pitch) for column in range(across))
    offsets = np.append(np.arange(start, start + run, line_bytes), start + run - 1)
    for count, stride in steps:
        offsets = np.add.outer(np.arange(count) * stride, offsets)
    return np.unique(offsets // line_bytes)


@cache
def _marks_after(generation: int) -> tuple[bytes, ...]:
    """Tables from a line's mark to its mark after a read, and after a write."""
    return tuple(bytes((mark or generation) | dirty for mark in range(256)) for dirty in (0, _DIRTY))


class Traffic(dict[int, _Lines]):
    """Accesses of one shape to one buffer. It gives the lines that one touches, by its start within its first line."""

    __slots__ = ("_line_bytes", "_shape", "marks", "nbytes", "writes")

    def __init__(self, marks: bytearray, line_bytes: int, region: Region, writes: bool) -> None:
        self.marks, self.nbytes, self.writes = marks, region.nbytes, writes
        self._line_bytes, self._shape = line_bytes, region

    def __missing__(self, start: int) -> _Lines:
        if len(self) == _MOST_STARTS:
            self.clear()
        lines = self[start] = _lines(self._line_bytes, start, self._shape.run, self._shape.steps)
        return lines


class L2:
    def __init__(self, capacity: int, line_bytes: int) -> None:
        self._line_bytes = line_bytes
        self._generation_lines = max(1, capacity // line_bytes // _GENERATIONS)
        self._marks: dict[Buffer, bytearray] = {}
        self._generation, self._room = 1, self._generation_lines
        self._after = _marks_after(self._generation)
        self._traffic: dict[tuple[object, ...], Traffic] = {}
        self._is_full = False
        self._dirty_share = 0.0
        """Of the generation that is being replaced. Its write-backs are spread over the lines that replace it."""

    def traffic(self, buffer: Buffer, region: Region, writes: bool) -> Traffic:
        key = buffer, region.run, region.steps, writes
        if (traffic := self._traffic.get(key)) is None:
            if len(self._traffic) == _MOST_SHAPES:
                self._traffic.clear()
            if buffer not in self._marks:
                self._marks[buffer] = bytearray(buffer.data.size // self._line_bytes + 1)
            traffic = self._traffic[key] = Traffic(self._marks[buffer], self._line_bytes, region, writes)
        return traffic

    def access(self, traffic: Traffic, start: int) -> tuple[int, float]:
        """Bring a region in. Returns the bytes fetched from DRAM, and the bytes written back to make room."""
        line_bytes, marks, writes = self._line_bytes, traffic.marks, traffic.writes
        first, lines = start // line_bytes, traffic[start % line_bytes]
        after, missing = self._after[writes], 0
        if isinstance(lines, tuple):
            for low, high, step in lines:
                before = marks[(part := slice(first + low, first + high, step))]
                marks[part] = before.translate(after)
                missing += before.count(_ABSENT)
        else:
            array = np.frombuffer(marks, np.uint8, offset=first)
            gathered = array[lines].tobytes()
            array[lines] = np.frombuffer(gathered.translate(after), np.uint8)
            missing = gathered.count(_ABSENT)
        written_back = missing * line_bytes * self._dirty_share
        self._room -= missing
        while self._room <= 0:
            self._start_generation()
        return 0 if writes else missing * line_bytes, written_back

    def _start_generation(self) -> None:
        self._is_full |= self._generation == _GENERATIONS
        self._generation = self._generation % _GENERATIONS + 1
        self._room += self._generation_lines
        self._after = _marks_after(self._generation)
        if self._is_full:
            dirty_lines = 0
            for held in self._marks.values():
                marks = np.frombuffer(held, np.uint8)
                dirty_lines += int(np.count_nonzero(marks == self._generation | _DIRTY))
                marks *= marks & (_DIRTY - 1) != self._generation
            self._dirty_share = dirty_lines / self._generation_lines
