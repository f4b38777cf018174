"""Shadow memory: which bits of an on-chip memory are undefined, and where they came from.

One byte sums up each chunk. The shadows of its single bytes mean something only while it is mixed, so the usual access
looks at a few bytes of the summary and no more.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Heap
from pypto_ir.sim.engine.shapes import Shape
from pypto_ir.sim.llvm.subset import WORD, Array, Bytes, Struct, address_of, copy_bytes, fill_bytes

DEFINED, FRESH, NEW_TILE, SCRATCH_USE, OUTSIDE = range(5)
"""Why a byte is undefined. FRESH and NEW_TILE also serve as the origin of bytes that no line has read yet."""
MIXED = 255

CHUNK_BITS = 8
CHUNK = 1 << CHUNK_BITS
PLANES = 7
"""How many arrays of the memory's size a shadow needs. Only the parts that undefined bytes reach are ever touched."""

TEST, MARK, SPARE, SAVE, RESTORE, FILL, KEEP, COMPARE, BLAME = range(9)
"""What `Shadow.apply` can do. SPARE keeps FILL away from a region, and KEEP takes the first trial's result."""


class Shadow(Struct):
    data: Bytes
    summary: Bytes
    """For each chunk, the origin of all its bits, or DEFINED or MIXED."""
    bits: Bytes
    origins: Bytes
    # The rest serves the trials of one instruction.
    saved: Bytes
    inputs: Bytes
    names: Bytes
    """With `inputs`, a copy of `bits` and `origins` for what it reads."""
    first: Bytes
    changes: Bytes
    """The result of the first trial, and the bits in which a later one differed."""

    def is_defined(self, shape: Shape, start: int) -> bool:
        return not self._summed(start, start + shape.span) or not self.apply(TEST, shape, start, 0, 0)

    def set(self, shape: Shape, start: int, origin: int) -> None:
        """Give a whole region one origin, or make it DEFINED."""
        if origin or self._summed(start, start + shape.span):
            self.apply(MARK, shape, start, origin, 0)
            self.simplify(start, start + shape.span)

    def _summed(self, start: int, stop: int) -> int:
        return _union(self.summary, start >> CHUNK_BITS, (stop + CHUNK - 1) >> CHUNK_BITS)

    def simplify(self, start: int, stop: int) -> None:
        for chunk in range(start >> CHUNK_BITS, (stop + CHUNK - 1) >> CHUNK_BITS):
            if self.summary[chunk] == MIXED and not _union(self.bits, chunk * CHUNK, (chunk + 1) * CHUNK):
                self.summary[chunk] = DEFINED

    def apply(self, action: int, shape: Shape, start: int, a: int, b: int) -> int:
        """Do something to each run of a region, and return the union of the results."""
        if (inner := shape.inner) is not None:
            found = 0
            for copy in range(shape.count):
                found |= self.apply(action, inner, start + copy * shape.stride, a, b)
            return found
        stop = start + shape.span
        if action == TEST:
            return self._test(start, stop)
        if action == BLAME:
            return self._blame(start, stop, a)
        if action == MARK:
            self.mark(start, stop, a)
        elif action == SPARE:
            fill_bytes(address_of(self.inputs) + start, 0, stop - start)
        elif action == SAVE:
            _copy(self.saved, self.data, start, stop)
        elif action == RESTORE:
            _copy(self.data, self.saved, start, stop)
        elif action == FILL:
            self._fill(start, stop, a, b)
        elif action == KEEP:
            _copy(self.first, self.data, start, stop)
            fill_bytes(address_of(self.changes) + start, 0, stop - start)
        else:
            self._compare(start, stop)
        return 0

    def _test(self, start: int, stop: int) -> int:
        while start < stop:
            end, state = min(stop, (start | (CHUNK - 1)) + 1), self.summary[start >> CHUNK_BITS]
            if state and (state != MIXED or _union(self.bits, start, end)):
                return 1
            start = end
        return 0

    def mark(self, start: int, stop: int, origin: int) -> None:
        while start < stop:
            end, chunk = min(stop, (start | (CHUNK - 1)) + 1), start >> CHUNK_BITS
            if end - start == CHUNK:
                self.summary[chunk] = origin
            elif self.summary[chunk] != origin:
                self.expand(start, end)
                self._mark_bytes(start, end - start, origin)
            start = end

    def _mark_bytes(self, start: int, count: int, origin: int) -> None:
        fill_bytes(address_of(self.bits) + start, 0xFF if origin else 0, count)
        fill_bytes(address_of(self.origins) + start, origin, count)

    def expand(self, start: int, stop: int) -> None:
        """Make the shadows of these single bytes valid."""
        for chunk in range(start >> CHUNK_BITS, (stop + CHUNK - 1) >> CHUNK_BITS):
            if self.summary[chunk] != MIXED:
                self._mark_bytes(chunk * CHUNK, CHUNK, self.summary[chunk])
                self.summary[chunk] = MIXED

    def _fill(self, start: int, stop: int, byte: int, name: int) -> None:
        """Put `byte` in the undefined bits that have this name, or with 0 in all of them."""
        data, inputs, names, care = self.data, self.inputs, self.names, 0xFF if name else 0
        for at in range(start, stop):
            given = inputs[at]
            chosen = given if names[at] & care == name else 0
            data[at] = data[at] & ~chosen | byte & chosen

    def _compare(self, start: int, stop: int) -> None:
        data, first, changes = self.data, self.first, self.changes
        for at in range(start, stop):
            changes[at] |= data[at] ^ first[at]

    def _blame(self, start: int, stop: int, origin: int) -> int:
        """Make the bits that changed undefined, and tell whether there were any."""
        bits, origins, changes = self.bits, self.origins, self.changes
        if not _union(changes, start, stop):
            return 0
        self.expand(start, stop)
        for at in range(start, stop):
            changed, earlier = changes[at], origins[at]
            bits[at] |= changed
            origins[at] = origin if changed else earlier
        return 1


def _union(plane: Bytes, start: int, stop: int) -> int:
    found, words, count = 0, cast(Array[int], address_of(plane) + start), (stop - start) // WORD
    for index in range(count):
        found |= words[index]
    for at in range(start + WORD * count, stop):
        found |= plane[at]
    return found


def _copy(to: Bytes, source: Bytes, start: int, stop: int) -> None:
    copy_bytes(address_of(to) + start, address_of(source) + start, stop - start)


@export
def new_shadow(heap: Heap, data: int, planes: int, pitch: int) -> Shadow:
    """Return the shadow of fresh memory. `planes` is the address of PLANES arrays of `pitch` bytes, in whole chunks."""
    shadow, chunks = heap.new(Shadow), pitch >> CHUNK_BITS
    shadow.data, shadow.summary = cast(Bytes, data), cast(Bytes, heap.allocate(chunks // WORD + 1))
    fill_bytes(address_of(shadow.summary), FRESH, chunks)
    shadow.bits, shadow.origins = cast(Bytes, planes), cast(Bytes, planes + pitch)
    shadow.saved, shadow.inputs = cast(Bytes, planes + 2 * pitch), cast(Bytes, planes + 3 * pitch)
    shadow.names, shadow.first = cast(Bytes, planes + 4 * pitch), cast(Bytes, planes + 5 * pitch)
    shadow.changes = cast(Bytes, planes + 6 * pitch)
    return shadow
