"""How long an instruction holds its pipe, from the figures of `target.costs`."""

from __future__ import annotations

from collections.abc import Iterable

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.chip.l2 import L2, Traffic
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Pipe, Target
from pypto_ir.target.costs import Costs, MemoryLevel

Span = tuple[float, float]
"""When an instruction's pipe is free again, and when its result is there."""


def pace_of(op: Instruction, target: Target) -> tuple[float, float]:
    """The cycles to start, and for each byte of the largest operand.

    Its semantics can state another time, and a transfer through GM is timed by `Bus`.
    """
    costs, pipe = target.costs, op.pipe()
    if pipe is Pipe.S:
        return costs.scalar_access if op.effects() else costs.issue, 0
    if pipe is Pipe.V:
        start, per_register = costs.vector.get(op.name.rpartition(".")[2], costs.default_vector)
        return start, per_register / target.register_bytes
    route = op.route()
    start, bandwidth = costs.copies.get(route, costs.default_copy) if route else costs.default_copy
    return start, 1 / bandwidth


class _Level:
    def __init__(self, level: MemoryLevel) -> None:
        self.pipe_bandwidth, self.latency = level.pipe_bandwidth, level.latency
        self._chip_bandwidth = level.chip_bandwidth
        self._free = self._moved = 0.0

    def serve(self, start: float, nbytes: float) -> float:
        """When it has moved these bytes, after all that it was asked for before."""
        self._moved += nbytes
        self._free = free = (start if start > self._free else self._free) + nbytes / self._chip_bandwidth
        return free

    def busy_cycles(self) -> float:
        return self._moved / self._chip_bandwidth


class Bus:
    """The way to GM. L2 and DRAM each serve all cores' transfers in the order in which they start."""

    def __init__(self, costs: Costs) -> None:
        self._l2, self._dram = _Level(costs.l2), _Level(costs.dram)
        self._cache = L2(costs.l2_bytes, costs.l2_line_bytes)
        self.traffic = self._cache.traffic

    def busy_cycles(self) -> dict[str, float]:
        """How long each level needs for the bytes that it has moved."""
        return {"L2": self._l2.busy_cycles(), "DRAM": self._dram.busy_cycles()}

    def transfer(
        self, start: float, accesses: Iterable[tuple[Buffer, Region, bool]], cycles_per_byte: float = 0
    ) -> Span:
        """An access's flag is whether it writes. `cycles_per_byte` is the least that the route takes."""
        free, latency = start, self._l2.latency
        for buffer, region, writes in accesses:
            if (traffic := self.traffic(buffer, region, writes)).nbytes:
                free, own = self.carry(start, free, traffic, region.start, cycles_per_byte)
                latency = max(latency, own)
        return free, free + latency

    def carry(
        self, start: float, free: float, traffic: Traffic, address: int, cycles_per_byte: float
    ) -> tuple[float, float]:
        """One access of a transfer, whose earlier ones hold the pipe until `free`: the new `free`, and the latency."""
        l2, dram, nbytes = self._l2, self._dram, traffic.nbytes
        fetched, written_back = self._cache.access(traffic, address)
        missed = fetched if fetched < nbytes else nbytes
        drawing = missed / dram.pipe_bandwidth + (nbytes - missed) / l2.pipe_bandwidth
        least = nbytes * cycles_per_byte
        free += drawing if drawing > least else least
        if (served := l2.serve(start, nbytes)) > free:
            free = served
        if (fetched or written_back) and (served := dram.serve(start, fetched + written_back)) > free:
            free = served
        return free, dram.latency if fetched else l2.latency
