"""Kernels for ranks, written as IR without sync. `// @name` marks a line that a finding should point at."""

from functools import cache

import numpy as np
from support.launches import host_array, report_of
from support.marks import describe, marks_of
from xdsl.context import Context

from pypto_ir.dialects.parsing import parse_module
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.settings import Settings
from pypto_ir.sim.ranks.world import World

WIDTH = 64
_KERNEL = """system.kernel @task(%x: !tile.tensor<?x64xfp32>, %y: !tile.tensor<?x64xfp32>,
    %data: !tile.tensor<?x64xfp32>, %signal: !tile.tensor<?x?xint32>) kind = vector sync = complete {{
  %t = tile.make addr = 0 : !tile.buf<1x64xfp32, Vec, ND>
  %me = system.rank_idx
  %n = system.rank_num
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %up = arith.addi %me, %one : index
  %next = arith.remsi %up, %n : index
  %down = arith.subi %me, %one : index
  %around = arith.addi %down, %n : index
  %previous = arith.remsi %around, %n : index
  {body}
}}"""


@cache
def task(body):
    """Return the program, and the marks of its lines."""
    text = _KERNEL.format(body=body)
    module = parse_module(text, "test.mlir")
    verify_module(module)
    LowerKernelPass().apply(Context(), module)
    return module.body.block.first_op, marks_of(text)


class Run:
    """Each rank runs its body, or its list of bodies, on its own `x` and `y`, and the windows `data` and `signal`."""

    def __init__(self, bodies, rows=1, cells=None, checks="strict", **options):
        count = len(bodies)
        self.x = np.random.default_rng(count).integers(1, 4, (count, rows, WIDTH)).astype(np.float32)
        self.y = np.zeros_like(self.x)
        world, cells, self._marks = World(count, Settings(checks=checks, **options)), cells or (count, 1), {}
        data = world.allocate_window(self.x[0].nbytes, "data")
        signal = world.allocate_window(4 * cells[0] * cells[1], "signal")
        for rank, own in enumerate(bodies):
            for body in [own] if isinstance(own, str) else own:
                program, marks = task(body)
                self._marks |= marks
                windows = data.view((rows, WIDTH)), signal.view(cells)
                world.submit(rank, program, [host_array(self.x[rank]), host_array(self.y[rank]), *windows])
        self.report = report_of(world.run)
        self.data = np.stack(data.copies).view(np.float32).reshape(self.x.shape)
        self.signal = np.stack(signal.copies).view(np.int32)

    @property
    def found(self):
        """Each finding as its kind and the marks of its lines. The bodies must not mark one line differently."""
        return [describe(finding, self._marks) for finding in self.report.findings]

    @property
    def text(self):
        return "\n".join(map(str, self.report.findings))
