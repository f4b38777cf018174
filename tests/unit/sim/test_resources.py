"""What a launch holds on to, and what it borrows from the process."""

import gc
import tracemalloc

import numpy as np
import pytest
from support.programs import MATRIX, TILE, Program
from support.repository import BENCHMARKS, load_script
from threadpoolctl import threadpool_info, threadpool_limits

import pypto_ir.language as pl
from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import KernelError

checking = load_script(BENCHMARKS / "checking.py")


@pytest.mark.parametrize("name", checking.LOOPS)
def test_memory_does_not_grow_with_trips(name):
    """The cycle collector is paused, so a cycle left behind by each trip would show here too."""
    kernel = checking.LOOPS[name][0]
    x, out = np.ones((2, checking.WINDOWS * checking.N, checking.N), np.float32)

    def peak(trips):
        gc.collect()
        tracemalloc.start()
        try:
            kernel[None, 1](x, out, trips)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    kernel[None, 1](x, out, checking.WINDOWS)
    assert peak(200) - peak(100) < 100 * 64  # one small object a trip


class _Probe:
    """An observer that notes something about the process at each instruction."""

    def __init__(self, look):
        self.look, self.seen = look, []

    def instruction(self, *_):
        self.seen.append(self.look())


def _during_a_failing_launch(look):
    loads = "".join(f"interp.issue MTE2 tile.load %t, %x, [{row}, 0]\n" for row in (0, 8))
    program, probe = Program(f"%x: {MATRIX}", vector=f"%t = interp.tile 0, [8, 64] : {TILE}\n{loads}"), _Probe(look)
    with pytest.raises(KernelError, match="reaches outside"):
        program.run(np.zeros((8, 64), np.float32), observer=probe)
    return probe.seen


def test_the_collector_is_paused_and_resumed():
    assert _during_a_failing_launch(gc.isenabled) == [False]
    assert gc.isenabled()


def test_blas_has_one_thread_and_gets_the_others_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    if not threads():
        pytest.skip("NumPy has no BLAS with threads")
    with threadpool_limits(2, "blas"):
        assert _during_a_failing_launch(threads) == [{1}]
        assert threads() == {2}


def test_planning_leaves_no_cycles():
    """Each trip has a scalar of its own, and so a plan of its own."""

    @pl.jit(auto_mutex=True)
    def kernel(trips: pl.DT_INT64):
        kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
        t = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
        with pl.section_vector():
            for i in pl.range(trips):
                pl.expands(t, i)
                pl.exp(t, t)

    def garbage(trips):
        gc.collect()
        with collector_paused():
            kernel[None, 2](trips)
            return gc.collect()

    garbage(2)
    assert garbage(300) - garbage(100) < 200
