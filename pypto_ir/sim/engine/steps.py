"""Data steps, and the lists in which they wait until something needs their bytes.

Each block has its own list, in the order of modelled time. The lists can be worked off in any order, or at once on
several threads, because they are all emptied before an access depends on one of another block.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export_without_gil
from pypto_ir.sim.engine.heap import Deque
from pypto_ir.sim.engine.shadows import NEW_TILE, Shadow
from pypto_ir.sim.engine.undefined import Follower, Footprint
from pypto_ir.sim.llvm.subset import (
    WORD,
    Array,
    Bytes,
    Struct,
    address_of,
    call,
    copy_bytes,
    fill_bytes,
    inline,
    prefetch,
)

LOOP, COPY, FUNCTION, NOTICE, GUARD = range(5)
"""The kinds of step. A LOOP has the signature of a NumPy inner loop, and a FUNCTION takes its operands' addresses.

A NOTICE marks a finding if a byte is set. A GUARD leaves the instruction to Python unless a byte is as expected.
"""
ABSOLUTE, SCRATCH = range(2)
"""The bases that are no on-chip memory."""

MOST_OPERANDS = 4
MOST_BASES = 32
"""A core's `bases` are this many addresses of memories, and then those of their shadows."""

_FRACTAL_ROW = 32
_HOST_LINE, _ROWS_AHEAD, _LONGEST_SHORT_ROW = 64, 4, 2048


class Operand(Struct):
    base: int
    offset: int
    slides: bool
    """Whether it moves with the instruction's window."""
    outer_stride: int
    middle_stride: int


class Step(Struct):
    """Runs a one-dimensional loop inside two more."""

    next: Step | None
    kind: int
    function: int
    data: int
    """A loop's last argument, the size of a copy's items, the array for a notice's marks, or a guard's byte."""
    operands: Array[Operand]
    operand_count: int
    outer: int
    middle: int
    sizes: Array[int]
    strides: Array[int]


class Task(Struct):
    """The data of one plan."""

    steps: Step | None
    footprint: Footprint


def shadows_of(bases: Array[int]) -> Array[Shadow]:
    return cast(Array[Shadow], address_of(bases) + WORD * MOST_BASES)


class Worker(Struct):
    """What one host thread needs to run steps."""

    scratch: int
    addresses: Array[int]
    """Twice MOST_OPERANDS words."""


class Worklist(Struct):
    """The data that one block has yet to move."""

    block: int
    words: Deque[int]
    """Four for each item: the task, the core's bases, the window's shift, and the instruction's place in the launch
    above a byte for the origin of its scalars. To begin a tile's life instead: 0, the shadow, the start, and the stop
    above the fill byte."""
    follower: Follower
    is_busy: bool
    has_noticed: bool
    # The item whose guard has failed.
    exit_steps: int
    exit_bases: int
    exit_place: int

    def add(self, first: int, second: int, third: int, fourth: int) -> None:
        self.words.append(first)
        self.words.append(second)
        self.words.append(third)
        self.words.append(fourth)

    @export_without_gil
    def run(self, worker: Worker) -> bool:
        """Work off the items, and tell whether that is complete. It is not if a guard fails."""
        words = self.words
        while len(words):
            first, second, third, fourth = words.popleft(), words.popleft(), words.popleft(), words.popleft()
            if not first:
                shadow = cast(Shadow, second)
                fill_bytes(address_of(shadow.data) + third, fourth & 0xFF, (fourth >> 8) - third)
                shadow.mark(third, fourth >> 8, NEW_TILE)
            elif not self._run_task(cast(Task, first), worker, cast(Array[int], second), third, fourth):
                return False
        return True

    def _run_task(self, task: Task, worker: Worker, bases: Array[int], shift: int, last: int) -> bool:
        place, heeded = last >> 8, -1
        if self.follower.follow(task.footprint, shadows_of(bases), shift, place, last & 0xFF):
            while self.follower.next_trial():
                # An alarm that some fill avoids is about undefined bytes, and computing on those is no fault.
                heeded &= self._try(task.steps, worker, bases, shift)
        step, tests = task.steps, 0
        while step is not None:
            self._run_step(step, worker, bases, shift)
            if step.kind >= NOTICE:
                if _raises_alarm(step, worker) and heeded >> (tests & 63) & 1:
                    if step.kind == GUARD:
                        self.exit_steps, self.exit_bases = address_of(task.steps), address_of(bases)
                        self.exit_place, self.has_noticed = place, True
                        return False
                    self._mark(cast(Array[int], step.data), place)
                tests += 1
            step = step.next
        return True

    def _try(self, step: Step | None, worker: Worker, bases: Array[int], shift: int) -> int:
        """Run all steps, and return a bit for each notice or guard, which is set if it raised its alarm."""
        alarms = tests = 0
        while step is not None:
            self._run_step(step, worker, bases, shift)
            if step.kind >= NOTICE:
                alarms |= _raises_alarm(step, worker) << (tests & 63)
                tests += 1
            step = step.next
        return alarms

    def _run_step(self, step: Step, worker: Worker, bases: Array[int], shift: int) -> None:
        addresses = worker.addresses
        for outer in range(step.outer):
            for number in range(step.operand_count):
                operand = step.operands[number]
                base = worker.scratch if operand.base == SCRATCH else bases[operand.base]
                addresses[number] = base + operand.offset + outer * operand.outer_stride
                addresses[number] += shift if operand.slides else 0
            if step.kind == LOOP:
                _loop(step, addresses)
            elif step.kind == COPY:
                _copy(step, addresses[0], addresses[1])
            elif step.kind == FUNCTION:
                call(step.function, addresses[0], addresses[1], 0, 0, 0)

    def _mark(self, marks: Array[int], place: int) -> None:
        if not marks[self.block]:
            marks[self.block], self.has_noticed = place, True


def _raises_alarm(step: Step, worker: Worker) -> bool:
    return cast(Bytes, worker.addresses[0])[0] != (step.data if step.kind == GUARD else 0)


def _loop(step: Step, addresses: Array[int]) -> None:
    """NumPy's product moves the addresses that it is given, so each call gets a copy of them."""
    given = cast(Array[int], address_of(addresses) + WORD * MOST_OPERANDS)
    for middle in range(step.middle):
        for number in range(step.operand_count):
            given[number] = addresses[number] + middle * step.operands[number].middle_stride
        call(step.function, address_of(given), address_of(step.sizes), address_of(step.strides), step.data)


@inline
def _copy_items(step: Step, source: int, to: int, size: int) -> None:
    count, source_stride, to_stride = step.sizes[0], step.strides[0], step.strides[1]
    for _ in range(step.middle):
        for index in range(count):
            copy_bytes(to + index * to_stride, source + index * source_stride, size)
        source, to = source + step.operands[0].middle_stride, to + step.operands[1].middle_stride


def _copy_rows(step: Step, source: int, to: int) -> None:
    """The rows of a window lie too far apart for the host to foresee the next, so each line fetches a later one."""
    count, source_stride, to_stride, size = step.sizes[0], step.strides[0], step.strides[1], step.data
    far, far_stride = source if source_stride > to_stride else to, max(source_stride, to_stride)
    for index in range(count):
        row = index + _ROWS_AHEAD
        ahead = far + (row * far_stride if row < count else (row - count) * far_stride + size)  # or the next window
        for line in range((size + _HOST_LINE - 1) // _HOST_LINE):
            at = min(line * _HOST_LINE, size - _HOST_LINE)
            prefetch(ahead + at)
            copy_bytes(to + index * to_stride + at, source + index * source_stride + at, _HOST_LINE)
        prefetch(ahead + size - 1)


def _copy(step: Step, source: int, to: int) -> None:
    """The common sizes are constants, so that LLVM copies them without a call."""
    if step.data == _FRACTAL_ROW:
        _copy_items(step, source, to, _FRACTAL_ROW)
    elif step.data == 2 * _FRACTAL_ROW:
        _copy_items(step, source, to, 2 * _FRACTAL_ROW)
    elif step.data == 1:
        _copy_items(step, source, to, 1)
    elif step.data == 2:
        _copy_items(step, source, to, 2)
    elif step.data == 4:
        _copy_items(step, source, to, 4)
    elif step.middle == 1 and step.data > _HOST_LINE and step.data <= _LONGEST_SHORT_ROW:
        _copy_rows(step, source, to)
    else:
        _copy_items(step, source, to, step.data)
