"""Repeats an instruction that some core has executed with the same operands, without its semantics.

A repeat touches the same on-chip bytes and takes the same time, so all that is left is to check those accesses and to
move the data. The cores share a routine, since a launch's time goes mostly into fetching what each keeps for itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import gt, mul
from typing import Any

from pypto_ir.sim.checks import Footprint
from pypto_ir.sim.chip.cores import CoreState
from pypto_ir.sim.chip.l2 import Traffic
from pypto_ir.sim.chip.lanes import Lane
from pypto_ir.sim.chip.timing import Span
from pypto_ir.sim.memory import Region
from pypto_ir.sim.semantics import Move, Offer, Slide
from pypto_ir.target import Space

_GM = Space.DDR  # an enum's attribute is slow to look up


class Routine(ABC):
    def __init__(self, core: CoreState, offer: Offer) -> None:
        """`core` has just executed the instruction."""
        self._op, self._touches, self._offer, self._backlog = core.op, core.touches, offer, core.chip.backlog
        self._seats: dict[Lane, tuple[Move, Footprint | None]] = {}

    @abstractmethod
    def run(self, lane: Lane, order: int, arguments: Sequence[Any], start: float) -> Span | None:
        """None, with nothing done, if it takes the semantics to say what is wrong."""

    def _announce(self, lane: Lane, order: int, address: int) -> Move:
        """Access by access, as each lane must at least once. `address` is that in GM. Returns the lane's move."""
        core, agent, touches = lane.core, lane.agent, []
        self._backlog.settle()
        agent.begin(self._op, order)
        for buffer, region, label, writes in self._touches:
            if buffer.space is _GM:
                region = Region(address, region.run, region.steps)
            else:
                buffer = core.buffer(buffer.space)
            (agent.writing if writes else agent.reading)(buffer, region, label)
            touches.append((buffer, region, label, writes))
        if lane not in self._seats:
            move = self._offer.make(*[area.on(core) for area in self._offer.areas])
            self._seats[lane] = move, agent.footprint(touches)
        return self._seats[lane][0]


class OnChip(Routine):
    def __init__(self, core: CoreState, offer: Offer, cycles: float) -> None:
        super().__init__(core, offer)
        self._cycles = cycles

    def run(self, lane: Lane, order: int, arguments: Sequence[Any], start: float) -> Span | None:
        seat = self._seats.get(lane)
        if seat and seat[1] and lane.agent.repeat(seat[1], order, 0):
            self._backlog.add(lane.core.number, seat[0], None, 0)
        else:
            self._announce(lane, order, 0)()
            lane.agent.end()
        end = start + self._cycles
        return end, end


class Transfer(Routine):
    def __init__(self, core: CoreState, offer: Offer, slide: Slide, traffic: Traffic, cycles_per_byte: float) -> None:
        super().__init__(core, offer)
        self._place, self._steps, self._origin, self._first, self._windows, self._last_offsets = slide
        self._bus, self._traffic, self._cycles_per_byte = core.chip.bus, traffic, cycles_per_byte

    def run(self, lane: Lane, order: int, arguments: Sequence[Any], start: float) -> Span | None:
        offsets, windows = arguments[self._place], self._windows
        position = sum(map(mul, offsets, self._steps), self._origin)
        if not 0 <= position < len(windows) or min(offsets) < 0 or any(map(gt, offsets, self._last_offsets)):
            return None
        address, seat = self._first + position, self._seats.get(lane)
        if seat and seat[1] and lane.agent.repeat(seat[1], order, address):
            self._backlog.add(lane.core.number, seat[0], windows, position)
        else:
            self._announce(lane, order, address)(windows[position])
            lane.agent.end()
        free, latency = self._bus.carry(start, start, self._traffic, address, self._cycles_per_byte)
        return free, free + latency
