"""Drives the race detector by hand, as the scheduler would."""

import numpy as np
from support.regions import addresses
from xdsl.irdl import irdl_op_definition

from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import file_location, located
from pypto_ir.sim.checks.checker import Checker
from pypto_ir.sim.memory import Buffer
from pypto_ir.target import TARGETS, Core, Pipe, Space

TWO_BLOCKS = [
    ("Cube 0", Core.cube, 0),
    ("Vec 0", Core.vector, 0),
    ("Vec 1", Core.vector, 0),
    ("Vec 2", Core.vector, 1),
]


@irdl_op_definition
class _Statement(Instruction):
    name = "test.statement"

    def follows_in_pipe(self, target):
        return self.in_order


class Bench:
    def __init__(self, cores=TWO_BLOCKS, size=1024, judges=True):
        self.findings = []
        self.checker = Checker(TARGETS["ascend950"], cores, self._report, judges)
        self.gm = Buffer(Space.DDR, "GM", np.zeros(size, np.uint8))
        self.ub = Buffer(Space.Vec, "UB of Vec 0", np.zeros(size, np.uint8))
        self._ops = {}

    def _report(self, kind, message, locations):
        self.findings.append(Finding(kind, "error", message, locations))

    def agent(self, core, pipe):
        return self.checker.agent(core, Pipe(pipe))

    def begin(self, agent, line, order=0, in_order=False):
        in_order = in_order or agent.pipe in (Pipe.S, Pipe.V)
        if (line, in_order) not in self._ops:
            op = self._ops[line, in_order] = located(_Statement.create(), file_location("kernel.py", line))
            op.in_order = in_order
        agent.begin(self._ops[line, in_order], order)

    def read(self, agent, line, buffer, region, **how):
        self.begin(agent, line, **how)
        agent.reading(buffer, region, "x")
        agent.end()

    def write(self, agent, line, buffer, region, value=1, atomic=False, **how):
        self.begin(agent, line, **how)
        agent.writing(buffer, region, "x", atomic)
        buffer.data[sorted(addresses(region))] = value
        agent.end()

    def found(self):
        """Return each finding as its kind, then its lines."""
        self.checker.finish()
        return [(finding.kind, *(place.line for place in finding.locations)) for finding in self.findings]
