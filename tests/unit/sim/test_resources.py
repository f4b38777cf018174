"""What a launch holds on to, and what it borrows from the process."""

import gc
import multiprocessing
import os
import threading
import time
import tracemalloc
from contextlib import ExitStack

import numpy as np
import pytest
from support.programs import MATRIX, TILE, Program
from support.repository import BENCHMARKS, load_script
from threadpoolctl import threadpool_info, threadpool_limits

import pypto_ir.language as pl
from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import KernelError
from pypto_ir.sim.llvm.jit import machine_code
from pypto_ir.sim.numerics.blas import one_blas_thread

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
    copies = "interp.issue MTE2 tile.load %t, %x, [0, 0]\ninterp.issue MTE3 tile.store %x, %t, [8, 0]\n"
    program, probe = Program(f"%x: {MATRIX}", vector=f"%t = interp.tile 0, [8, 64] : {TILE}\n{copies}"), _Probe(look)
    with pytest.raises(KernelError, match="reaches outside"):
        program.run(np.zeros((8, 64), np.float32), observer=probe)
    return probe.seen


def test_the_collector_is_paused_and_resumed():
    assert _during_a_failing_launch(gc.isenabled) == [False]
    assert gc.isenabled()


def _blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_and_gets_the_others_back():
    if not _blas_threads():
        pytest.skip("NumPy has no BLAS with threads")
    with threadpool_limits(2, "blas"):
        assert _during_a_failing_launch(_blas_threads) == [{1}]
        assert _blas_threads() == {2}


def test_blas_keeps_one_thread_until_the_last_of_overlapping_launches_ends():
    if not _blas_threads():
        pytest.skip("NumPy has no BLAS with threads")
    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        first.enter_context(one_blas_thread())
        second.enter_context(one_blas_thread())
        first.close()
        assert _blas_threads() == {1}
        second.close()
        assert _blas_threads() == {2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_is_forked_while_another_thread_compiles_can_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_IR_CACHE", str(tmp_path))
    text, started = "define void @run() {\n ret void\n}", threading.Event()

    def generate():
        started.set()
        time.sleep(0.1)
        return text

    (compiling := threading.Thread(target=machine_code, args=(str(tmp_path), generate))).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=machine_code, args=(text, lambda: text))
    child.start()
    compiling.join()
    child.join(20)
    status = child.exitcode
    child.kill()
    assert status == 0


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
