"""Hybrid kernels with no sync, given as the text that follows a common set of tiles."""

import textwrap

import numpy as np
from support.sources import define
from xdsl.context import Context

import pypto_ir
from pypto_ir.dialects.pipe import SetCrossCoreOp
from pypto_ir.passes.insert_cross_sync import InsertCrossSyncPass
from pypto_ir.passes.legalize_kernel import LegalizeKernelPass

N, HALF, BANDS = 64, 32, 42

_PRELUDE = """
Pipe, Space, SPLIT = pl.PipeType, pl.MemorySpace, pl.AccToVecMode.DualModeSplitM
Tall = pl.Tensor[[BANDS * N, N], pl.DT_FP32]

def ring(rows, space, address, depth=2, layout=None):
    kind = pl.TileType(shape=[rows, N], dtype=pl.DT_FP32, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, depth=depth)

def multiply(cube, source):
    left, acc = cube.lefts.next(), cube.accs.next()
    pl.move(left, source)
    pl.matmul(acc, left, cube.right)
    return acc

def product(cube, tensor, band):
    staged = cube.stages.next()
    pl.load(staged, tensor, [band * N, 0])
    return multiply(cube, staged)

@pl.jit(auto_sync=True)
def kernel(a: Tall, b: pl.Tensor[[N, N], pl.DT_FP32], w: Tall, out: Tall, n: pl.DT_INT64):
    us, vs, ps = ring(HALF, Space.Vec, 0x0), ring(HALF, Space.Vec, 0x4000), ring(N, Space.Mat, 0x10000)
    u = us[0]
    with pl.section_cube():
        b_l1, right = ring(N, Space.Mat, 0x8000, 1).next(), ring(N, Space.Right, 0, 1).next()
        stages, lefts, accs = ring(N, Space.Mat, 0), ring(N, Space.Left, 0), ring(N, Space.Acc, 0)
        cube = pl.make_tuple(stages=stages, lefts=lefts, accs=accs, right=right)
        pl.load(b_l1, b, [0, 0])
        pl.move(right, b_l1)
    with pl.section_vector():
        sub = pl.get_subblock_idx()
        row = sub * HALF
        ds, fractals = ring(HALF, Space.Vec, 0x8000), ring(HALF, Space.Vec, 0xC000, 2, pl.NZ)
        s = ring(HALF, Space.Vec, 0x10000, 1).next()
        pl.load(s, out, [row, 0])
"""


class Hybrid:
    def __init__(self, body, functions=""):
        source = textwrap.dedent(functions) + _PRELUDE + textwrap.indent(textwrap.dedent(body), "    ")
        self.kernel = define(source, N=N, HALF=HALF, BANDS=BANDS)["kernel"]
        rng = np.random.default_rng(0)
        self.a = rng.integers(-3, 4, (BANDS, N, N)).astype(np.float32)
        self.b = rng.integers(-1, 2, (N, N)).astype(np.float32)

    def run(self, trips):
        """`out` as bands of N rows, after a strict run."""
        w, out = np.zeros((2, BANDS * N, N), np.float32)
        with pypto_ir.options(checks="strict"):
            self.report = self.kernel[None, 1](self.a.reshape(-1, N), self.b, w, out, trips)
        assert not self.report.findings
        return out.reshape(BANDS, N, N)

    def signals(self):
        """The inserted sets, by mode and id."""
        module = self.kernel.to_ir()
        for stage in (LegalizeKernelPass(), InsertCrossSyncPass()):
            stage.apply(Context(), module)
        return {(op.sync_mode, op.event_id): op for op in module.walk() if isinstance(op, SetCrossCoreOp)}
