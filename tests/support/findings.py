"""Small Python kernels, given as the text of their sections. A line that ends in `# @name` is known by that name."""

import contextlib
import textwrap

import numpy as np
from support.marks import describe, marks_of
from support.sources import define

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.report import record_launches

_HEAD = """
def tile(address, rows=64, cols=64, space=Space.Vec, dtype=pl.DT_FP32, layout=None):
    kind = pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile(kind, addr=address)

def post(source, sink, number=0):
    pl.system.sync_src(set_pipe=source, wait_pipe=sink, event_id=number)

def take(source, sink, number=0):
    pl.system.sync_dst(set_pipe=source, wait_pipe=sink, event_id=number)

def flag(source, sink, number=0):
    post(source, sink, number)
    take(source, sink, number)

def signal(pipe, number, mode=INTRA_BLOCK):
    pl.system.set_cross_core(pipe=pipe, event_id=number, sync_mode=mode)

def wait(pipe, number, mode=INTRA_BLOCK):
    pl.system.wait_cross_core(pipe=pipe, event_id=number, sync_mode=mode)

@pl.jit(auto_mutex=False)
def kernel(
    x: pl.Tensor[[256, 64], pl.DT_FP32], out: pl.Tensor[[256, 64], pl.DT_FP32], words: pl.Tensor[[8, 8], pl.DT_INT64]
):
"""
_ENUMS = (pl.PipeType, pl.CrossCoreSyncMode, pl.SyncCoreType, pl.SyncAllMode, pl.CacheLine)
_NAMES = {"Space": pl.MemorySpace, **{name: member for kind in _ENUMS for name, member in kind.__members__.items()}}
_TILES = {
    "vector": "a = tile(0)\nb = tile(0x4000)\n",
    "cube": "l1 = tile(0, space=Space.Mat)\nleft = tile(0, space=Space.Left)\n"
    "right = tile(0, space=Space.Right)\nacc = tile(0, space=Space.Acc)\n",
}


def kernel_source(cube=None, vector=None, shared=""):
    body = textwrap.dedent(shared) + "\n"
    for core, text in (("cube", cube), ("vector", vector)):
        if text is not None:
            body += f"with pl.section_{core}():\n{textwrap.indent(_TILES[core] + textwrap.dedent(text), '    ')}\n"
    return _HEAD + textwrap.indent(body, "    ")


def define_kernel(source):
    return define(source, **_NAMES)["kernel"]


class Launch:
    """Runs the kernel at once. `found` has each finding's kind, then the sorted names of its lines."""

    def __init__(self, cube=None, vector=None, shared="", blocks=1, **options):
        source = kernel_source(cube, vector, shared)
        self.x = np.random.default_rng(0).integers(-4, 5, (256, 64)).astype(np.float32)
        self.out, self.words = np.zeros_like(self.x), np.zeros((8, 8), np.int64)
        self.error = None
        with record_launches() as reports, pypto_ir.options(**options), self._catching():
            define_kernel(source)[None, blocks](self.x, self.out, self.words)
        self.findings = reports[0].findings
        self.found = sorted(describe(finding, marks_of(source)) for finding in self.findings)

    @contextlib.contextmanager
    def _catching(self):
        try:
            yield
        except pypto_ir.KernelError as error:
            self.error = error
