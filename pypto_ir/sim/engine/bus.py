"""The way to GM: which lines are in L2, and when L2 and DRAM have served a transfer. Only times depend on it.

The cache is fully associative, write-back, and first in, first out. A mark for each line of GM says in which
generation the line came in and whether it is dirty. When the newest generation is full, the oldest one leaves.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Deque, Heap
from pypto_ir.sim.engine.shapes import Shape
from pypto_ir.sim.llvm.subset import WORD, Array, Bytes, Struct, bit_length

_GENERATIONS = 32
_DIRTY = 1
_MARKED_GENERATIONS = 128
"""So many fit a mark of one byte. Wider marks would not stay in the host's caches."""


class Lines(Struct):
    count: int
    marks: Bytes
    """For each line of one buffer, twice its generation, plus 1 if it is dirty."""


class L2(Struct):
    heap: Heap
    buffers: Deque[Lines]
    line_bits: int
    generation_lines: int
    generation: int
    """The newest. It starts so high that a mark of 0 has left."""
    room: int
    dirty_lines: Array[int]
    """By generation, modulo their number."""
    dirty_share: float
    """Of the generation that is being replaced. Its write-backs are spread over the lines that replace it."""
    written_back: float
    """The bytes that left to make room for the last access."""

    @export
    def add_buffer(self, nbytes: int) -> Lines:
        lines = self.heap.new(Lines)
        lines.count = (nbytes >> self.line_bits) + 1
        lines.marks = cast(Bytes, self.heap.allocate(lines.count // WORD + 1))
        self.buffers.append(lines)
        return lines

    @export
    def access(self, lines: Lines, shape: Shape, start: int, writes: bool) -> int:
        """Bring a region in, and return the bytes that come from DRAM."""
        missing = self._mark(lines.marks, shape, start, writes)
        self.written_back = (missing << self.line_bits) * self.dirty_share
        self.room -= missing
        while self.room <= 0:
            self.generation += 1
            if self.generation == _MARKED_GENERATIONS:
                self._renumber()
            self.room += self.generation_lines
            self.dirty_share = self.dirty_lines[self.generation % _GENERATIONS] / self.generation_lines
            self.dirty_lines[self.generation % _GENERATIONS] = 0
        return 0 if writes else missing << self.line_bits

    def _renumber(self) -> None:
        """Take the generations back to where they started."""
        back, self.generation = 2 * (self.generation - _GENERATIONS), _GENERATIONS
        for lines in self.buffers:
            for line in range(lines.count):
                if lines.marks[line]:  # so that pages which no access has reached stay unmapped
                    lines.marks[line] = max(lines.marks[line] - back, 0)

    def _mark(self, marks: Bytes, shape: Shape, start: int, writes: bool) -> int:
        """Return how many lines were missing."""
        missing, inner = 0, shape.inner
        if inner is None or shape.stride <= 1 << self.line_bits:
            return self._mark_run(marks, start, shape.span, writes)
        for copy in range(shape.count):
            if inner.inner is None:
                missing += self._mark_run(marks, start + copy * shape.stride, inner.span, writes)
            else:
                missing += self._mark(marks, inner, start + copy * shape.stride, writes)
        return missing

    def _mark_run(self, marks: Bytes, start: int, nbytes: int, writes: bool) -> int:
        missing = 0
        for line in range(start >> self.line_bits, ((start + nbytes - 1) >> self.line_bits) + 1):
            mark = marks[line]
            if mark >> 1 <= self.generation - _GENERATIONS:
                missing, mark = missing + 1, self.generation << 1
            if writes and not mark & _DIRTY:
                self.dirty_lines[(mark >> 1) & (_GENERATIONS - 1)] += 1
            marks[line] = mark | writes
        return missing


@export
def new_l2(heap: Heap, capacity: int, line_bytes: int) -> L2:
    """`line_bytes` is a power of two."""
    cache = heap.new(L2)
    cache.heap, cache.line_bits, cache.generation = heap, bit_length(line_bytes) - 1, _GENERATIONS
    cache.room = cache.generation_lines = max(1, capacity // line_bytes // _GENERATIONS)
    cache.dirty_lines, cache.buffers = heap.array(int, _GENERATIONS), heap.deque(Lines)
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
