"""The way to GM: which lines are in L2, and when L2 and DRAM have served a transfer. Only times depend on it.

The cache is fully associative, write-back, and first in, first out. One byte for each line of GM says in which
generation the line came in and whether it is dirty. When the newest generation is full, the oldest one leaves.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Deque, Heap
from pypto_ir.sim.engine.shapes import Shape
from pypto_ir.sim.llvm.subset import WORD, Bytes, Struct

_GENERATIONS = 32
_DIRTY = 0x80


class Lines(Struct):
    """The marks of one buffer's lines. A line that is not in the cache has 0."""

    marks: Bytes
    count: int


class L2(Struct):
    heap: Heap
    line_bytes: int
    generation_lines: int
    buffers: Deque[Lines]
    generation: int
    room: int
    is_full: bool
    dirty_share: float
    """Of the generation that is being replaced. Its write-backs are spread over the lines that replace it."""
    written_back: float
    """The bytes that left to make room for the last access."""

    @export
    def add_buffer(self, nbytes: int) -> Lines:
        lines = self.heap.new(Lines)
        lines.count = nbytes // self.line_bytes + 1
        lines.marks = cast(Bytes, self.heap.allocate(lines.count // WORD + 1))
        self.buffers.append(lines)
        return lines

    @export
    def access(self, lines: Lines, shape: Shape, start: int, writes: bool) -> int:
        """Bring a region in, and return the bytes that come from DRAM."""
        missing = self._mark(lines.marks, shape, start, _DIRTY if writes else 0)
        self.written_back = missing * self.line_bytes * self.dirty_share
        self.room -= missing
        while self.room <= 0:
            self._start_generation()
        return 0 if writes else missing * self.line_bytes

    def _mark(self, marks: Bytes, shape: Shape, start: int, dirty: int) -> int:
        missing = 0
        if shape.inner is not None and shape.stride > self.line_bytes:
            for copy in range(shape.count):
                missing += self._mark(marks, shape.inner, start + copy * shape.stride, dirty)
            return missing
        for line in range(start // self.line_bytes, (start + shape.span - 1) // self.line_bytes + 1):
            mark = marks[line]
            missing += mark == 0
            marks[line] = (mark if mark else self.generation) | dirty
        return missing

    def _start_generation(self) -> None:
        self.is_full = self.is_full or self.generation == _GENERATIONS
        generation = self.generation = self.generation % _GENERATIONS + 1
        self.room += self.generation_lines
        if self.is_full:
            dirty_lines = 0
            for lines in self.buffers:
                marks = lines.marks
                for line in range(lines.count):
                    mark = marks[line]
                    dirty_lines += mark == generation | _DIRTY
                    marks[line] = 0 if mark & (_DIRTY - 1) == generation else mark
            self.dirty_share = dirty_lines / self.generation_lines


@export
def new_l2(heap: Heap, capacity: int, line_bytes: int) -> L2:
    cache = heap.new(L2)
    cache.heap, cache.line_bytes, cache.buffers, cache.generation = heap, line_bytes, heap.deque(Lines), 1
    cache.room = cache.generation_lines = max(1, capacity // line_bytes // _GENERATIONS)
    return cache


class Level(Struct):
    """L2 or DRAM. Each serves all cores' transfers in the order in which they start."""

    pipe_bandwidth: float
    chip_bandwidth: float
    latency: float
    free: float
    moved: float

    def serve(self, start: float, nbytes: float) -> float:
        """Return when it has moved these bytes, after all that it was asked for before."""
        self.moved += nbytes
        self.free = max(start, self.free) + nbytes / self.chip_bandwidth
        return self.free


class Bus(Struct):
    cache: L2
    l2: Level
    dram: Level
    # The transfer that is being timed.
    start: float
    cycles_per_byte: float
    free: float
    """When its pipe can go on."""
    latency: float
    """How much later its result is there."""

    @export
    def begin(self, start: float, cycles_per_byte: float) -> None:
        """Start a transfer. `cycles_per_byte` is the least that its route takes."""
        self.start, self.free, self.cycles_per_byte, self.latency = start, start, cycles_per_byte, self.l2.latency

    @export
    def carry(self, lines: Lines, shape: Shape, address: int, writes: bool) -> None:
        """Add one access to the transfer."""
        l2, dram, nbytes = self.l2, self.dram, shape.nbytes
        fetched = self.cache.access(lines, shape, address, writes)
        missed = min(fetched, nbytes)
        drawing = missed / dram.pipe_bandwidth + (nbytes - missed) / l2.pipe_bandwidth
        self.free = max(self.free + max(drawing, nbytes * self.cycles_per_byte), l2.serve(self.start, nbytes))
        if fetched or self.cache.written_back > 0:
            self.free = max(self.free, dram.serve(self.start, fetched + self.cache.written_back))
        if fetched:
            self.latency = max(self.latency, dram.latency)
