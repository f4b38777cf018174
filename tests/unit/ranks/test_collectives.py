"""Each collective against NumPy, in a kernel and from the host."""

import numpy as np
import pytest
from support.worlds import Run

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.system import ranks as ops
from pypto_ir.settings import Settings
from pypto_ir.sim.ranks.host_collectives import submit_collective
from pypto_ir.sim.ranks.world import World
from pypto_ir.target import DType

each_world = pytest.mark.parametrize("ranks", [2, 3, 8])
FOLDS = {"Sum": np.sum, "Max": np.max, "Min": np.min, "Prod": np.prod}
STAGE, FETCH = "system.put %data, %x, %me\n", "\nsystem.get %y, %data, %me"


def result_of(body, ranks, **details):
    done = Run([body + FETCH] * ranks, **details)
    assert done.found == []
    assert not done.signal.any()
    return done.x, done.y


@each_world
@pytest.mark.parametrize("mode", ["mesh", "ring"])
@pytest.mark.parametrize("op", FOLDS)
def test_allreduce(op, mode, ranks):
    cells = (2 * (ranks - 1), ranks) if mode == "ring" else None
    x, y = result_of(f"{STAGE}system.allreduce %data, %signal, op = {op}, mode = {mode}", ranks, rows=2, cells=cells)
    np.testing.assert_array_equal(y, np.broadcast_to(FOLDS[op](x, axis=0), x.shape))


@each_world
def test_broadcast_then_allreduce_on_one_signal(ranks):
    x, y = result_of(f"{STAGE}system.broadcast %data, %signal, 1\nsystem.allreduce %data, %signal", ranks)
    np.testing.assert_array_equal(y, np.broadcast_to(ranks * x[1], x.shape))


@each_world
def test_reduce_scatter(ranks):
    x, y = result_of(STAGE + "system.reduce_scatter %data, %signal", ranks, rows=ranks)
    expected, own = x.copy(), np.arange(ranks)
    expected[own, own] = x.sum(axis=0)
    np.testing.assert_array_equal(y, expected)


@each_world
def test_all_to_all(ranks):
    x, y = result_of("system.all_to_all %x, %data, %signal", ranks, rows=ranks)
    np.testing.assert_array_equal(y, x.swapaxes(0, 1))


def test_a_ring_needs_its_larger_signal():
    done = Run(["system.allreduce %data, %signal, mode = ring // @ring"] * 3)
    assert done.found == ["out-of-bounds ring"]
    assert "make it [4, 3]" in done.text


class Host:
    def __init__(self, ranks):
        self.world = World(ranks, Settings(checks="strict"))
        self.signal = self.window(np.zeros((ranks, ranks), np.int32), DType.INT32)

    def window(self, values, dtype):
        window = self.world.allocate_window(values[0].nbytes)
        for copy, own in zip(window.copies, values, strict=True):
            copy[:] = own.reshape(-1).view(np.uint8)
        return window.view(values.shape[1:]), dtype

    def run(self, kind, **arguments):
        submit_collective(self.world, kind, arch="a2a3", **arguments)
        assert self.world.run().findings == []
        return np.stack(arguments["target"][0].window.copies)


@each_world
@pytest.mark.parametrize("core_num", [1, 4])
def test_host_allreduce_of_a_ragged_size_needs_no_signal(ranks, core_num):
    x, host = np.random.default_rng(0).integers(-9, 9, (ranks, 1, 13)).astype(np.float16), Host(ranks)
    y = host.run(ops.AllReduceOp, target=host.window(x, DType.FP16), core_num=core_num)
    np.testing.assert_array_equal(y.view(np.float16), np.tile(x.sum(axis=0), (ranks, 1)))


@each_world
def test_host_allgather(ranks):
    x, host = np.arange(ranks * 5, dtype=np.float32).reshape(ranks, 1, 5), Host(ranks)
    target = host.window(np.zeros((ranks, ranks, 5), np.float32), DType.FP32)
    y = host.run(ops.AllGatherOp, source=host.window(x, DType.FP32), target=target, signal=host.signal)
    np.testing.assert_array_equal(y.view(np.float32), np.tile(x.ravel(), (ranks, 1)))


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        (ops.AllReduceOp, {"core_num": 49}, "more than a rank's 48 vector cores"),
        (ops.AllReduceOp, {"mode": ops.Schedule.ring, "signal": None}, "has no `signal`"),
        (ops.AllReduceOp, {"mode": ops.Schedule.ring, "op": ops.Reduction.Max}, "only sums fp32"),
        (ops.ReduceScatterOp, {"op": ops.Reduction.Max}, "has no Max form"),
    ],
)
def test_host_refusals(kind, options, words):
    host = Host(2)
    with pytest.raises(KernelError, match=words):
        host.run(
            kind,
            **{"target": host.window(np.zeros((2, 2, 8), np.float32), DType.FP32), "signal": host.signal} | options,
        )


@each_world
def test_host_all_to_all(ranks):
    x, host = np.arange(ranks * ranks * 3, dtype=np.int32).reshape(ranks, ranks, 3), Host(ranks)
    source, target = (host.window(values, DType.INT32) for values in (x, np.zeros_like(x)))
    y = host.run(ops.AllToAllOp, source=source, target=target, signal=host.signal)
    np.testing.assert_array_equal(y.view(np.int32).reshape(x.shape), x.swapaxes(0, 1))


@each_world
def test_host_ring_with_fewer_elements_than_ranks(ranks):
    x, host = np.arange(ranks, dtype=np.float32).reshape(ranks, 1), Host(ranks)
    signal = host.window(np.zeros((ranks, 2 * ranks - 1, ranks), np.int32), DType.INT32)
    y = host.run(ops.AllReduceOp, target=host.window(x, DType.FP32), signal=signal, mode=ops.Schedule.ring)
    np.testing.assert_array_equal(y.view(np.float32), np.full_like(x, x.sum()))
