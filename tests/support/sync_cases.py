"""A frame for short kernels whose sync is under test."""

import textwrap

import numpy as np
from support.kernels import tile
from support.sources import define
from xdsl.context import Context

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.passes.insert_sync import synchroniser
from pypto_ir.passes.lower_kernel import LowerKernelPass

ROWS, COLUMNS, BLOCKS = 32, 128, 10
TRIPS = (0, 1, 2, 3, 7, 8)
COINS = ([0] * 8, [1] * 8, [0, 1, 1, 0, 1, 0, 0, 1], [1, 0, 0, 0, 1, 1, 0, 1])

_FRAME = """
@pl.jit(auto_sync=auto_sync)
def kernel(x: Blocks, y: Blocks, c: pl.Tensor[[8], pl.DT_INT32], n: pl.DT_INT32, m: pl.DT_INT32):
    with pl.section_{section}():
"""


def block(slot):
    return tile([ROWS, COLUMNS], pl.DT_FP32, slot)


def ring(depth):
    kind = pl.TileType(shape=[ROWS, COLUMNS], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    return pl.make_tile_group(type=kind, addrs=0x10000, depth=depth)


def load(target, tensor, position):
    pl.load(target, tensor, [position * ROWS, 0])


def store(tensor, position, source):
    pl.store(tensor, source, [position * ROWS, 0])


def give(source, target, event):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event)


def take(source, target, event):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event)


def flag(source, target, event):
    give(source, target, event)
    take(source, target, event)


NAMES = {
    **{helper.__name__: helper for helper in (tile, block, ring, load, store, give, take, flag)},
    **{pipe.name: pipe for pipe in pl.PipeType},
    "Space": pl.MemorySpace,
    "Blocks": pl.Tensor[[BLOCKS * ROWS, COLUMNS], pl.DT_FP32],
}


def case_kernel(body, auto_sync=True, section="vector", **names):
    """`body` has the tiles a, b, d and s, the tensors x and y of ten blocks, the coins c, and the counts n and m."""
    tiles = "a, b, d, s = block(0), block(1), block(2), block(3)\n" * (section == "vector")
    source = _FRAME.format(section=section) + textwrap.indent(tiles + textwrap.dedent(body), " " * 8)
    return define(source, auto_sync=auto_sync, **NAMES, **names)["kernel"]


def inputs():
    """x and y by block. Small integers keep every sum exact."""
    return np.random.default_rng(0).integers(-3, 4, (2, BLOCKS, ROWS, COLUMNS)).astype(np.float32)


def launch(kernel, x, y, c=COINS[0], n=0, m=0):
    with pypto_ir.options(checks="strict"):
        report = kernel(x.reshape(-1, COLUMNS), y.reshape(-1, COLUMNS), np.array(c, np.int32), n, m)
    assert not report.findings
    return report.cycles


def check(kernel, expected, coins=COINS[:1], inner_trips=(0,)):
    """`expected(x, c, n, m)` gives the blocks of y that change, by position."""
    for arguments in ((c, n, m) for c in coins for n in TRIPS for m in inner_trips):
        (x, y), wanted = inputs(), inputs()[1]
        for position, value in expected(x, *arguments).items():
            wanted[position] = value
        launch(kernel, x, y, *arguments)
        np.testing.assert_allclose(y, wanted, rtol=1e-6, atol=1e-6, err_msg=f"c, n, m = {arguments}")


def synchronised(kernel, *replacements):
    """The module just before it becomes a machine program, with these passes in the place of those of their names."""
    module, replacing = kernel.to_ir(), {each.name: each for each in replacements}
    for stage in LowerKernelPass().stages()[:-1]:
        replacing.get(stage.name, stage).apply(Context(), module)
    return module


def leave_no_mutexes(monkeypatch):
    """Make insert-sync use flags on the 950 too, as it does when the author has taken every mutex."""
    monkeypatch.setattr(synchroniser, "free_mutex_ids", lambda *_: [])


def flags(module):
    """The pair of pipes of each set, in the order of the text."""
    return [f"{op.set_pipe}->{op.wait_pipe}" for op in module.walk() if op.name == "pipe.sync_src"]


def barriers(module):
    return [str(op.pipe) for op in module.walk() if op.name == "pipe.barrier"]


def waiting_pipes(module):
    """The pipes that wait for a flag or a mutex."""
    waits = (op for op in module.walk() if op.name in ("pipe.sync_dst", "pipe.mutex_lock"))
    return {str(op.wait_pipe if op.name == "pipe.sync_dst" else op.pipe) for op in waits}
