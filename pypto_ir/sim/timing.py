"""How long an instruction holds its pipe, from the figures of `target.costs`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.l2 import L2
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.sim.semantics import Semantics
from pypto_ir.target import Pipe, Target
from pypto_ir.target.costs import Costs


class Prepared(NamedTuple):
    """An instruction, with all that can be worked out before a launch."""

    op: Instruction
    semantics: Semantics
    start_cycles: float
    cycles_per_byte: float
    """Of its largest operand. Its semantics can state another time, and a transfer through GM is timed by `Bus`."""


def prepare(op: Instruction, semantics: Semantics, target: Target) -> Prepared:
    costs, pipe = target.costs, op.pipe()
    if pipe is Pipe.S:
        return Prepared(op, semantics, costs.scalar_access if op.effects() else costs.issue, 0)
    if pipe is Pipe.V:
        start, per_register = costs.vector.get(op.name.rpartition(".")[2], costs.default_vector)
        return Prepared(op, semantics, start, per_register / target.register_bytes)
    route = op.route()
    start, bandwidth = costs.copies.get(route, costs.default_copy) if route else costs.default_copy
    return Prepared(op, semantics, start, 1 / bandwidth)


class Bus:
    """The way to GM. L2 and DRAM each serve all cores' transfers in the order in which they start."""

    def __init__(self, costs: Costs) -> None:
        self._l2, self._dram = costs.l2, costs.dram
        self._cache = L2(costs.l2_bytes, costs.l2_line_bytes)
        self._l2_free = self._dram_free = 0.0
        self._l2_bytes = self._dram_bytes = 0.0

    def busy_cycles(self) -> dict[str, float]:
        """How long each level needs for the bytes that it has moved."""
        return {"L2": self._l2_bytes / self._l2.chip_bandwidth, "DRAM": self._dram_bytes / self._dram.chip_bandwidth}

    def transfer(
        self, start: float, accesses: Iterable[tuple[Buffer, Region, bool]], cycles_per_byte: float = 0
    ) -> tuple[float, float]:
        """When the pipe is free again, and when the transfer is complete. An access's flag is whether it writes.

        `cycles_per_byte` is the least that its route takes.
        """
        l2, dram = self._l2, self._dram
        free, latency = start, l2.latency
        for buffer, region, writes in accesses:
            if not (nbytes := region.nbytes):
                continue
            fetched, written_back = self._cache.access(buffer, region, writes)
            self._l2_bytes += nbytes
            self._dram_bytes += fetched + written_back
            missed = min(fetched, nbytes)
            self._l2_free = max(self._l2_free, start) + nbytes / l2.chip_bandwidth
            drawing = missed / dram.pipe_bandwidth + (nbytes - missed) / l2.pipe_bandwidth
            free = max(free + drawing, free + nbytes * cycles_per_byte, self._l2_free)
            if fetched or written_back:
                self._dram_free = max(self._dram_free, start) + (fetched + written_back) / dram.chip_bandwidth
                free = max(free, self._dram_free)
            if fetched:
                latency = dram.latency
        return free, free + latency
