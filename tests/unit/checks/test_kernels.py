"""Whole kernels: the faulty one is reported at its lines, and the fix that the finding names clears it."""

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl

Matrix = pl.Tensor[[64, 256], pl.DT_FP32]
Pipe = pl.PipeType
WINDOW = pl.TileType(shape=[64, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)


def hand_over(source, sink):
    pl.system.sync_src(set_pipe=source, wait_pipe=sink, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=sink, event_id=0)


def launch(kernel, blocks=1, x=None):
    x = np.arange(64 * 256, dtype=np.float32).reshape(64, 256) if x is None else x
    with pypto_ir.options(checks="warn"):
        return kernel[None, blocks](x, np.zeros_like(x)).findings


def summary(findings):
    return [(it.kind, *(place.excerpt().split("(")[0] for place in it.locations)) for it in findings]


@pytest.mark.parametrize("fixed", [False, True])
def test_missing_flag(fixed):
    @pl.jit(auto_mutex=False)
    def kernel(x: Matrix, out: Matrix):
        tile = pl.make_tile(WINDOW, addr=0)
        with pl.section_vector():
            pl.load(tile, x, [0, 0])
            if fixed:
                hand_over(Pipe.MTE2, Pipe.V)
            pl.relu(tile, tile)
            hand_over(Pipe.V, Pipe.MTE3)
            hand_over(Pipe.MTE2, Pipe.MTE3)
            pl.store(out, tile, [0, 0])

    findings = launch(kernel)
    assert summary(findings) == ([] if fixed else [("race", "pl.load", "pl.relu")])
    assert all(f"MTE2 -> V after line {it.locations[0].line}" in it.message for it in findings)


@pytest.mark.parametrize(("step", "equal", "races"), [(64, False, False), (56, False, True), (56, True, True)])
def test_blocks_that_store_interleaved_windows(step, equal, races):
    @pl.jit(auto_mutex=False)
    def kernel(x: Matrix, out: Matrix):
        tile = pl.make_tile(WINDOW, addr=0)
        with pl.section_vector():
            pl.load(tile, x, [0, pl.get_block_idx() * 64])
            hand_over(Pipe.MTE2, Pipe.MTE3)
            pl.store(out, tile, [0, pl.get_block_idx() * step])

    findings = launch(kernel, 4, np.ones((64, 256), np.float32) if equal else None)
    assert summary(findings) == ([("race", "pl.store", "pl.store")] if races else [])
    assert all("2048 bytes in 64 runs" in it.message for it in findings)


@pytest.mark.parametrize("fixed", [False, True])
def test_warnings(fixed):
    @pl.jit(auto_mutex=False)
    def kernel(x: Matrix, out: Matrix):
        tile = pl.make_tile(WINDOW, addr=0)
        other = pl.make_tile(WINDOW, addr=0x8000)
        with pl.section_vector():
            pl.load(tile, x, [0, 0])
            if fixed:
                pl.system.bar_mte2()
                pl.load(other, x, [0, 0])
            pl.load(tile, x, [0, 64])
            hand_over(Pipe.MTE2, Pipe.S)
            pl.setval(tile, 3, 1.0)
            if fixed:
                hand_over(Pipe.S, Pipe.V)
            pl.add(tile, tile, other)
            hand_over(Pipe.V, Pipe.MTE3)
            pl.store(out, tile, [0, 0])

    expected = [
        ("pipe-overlap", "pl.load", "pl.load"),
        ("scalar-order", "pl.setval", "pl.add"),
        ("scalar-order", "pl.setval", "pl.store"),
        ("uninitialised", "pl.add", "pl.store"),
    ]
    assert summary(launch(kernel)) == ([] if fixed else expected)
