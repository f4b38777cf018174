"""How long an instruction holds its pipe, from the figures of `target.costs`."""

from __future__ import annotations

from typing import NamedTuple

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.semantics import Semantics
from pypto_ir.target import Pipe, Target
from pypto_ir.target.costs import COSTS, Costs


class Prepared(NamedTuple):
    """An instruction, with all that can be worked out before a launch."""

    op: Instruction
    semantics: Semantics
    start_cycles: float
    cycles_per_byte: float
    """Of its largest operand. Its semantics can state another time, and a transfer through GM is timed by `Bus`."""


def prepare(op: Instruction, semantics: Semantics, target: Target) -> Prepared:
    costs, pipe = COSTS[target.name], op.pipe()
    if pipe is Pipe.S:
        return Prepared(op, semantics, costs.scalar_access if op.effects() else costs.issue, 0)
    if pipe is Pipe.V:
        start, per_register = costs.vector.get(op.name.rpartition(".")[2], costs.default_vector)
        return Prepared(op, semantics, start, per_register / target.register_bytes)
    route = op.route()
    bandwidth = costs.route_bandwidths.get(route) if route else None
    return Prepared(op, semantics, costs.issue, 1 / (bandwidth or costs.default_bandwidth))


class Bus:
    """The way to GM. It serves all cores' transfers in the order in which they start."""

    def __init__(self, costs: Costs) -> None:
        self._bandwidth = costs.gm_chip_bandwidth
        self._free = 0.0

    def transfer(self, start: float, nbytes: int, core_bandwidth: float) -> float:
        """When the last byte has left."""
        self._free = max(self._free, start) + nbytes / self._bandwidth
        return max(self._free, start + nbytes / core_bandwidth)
