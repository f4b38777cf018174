"""The race detector's record of accesses, and the search for those that a new access is not ordered with.

A history keeps, for each region, the last time at which each accessor touched it. That loses nothing: if an earlier
access is unordered with a new one, so is the last. The records of one pipe are listed newest first, so a search stops
at the first that the new access is known to follow. Pipes of one block hear of each other often, which keeps that
search short on chip. GM, and single elements anywhere, are also divided into cells.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.clocks import Agent, new_agent
from pypto_ir.sim.engine.heap import Deque, Heap, Table
from pypto_ir.sim.engine.shapes import Shape, overlap
from pypto_ir.sim.llvm.subset import PythonObject, Struct, address_of, bit_length

READ, WRITE, ADD = range(3)
RACE, PIPE_OVERLAP, SCALAR_ORDER = range(3)
"""The kinds of finding that Python can say it has heard enough of."""

_NEVER = 1 << 62
_ELEMENT_BYTES = 8
_LEAST_WIDTH_BITS = 6
_WHOLE = 62
"""A cell that is 2 to this power wide holds a whole memory."""


class Examiner(PythonObject):
    """What the detector asks of Python. An access is given by the address of its `Record`."""

    def examine(self, access: int) -> None:
        """Classify a new access against `Detector.suspects`. Its record is not in the history yet."""

    def meet_caches(self, access: int) -> None:
        """Classify an access of GM that scalar units write, or have written."""

    def settle(self) -> None:
        """Classify what had to wait until the instruction's bytes had changed."""


class Touch(Struct):
    """What is the same in every execution of one access of one op."""

    role: int
    """Numbers the source location, the mode and the operand's name."""
    line: int
    """Numbers the file and line. Findings are reported once for each pair of these."""
    mode: int
    follows_reads: bool
    """Whether it keeps its order after its own pipe's earlier reads."""
    follows_writes: bool
    shape: Shape


class Accessor(Struct):
    """One role on one pipe."""

    agent: Agent
    role: int
    line: int
    mode: int
    serial: int
    """Counts accessors in the order of their first accesses."""


class Record(Struct):
    """The last access of one accessor to one region."""

    time: int
    epoch: int
    start: int
    shape: Shape
    older: Record | None
    newer: Record | None
    accessor: Accessor
    series: Series


class Series(Struct):
    """The records of one pipe and mode that start in one cell."""

    agent: Agent
    mode: int
    newest: Record | None
    next: Series | None
    history: History


class Grid(Struct):
    """Holds regions of about one size. Folded at their own pitch they are rectangles, none larger than a cell."""

    pitch: int
    """0 if memory is not folded."""
    height_bits: int
    width_bits: int
    series: Deque[Series]


class History(Struct):
    number: int
    is_global: bool
    is_unified: bool
    """Whether it is that of a UB."""
    has_scalar_writes: bool
    reads: Deque[Grid]
    writes: Deque[Grid]


class Box(Struct):
    """The first and last row and column around a region."""

    top: int
    bottom: int
    left: int
    right: int

    def enclose(self, start: int, shape: Shape, pitch: int) -> None:
        last = start + shape.span - 1
        if not pitch:
            self.top, self.bottom, self.left, self.right = 0, 0, start, last
            return
        self.top, self.bottom, self.left = start // pitch, last // pitch, start % pitch
        self.right = self.left + shape.width(pitch) - 1
        if self.right >= pitch:
            self.left, self.right = 0, pitch - 1


class Detector(Struct):
    heap: Heap
    examiner: Examiner
    judges: bool
    """False if the checks are off. GM still has histories then, which say when data must move."""
    agents: Deque[Agent]
    slots: int
    accessors: Table
    records: Table
    cells: Table
    silenced: Table
    box: Box
    near: Deque[Series]
    suspects: Deque[Record]
    is_unsettled: bool
    """Whether the examiner waits for the end of the instruction."""
    epoch: int
    """Counts the times that all data has moved."""
    is_crossed: bool
    """Whether an access depends on one of another block in this epoch."""

    @export
    def add_core(self, core: int, pipes: int, scalar: int, vector: int) -> None:
        """Add an agent for each of a core's pipes. `scalar` and `vector` are the places of S and V among them."""
        for place in range(pipes):
            slot = self.slots + place
            agent = new_agent(self.heap, slot, self.slots + pipes if place == scalar else slot)
            agent.core, agent.is_vector = core, place == vector
            self.agents.append(agent)
        self.slots += pipes + 1

    @export
    def add_history(self, number: int, is_global: bool, is_unified: bool) -> History:
        history = self.heap.new(History)
        history.number, history.is_global, history.is_unified = number, is_global, is_unified
        history.reads, history.writes = self.heap.deque(Grid), self.heap.deque(Grid)
        return history

    @export
    def silence(self, kind: int, line: int, other: int) -> None:
        self.silenced.put(kind, line, other, 1)
        self.silenced.put(kind, other, line, 1)

    @export
    def access(self, agent: Agent, history: History, touch: Touch, start: int) -> None:
        """Check and record one access of the instruction that `agent` has begun, before its bytes change."""
        if not (self.judges or history.is_global):
            return
        record = self._record(agent, history, touch, start)
        if self.judges and history.is_global:
            scalar_write = touch.mode == WRITE and agent.slot != agent.weak_slot
            if history.has_scalar_writes or scalar_write:
                self.examiner.meet_caches(address_of(record))
        self.suspects.clear()
        if touch.mode != READ:
            self._search(history.reads, record, touch)
        self._search(history.writes, record, touch)
        if len(self.suspects):
            self.examiner.examine(address_of(record))
        _renew(record, agent.time, self.epoch)

    def carry_over(self, agent: Agent, history: History, touch: Touch, start: int) -> None:
        """Put an access that was just recorded in the present epoch."""
        _renew(self._record(agent, history, touch, start), agent.time, self.epoch)

    @export
    def end(self) -> None:
        """End an instruction, once its bytes have changed or are due to."""
        if self.is_unsettled:
            self.is_unsettled = False
            self.examiner.settle()

    @export
    def is_written(self, history: History, shape: Shape, start: int) -> bool:
        """Tell whether any byte of a region has been."""
        for grid in history.writes:
            for series in self._near(grid, shape, start):
                record = series.newest
                while record is not None:
                    if overlap(shape, record.shape, record.start - start):
                        return True
                    record = record.older
        return False

    def _record(self, agent: Agent, history: History, touch: Touch, start: int) -> Record:
        who, where = agent.slot << 32 | touch.role, history.number << 44 ^ start
        if found := self.records.get(who, where, address_of(touch.shape)):
            return cast(Record, found)
        record = self.heap.new(Record)
        record.start, record.shape, record.accessor = start, touch.shape, self._accessor(agent, touch)
        record.series = self._series(agent, history, touch, start)
        self.records.put(who, where, address_of(touch.shape), address_of(record))
        return record

    def _accessor(self, agent: Agent, touch: Touch) -> Accessor:
        if found := self.accessors.get(agent.slot, touch.role, 0):
            return cast(Accessor, found)
        accessor = self.heap.new(Accessor)
        accessor.agent, accessor.role, accessor.line, accessor.mode = agent, touch.role, touch.line, touch.mode
        accessor.serial = self.accessors.count
        self.accessors.put(agent.slot, touch.role, 0, address_of(accessor))
        return accessor

    def _series(self, agent: Agent, history: History, touch: Touch, start: int) -> Series:
        box, is_divided = self.box, history.is_global or touch.shape.span <= _ELEMENT_BYTES
        pitch = touch.shape.pitch() if is_divided else 0
        box.enclose(start, touch.shape, pitch)
        width_bits = max(bit_length(box.right - box.left), _LEAST_WIDTH_BITS) if is_divided else _WHOLE
        grids = history.reads if touch.mode == READ else history.writes
        grid = self._grid(grids, pitch, bit_length(box.bottom - box.top), width_bits)
        row, column = box.top >> grid.height_bits, box.left >> width_bits
        first = series = cast(Series | None, self.cells.get(address_of(grid), row, column))
        while series is not None:
            if series.agent is agent and series.mode == touch.mode:
                return series
            series = series.next
        series = self.heap.new(Series)
        series.agent, series.mode, series.next, series.history = agent, touch.mode, first, history
        self.cells.put(address_of(grid), row, column, address_of(series))
        grid.series.append(series)
        return series

    def _grid(self, grids: Deque[Grid], pitch: int, height_bits: int, width_bits: int) -> Grid:
        for grid in grids:
            if grid.pitch == pitch and grid.height_bits == height_bits and grid.width_bits == width_bits:
                return grid
        grid = self.heap.new(Grid)
        grid.pitch, grid.height_bits, grid.width_bits = pitch, height_bits, width_bits
        grid.series = self.heap.deque(Series)
        grids.append(grid)
        return grid

    def _near(self, grid: Grid, shape: Shape, start: int) -> Deque[Series]:
        """Return every series of a grid that overlaps the region, and some that only come close."""
        if grid.width_bits == _WHOLE:
            return grid.series
        box, tall, wide = self.box, grid.height_bits, grid.width_bits
        box.enclose(start, shape, grid.pitch)
        top, left = max(box.top + 1 - (1 << tall), 0) >> tall, max(box.left + 1 - (1 << wide), 0) >> wide
        bottom, right = box.bottom >> tall, box.right >> wide
        if (bottom - top + 1) * (right - left + 1) >= len(grid.series):
            return grid.series
        self.near.clear()
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                series = cast(Series | None, self.cells.get(address_of(grid), row, column))
                while series is not None:
                    self.near.append(series)
                    series = series.next
        return self.near

    def _search(self, grids: Deque[Grid], new: Record, touch: Touch) -> None:
        agent = new.accessor.agent
        for grid in grids:
            for series in self._near(grid, new.shape, new.start):
                other, known = series.agent, agent.known.at(series.agent.slot)
                follows = touch.follows_reads if series.mode == READ else touch.follows_writes
                if not self.judges or (other is agent and follows) or (series.mode == ADD and touch.mode == ADD):
                    known = _NEVER
                epoch = self.epoch if series.history.is_global and other.block != agent.block else _NEVER
                past = series.newest
                while past is not None and (past.time > known or past.epoch == epoch):
                    if overlap(new.shape, past.shape, past.start - new.start):
                        self.is_crossed = self.is_crossed or past.epoch == epoch
                        if past.time > known and self._is_news(new.accessor, past):
                            self.suspects.append(past)
                    past = past.older

    def _is_news(self, accessor: Accessor, past: Record) -> bool:
        """Tell whether the examiner could make anything of an access that the clocks leave unordered."""
        agent, other, kind = accessor.agent, past.accessor, RACE
        if past.time <= agent.known.at(other.agent.weak_slot):
            kind = SCALAR_ORDER
        elif other.agent is agent:
            if past.time == agent.time:
                return False
            kind = PIPE_OVERLAP
        elif accessor.mode == WRITE and other.mode == WRITE and bytes_may_excuse(past.series.history, accessor, other):
            return True  # equal writes matter to later readers, even once these two lines have been reported
        return not self.silenced.get(kind, accessor.line, other.line)


@export
def bytes_may_excuse(history: History, a: Accessor, b: Accessor) -> bool:
    """Tell whether two unordered accesses would be harmless if the write changed nothing."""
    if a.agent.core == b.agent.core or a.mode == ADD or b.mode == ADD:
        return False
    # A vector function announces its writes to UB only after it has made them, too late to see what they changed.
    by_vector = (a.mode == WRITE and a.agent.is_vector) or (b.mode == WRITE and b.agent.is_vector)
    return not (history.is_unified and by_vector)


def _renew(record: Record, time: int, epoch: int) -> None:
    series = record.series
    record.time, record.epoch = time, epoch
    if series.newest is record:
        return
    if record.newer is not None:
        record.newer.older = record.older
    if record.older is not None:
        record.older.newer = record.newer
    if series.newest is not None:
        series.newest.newer = record
    record.older, record.newer, series.newest = series.newest, None, record


@export
def new_detector(heap: Heap, examiner: Examiner, judges: bool) -> Detector:
    detector = heap.new(Detector)
    detector.heap, detector.examiner, detector.judges, detector.box = heap, examiner, judges, heap.new(Box)
    detector.accessors, detector.records = heap.table(), heap.table()
    detector.cells, detector.silenced = heap.table(), heap.table()
    detector.agents, detector.near = heap.deque(Agent), heap.deque(Series)
    detector.suspects = heap.deque(Record)
    return detector
