"""How long an instruction holds its pipe, from the figures of `target.costs`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.arena import Arena
from pypto_ir.sim.engine import bus
from pypto_ir.sim.engine.history import READ
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Pipe, Space, Target
from pypto_ir.target.costs import Costs, MemoryLevel


class Pace(NamedTuple):
    pipe: Pipe
    start: float
    per_byte: float
    """The cycles for each byte of the largest operand."""


class Announced(NamedTuple):
    """An access that an instruction has announced."""

    buffer: Buffer
    region: Region
    label: str
    mode: int


def pace_of(op: Instruction, target: Target) -> Pace:
    costs, pipe = target.costs, op.pipe()
    if pipe is Pipe.S:
        return Pace(pipe, costs.scalar_access if op.effects() else costs.issue, 0)
    if pipe is Pipe.V:
        start, per_register = costs.vector.get(op.name.rpartition(".")[2], costs.default_vector)
        return Pace(pipe, start, per_register / target.register_bytes)
    route = op.route()
    start, bandwidth = costs.copies.get(route, costs.default_copy) if route else costs.default_copy
    return Pace(pipe, start, 1 / bandwidth)


def duration(pace: Pace, accesses: Iterable[Announced], spent: float | None) -> tuple[float, bool]:
    """Return an instruction's cycles and False, or the least cycles for each byte and True if the `Bus` times it.

    `spent` is what its semantics have stated, if anything.
    """
    if spent is not None:
        return spent, False
    written = largest_read = 0
    for buffer, region, _, mode in accesses:
        if buffer.space is Space.DDR:
            if pace.pipe is not Pipe.S:
                return pace.per_byte, True
        elif mode == READ:
            largest_read = max(largest_read, region.nbytes)
        else:
            written += region.nbytes
    return pace.start + pace.per_byte * max(written, largest_read), False


class Bus:
    """The way to GM of one device."""

    def __init__(self, costs: Costs, arena: Arena) -> None:
        self._arena, self._lines = arena, dict[Buffer, bus.Lines]()
        cache = bus.new_l2(arena.heap, costs.l2_bytes, costs.l2_line_bytes)
        self.native = arena.struct(bus.Bus, cache=cache, l2=self._level(costs.l2), dram=self._level(costs.dram))

    def _level(self, level: MemoryLevel) -> bus.Level:
        return self._arena.struct(bus.Level, **{name: float(figure) for name, figure in level._asdict().items()})

    def lines(self, buffer: Buffer) -> bus.Lines:
        if buffer not in self._lines:
            self._lines[buffer] = self.native.cache.add_buffer(len(buffer.data))
        return self._lines[buffer]

    def busy_cycles(self) -> dict[str, float]:
        """Return how long each level needs for the bytes that it has moved."""
        levels = {"L2": self.native.l2, "DRAM": self.native.dram}
        return {name: level.moved / level.chip_bandwidth for name, level in levels.items()}

    def transfer(self, start: float, accesses: Iterable[Announced], cycles_per_byte: float = 0) -> tuple[float, float]:
        """Return when the pipe is free again after the accesses to GM among these, and when their result is there."""
        native = self.native
        native.begin(start, cycles_per_byte)
        for buffer, (address, run, steps), _, mode in accesses:
            if run and buffer.space is Space.DDR:
                native.carry(self.lines(buffer), self._arena.shape(run, steps), address, mode != READ)
        return native.free, native.free + native.latency
