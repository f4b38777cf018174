"""A core that only records what it is told, for tests of views and semantics without the scheduler."""

import numpy as np
from support.regions import addresses

from pypto_ir.sim.chip.data_cache import DataCache
from pypto_ir.sim.chip.registers import Registers
from pypto_ir.sim.memory import Buffer
from pypto_ir.target import ASCEND950, Space


class RecordingMachine:
    target = ASCEND950
    recurs = False

    def __init__(self, size=1 << 16):
        self.size, self.buffers, self.reads, self.writes = size, {}, {}, {}
        self.registers = Registers()
        self.data_cache = DataCache(self)

    def buffer(self, space, subblock=0):
        key = space, subblock if space is Space.Vec else 0
        if key not in self.buffers:
            data = np.random.default_rng(len(self.buffers)).integers(0, 256, self.size, np.uint8)
            self.buffers[key] = Buffer(space, f"{space} {subblock}", data)
        return self.buffers[key]

    def reading(self, buffer, region, label):
        self.reads.setdefault(buffer, set()).update(addresses(region))

    def writing(self, buffer, region, label, atomic=False):
        self.writes.setdefault(buffer, set()).update(addresses(region))

    def report(self, kind, message, *where):
        """Findings are dropped, since random bytes and arbitrary valid shapes draw many."""

    warn = report

    def spend(self, cycles):
        pass
