"""Follows undefined bits through instructions, with no rule for any op.

An instruction that reads some is first run in *trials*, each with another fill in those bits. The bits of its result
that differ between trials are undefined. If it reads several origins, further trials vary one at a time, to tell
which of them each byte of the result depends on. Nothing here allocates, so it can run on any thread.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.heap import Heap
from pypto_ir.sim.engine.shadows import (
    BLAME,
    COMPARE,
    DEFINED,
    FILL,
    KEEP,
    MIXED,
    NEW_TILE,
    OUTSIDE,
    RESTORE,
    SAVE,
    SPARE,
    Shadow,
)
from pypto_ir.sim.engine.shapes import Shape
from pypto_ir.sim.llvm.subset import WORD, Array, Bytes, Struct, address_of, copy_bytes, fill_bytes

NOWHERE, GM, BRANCH, ADDRESS, STRUCT = range(5)
"""Where undefined bytes can matter."""

FIRST_OUTSIDE = 192
"""Origins from here on are loads past a tensor. They come last, so they take the blame for a byte of mixed origins."""
_ORIGINS = MIXED
_MOST_ESCAPES = 128

_FILLS, _FILL_COUNT = 0x80_FB_7B_00_FF, 5
"""From the low byte up. Repeated over an element of any width, they give NaN and -1, zero, a large positive number, a
large negative float, and a large negative integer. The first two are enough to show what a copy does."""
_PLAIN_FILL = 0x3C
"""A moderate number in every dtype, which hides no dependence on another operand."""


class Span(Struct):
    """One access of an instruction to an on-chip memory."""

    base: int
    start: int
    slides: bool
    shape: Shape
    role: int
    writes: bool
    cause: int
    """For a write, why its bytes are undefined whatever the instruction reads, or DEFINED."""


class Footprint(Struct):
    op: int
    count: int
    spans: Array[Span]
    sink: int
    """Where all that it reads goes, if that is off the chip."""
    only_copies: bool


class Follower(Struct):
    """Serves the memories and the scalar units of one block. An origin is a number below MIXED."""

    origins: Array[int]
    """For each origin, its role times 8 plus its cause, or 0 if it is unused or stands for any that found no room."""
    escapes: Array[int]
    """Four words for each time that undefined bytes first mattered: the place, the op, the sink and the origin."""
    escape_count: int
    # The instruction that it is following.
    footprint: Footprint
    shadows: Array[Shadow]
    shift: int
    place: int
    given: int
    """The origin of an undefined scalar operand, and afterwards that of a scalar result."""
    present: Bytes
    """Marks the origins that it reads."""
    varied: int
    """The origin that the trials are filling, or 0 for all."""
    trials: int
    has_diverged: bool
    """Set by the caller if a trial faulted, or accessed other bytes."""
    divergent: int

    def origin(self, role: int, cause: int) -> int:
        first = FIRST_OUTSIDE if cause == OUTSIDE else NEW_TILE + 1
        last, key = _ORIGINS - 1 if cause == OUTSIDE else FIRST_OUTSIDE - 1, 8 * role + cause
        for origin in range(first, last):
            if self.origins[origin] == key or not self.origins[origin]:
                self.origins[origin] = key
                return origin
        return last

    @export
    def escape(self, place: int, op: int, sink: int, origin: int) -> None:
        escapes = self.escapes
        for index in range(self.escape_count):
            if escapes[4 * index + 1] == op and escapes[4 * index + 3] == origin:
                return
        # Warnings never take the room that an error needs.
        if self.escape_count < (_MOST_ESCAPES if origin >= FIRST_OUTSIDE else _MOST_ESCAPES // 2):
            at, self.escape_count = 4 * self.escape_count, self.escape_count + 1
            escapes[at], escapes[at + 1], escapes[at + 2], escapes[at + 3] = place, op, sink, origin

    @export
    def follow(self, footprint: Footprint, shadows: Array[Shadow], shift: int, place: int, given: int) -> bool:
        """Update the shadows for an instruction, or return True if that takes `next_trial`."""
        self.footprint, self.shadows, self.shift, self.place, self.given = footprint, shadows, shift, place, given
        reads_undefined = writes = False
        for index in range(footprint.count):
            span = footprint.spans[index]
            writes = writes or span.writes
            if not span.writes and not shadows[span.base].is_defined(span.shape, self._start(span)):
                if not reads_undefined:
                    fill_bytes(address_of(self.present), 0, _ORIGINS)
                reads_undefined = True
                self._survey(shadows[span.base], span.shape, self._start(span), span.role)
        self.varied = self.trials = self.divergent = 0
        if footprint.sink:
            if given:
                self.escape(place, footprint.op, footprint.sink, given)
            while reads_undefined and self._vary_next():
                self.escape(place, footprint.op, footprint.sink, self.varied)
        elif reads_undefined and writes:
            return True
        elif reads_undefined:
            while self._vary_next():
                self.given = max(self.given, self.varied)
        self._mark_writes()
        return False

    def _start(self, span: Span) -> int:
        return span.start + self.shift if span.slides else span.start

    def _survey(self, shadow: Shadow, shape: Shape, start: int, role: int) -> None:
        """Note the origins in a region. Bytes that nothing has written arise here, at the line that reads them."""
        if (inner := shape.inner) is not None:
            for copy in range(shape.count):
                self._survey(shadow, inner, start + copy * shape.stride, role)
            return
        stop, origins = start + shape.span, shadow.origins
        shadow.expand(start, stop)
        copy_bytes(address_of(shadow.inputs) + start, address_of(shadow.bits) + start, shape.span)
        while start < stop:
            origin, end = origins[start], _end_of_equals(origins, start, stop)
            name = self.origin(role, origin) if DEFINED < origin <= NEW_TILE else origin
            fill_bytes(address_of(shadow.names) + start, name, end - start)
            self.present[name], start = 1, end

    def _vary_next(self) -> bool:
        for origin in range(self.varied + 1, _ORIGINS):
            if self.present[origin]:
                self.varied = origin
                return True
        return False

    def _mark_writes(self) -> None:
        for index in range(self.footprint.count):
            span = self.footprint.spans[index]
            if span.writes:
                origin = self.origin(span.role, span.cause) if span.cause else self.given
                self.shadows[span.base].set(span.shape, self._start(span), origin)

    def _apply(self, writes: bool, action: int, a: int, b: int) -> int:
        found = 0
        for index in range(self.footprint.count):
            span = self.footprint.spans[index]
            if span.writes == writes:
                found |= self.shadows[span.base].apply(action, span.shape, self._start(span), a, b)
        return found

    @export
    def next_trial(self) -> bool:
        """Take in the result of the last trial, and fill memory for another. After the last, memory is as it was."""
        if self.trials:
            self._apply(True, COMPARE if self.trials > 1 else KEEP, 0, 0)
            self._apply(True, RESTORE, 0, 0)
        else:
            self._begin_trials()
        is_thorough = (not self.varied or self.varied >= FIRST_OUTSIDE) and not self.footprint.only_copies
        if self.trials == (_FILL_COUNT if is_thorough else 2):
            if not self._conclude():
                self._end_trials()
                return False
            self.trials = 0
        if self.varied:
            self._apply(False, FILL, _PLAIN_FILL, 0)
        self._apply(False, FILL, _FILLS >> 8 * self.trials & 0xFF, self.varied)
        self.trials += 1
        return True

    def _begin_trials(self) -> None:
        for index in range(self.footprint.count):
            span = self.footprint.spans[index]
            shadow, start = self.shadows[span.base], self._start(span)
            shadow.apply(SAVE, span.shape, start, 0, 0)
            if not span.writes and shadow.is_defined(span.shape, start):
                shadow.apply(SPARE, span.shape, start, 0, 0)
        self.has_diverged = False
        self._mark_writes()

    def _conclude(self) -> bool:
        """Blame what has changed on the varied origin, or at first on the lowest. Tell whether to vary another."""
        is_first = not self.varied
        if is_first:
            self._vary_next()
        has_changed = self._apply(True, BLAME, max(self.varied, self.given), 0) != 0 or self.has_diverged
        if self.has_diverged:
            self.divergent, self.has_diverged = self.varied, False
        return (has_changed or not is_first) and self._vary_next()

    def _end_trials(self) -> None:
        self._apply(False, RESTORE, 0, 0)
        for index in range(self.footprint.count):
            span = self.footprint.spans[index]
            self.shadows[span.base].simplify(self._start(span), self._start(span) + span.shape.span)
        if self.divergent:
            self.escape(self.place, self.footprint.op, ADDRESS, self.divergent)


def _end_of_equals(plane: Bytes, start: int, stop: int) -> int:
    """Return the first place with another byte than `start` has, or `stop`."""
    byte, words = plane[start], cast(Array[int], plane)
    while start < stop and plane[start] == byte:
        start += 1
        while not start % WORD and start + WORD <= stop and words[start // WORD] == byte * 0x0101_0101_0101_0101:
            start += WORD
    return start


def new_follower(heap: Heap) -> Follower:
    follower = heap.new(Follower)
    follower.origins, follower.escapes = heap.array(int, _ORIGINS), heap.array(int, 4 * _MOST_ESCAPES)
    follower.present = cast(Bytes, heap.allocate(_ORIGINS // WORD + 1))
    return follower
