"""Whole programs in the value-style language: right numbers, and mistakes reported at their Python lines."""

import runpy
import textwrap

import numpy as np
import pytest

import pypto_ir

SCRIPT = """
import pypto_ir.language.value as pl
import pypto_ir.language.value.distributed as pld
from pypto_ir.language.value.runtime import DistributedConfig, RunConfig

N, ROWS, WIDTH = {ranks}, {rows}, 64
CONFIG = RunConfig(platform="{platform}", distributed_config=DistributedConfig(device_ids=list(range(N))))

@pl.jit.incore
def kernel({parameters}):
    me = pld.rank(pld.get_comm_ctx(data))
    right = (me + 1) % N
{body}

@pl.jit.incore
def fetch({parameters}):
    right = (pld.rank(pld.get_comm_ctx(data)) + 1) % N
{then}
    y = pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)

@pl.jit
def first({parameters}):
    kernel(x, y, data, spare, signal)

@pl.jit
def last({parameters}):
    fetch(x, y, data, spare, signal)

@pl.jit.host
def main(x: pl.Tensor[[N, ROWS, WIDTH], pl.FP32], y: pl.Out[pl.Tensor[[N, ROWS, WIDTH], pl.FP32]]):
    data_memory = pld.alloc_window_buffer([ROWS, WIDTH], dtype=pl.FP32)
    spare_memory = pld.alloc_window_buffer([1, WIDTH], dtype=pl.FP32)
    signal_memory = pld.alloc_window_buffer({cells}, dtype=pl.INT32)
    data = pld.window(data_memory, [ROWS, WIDTH], dtype=pl.FP32)
    spare = pld.window(spare_memory, [1, WIDTH], dtype=pl.FP32)
    signal = pld.window(signal_memory, {cells}, dtype=pl.INT32)
    for r in pl.range(pld.world_size()):
        first(x[r], y[r], data, spare, signal, device=r)
    {on_host}
    for r in pl.range(pld.world_size()):
        last(x[r], y[r], data, spare, signal, device=r)
"""
PARAMETERS = (
    "x: pl.Tensor[[ROWS, WIDTH], pl.FP32], y: pl.Out[pl.Tensor[[ROWS, WIDTH], pl.FP32]], "
    "data: pld.DistributedTensor[[ROWS, WIDTH], pl.FP32], spare: pld.DistributedTensor[[1, WIDTH], pl.FP32], "
    "signal: pld.DistributedTensor[{cells}, pl.INT32]"
)
STAGE = "data = pl.store(pl.load(x, [0, 0], [ROWS, WIDTH]), [0, 0], data)\n"
STAGE_ROW = "spare = pl.store(pl.load(x, [0, 0], [1, WIDTH]), [0, 0], spare)\n"
PULL = "data = pl.store(pld.tile.remote_load(spare, peer=right, offsets=[0, 0], shape=[1, WIDTH]), [0, 0], data)\n"
BARRIER = "signal = pld.tensor.barrier(signal)\n"
NOTIFY = "pld.system.notify(signal, peer=right, offsets=[0, 0], value=1, op=pld.NotifyOp.AtomicAdd)\n"
WAIT = "pld.system.wait(signal, offsets=[0, 0], expected=1, cmp=pld.WaitCmp.Ge)\n"
ALLREDUCE = "data = pld.tensor.allreduce(data, signal, op=pld.ReduceOp.Sum)\n"

each_world = pytest.mark.parametrize("ranks", [2, 3, 8])


@pytest.fixture
def run(tmp_path):
    def run(body, ranks, rows=1, on_host="", then="", cells="[N, 1]"):
        """Each rank's input, and its `data` at the end."""
        path, platform = tmp_path / "program.py", "a5sim" if ranks % 2 else "a2a3sim"
        parts = {"body": textwrap.indent(body, "    "), "then": textwrap.indent(then, "    "), "cells": cells}
        parts["parameters"] = PARAMETERS.format(cells=cells)
        path.write_text(SCRIPT.format(ranks=ranks, rows=rows, on_host=on_host, platform=platform, **parts))
        program = runpy.run_path(str(path))
        x = np.random.default_rng(ranks).integers(-9, 9, (ranks, rows, 64)).astype(np.float32)
        y = np.zeros_like(x)
        with pypto_ir.options(checks="strict"):
            program["main"](x, y, config=program["CONFIG"])
        return x, y

    return run


@each_world
@pytest.mark.parametrize(
    ("body", "shift"),
    [(STAGE_ROW + BARRIER + PULL, -1), ("pld.tensor.put(data, peer=right, src=x)\n" + NOTIFY + WAIT, 1)],
    ids=["pull", "push"],
)
def test_ring_exchange(run, body, shift, ranks):
    x, y = run(body, ranks)
    np.testing.assert_array_equal(y, np.roll(x, shift, axis=0))


def own_rows_summed(x):
    return np.where(np.eye(len(x), dtype=bool)[..., None], x.sum(axis=0), x)


COLLECTIVES = {
    "allreduce": (STAGE, "data, signal, op=pld.ReduceOp.Max", lambda x: x.max(axis=0)),
    "broadcast": (STAGE, "data, signal, root=1", lambda x: x[1]),
    "allgather": (STAGE_ROW, "spare, data, signal", lambda x: x[:, 0]),
    "reduce_scatter": (STAGE, "data, signal, op=pld.ReduceOp.Sum", own_rows_summed),
}


@each_world
@pytest.mark.parametrize("level", ["kernel", "host"])
@pytest.mark.parametrize("name", COLLECTIVES)
def test_collective(run, name, level, ranks):
    stage, arguments, formula = COLLECTIVES[name]
    call = f"data = pld.tensor.{name}({arguments})"
    x, y = run(stage + call, ranks, ranks) if level == "kernel" else run(stage, ranks, ranks, call)
    np.testing.assert_array_equal(y, np.broadcast_to(formula(x), x.shape))


@each_world
def test_all_to_all(run, ranks):
    x, y = run("data = pld.tensor.all_to_all(x, data, signal)", ranks, ranks)
    np.testing.assert_array_equal(y, x.swapaxes(0, 1))


@each_world
def test_ring_allreduce(run, ranks):
    x, y = run(STAGE + 'data = pld.tensor.allreduce(data, signal, mode="ring")', ranks, cells="[2 * (N - 1), N]")
    np.testing.assert_array_equal(y, np.broadcast_to(x.sum(axis=0), x.shape))


@pytest.mark.parametrize(
    ("body", "kind", "lines", "words"),
    [
        (STAGE_ROW + PULL, "race", [STAGE_ROW, PULL], "put a barrier between"),
        (WAIT + NOTIFY, "deadlock", [WAIT], "notify before it waits"),
        (f"{STAGE}if me != 1:\n    {ALLREDUCE}", "deadlock", [ALLREDUCE], "rank 1 ended without calling it"),
        ("right = me + 1\n" + NOTIFY, "out-of-bounds", [NOTIFY], "rank 2 names rank 3"),
    ],
    ids=["missing barrier", "wait before notify", "skipped collective", "peer outside"],
)
def test_mistakes_are_reported_at_their_lines(run, body, kind, lines, words):
    with pytest.raises(pypto_ir.KernelError) as caught:
        run(body, 3)
    (finding,) = caught.value.findings
    assert finding.kind == kind
    assert {place.text().strip() for place in finding.locations} == {line.strip() for line in lines}
    assert words in finding.message


PRODUCT = """
a = pl.move(pl.load({}, [0, 0], [64, 64], target_memory=pl.MemorySpace.Mat), target_memory=pl.MemorySpace.Left)
b = pl.move(pl.load(x, [0, 0], [64, 64], target_memory=pl.MemorySpace.Mat), target_memory=pl.MemorySpace.Right)
data = pl.store(pl.matmul(a, b), [0, 0], data)
"""


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("meet", [NOTIFY + WAIT, BARRIER], ids=["signal", "barrier"])
def test_the_cube_core_follows_what_its_vector_core_waited_for(run, meet, ranks):
    x, y = run("pld.tensor.put(data, peer=right, src=x)", ranks, 64, then=meet + PRODUCT.format("data"))
    np.testing.assert_array_equal(y, np.roll(x, 1, axis=0) @ x)


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_barrier_publishes_what_the_cube_core_stored(run, ranks):
    fetch = "row = pld.tile.remote_load(data, peer=right, offsets=[0, 0], shape=[64, 64])\n"
    x, y = run(PRODUCT.format("x") + BARRIER, ranks, 64, then=fetch + BARRIER + "pl.store(row, [0, 0], data)")
    np.testing.assert_array_equal(y, np.roll(x @ x, -1, axis=0))
