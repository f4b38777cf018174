"""The cost of a checked launch, as a multiple of NumPy on whole arrays in the same run."""

import argparse
import os
import runpy
import statistics
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: the yardstick is one thread

import numpy as np

import pypto_ir
import pypto_ir.compat
import pypto_ir.language as pl

Space = pl.MemorySpace
Singles = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
Halves = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
ROWS, COLS, T = 64, 128, 128


def double_buffer(shape, dtype, space, address, mutex):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex, mutex + 1])


@pl.jit(auto_mutex=True)
def add(x: Singles, y: Singles, out: Singles):
    xs = double_buffer([ROWS, COLS], pl.DT_FP32, Space.Vec, 0x00000, 0)
    ys = double_buffer([ROWS, COLS], pl.DT_FP32, Space.Vec, 0x10000, 2)
    sums = double_buffer([ROWS, COLS], pl.DT_FP32, Space.Vec, 0x20000, 4)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            for col in pl.range(0, x.shape[1], COLS):
                a = xs.next()
                b = ys.next()
                total = sums.next()
                pl.load(a, x, [row, col])
                pl.load(b, y, [row, col])
                pl.add(total, a, b)
                pl.store(out, total, [row, col])


@pl.jit(auto_mutex=True)
def matmul(a: Halves, b: Halves, out: Singles):
    a_stages = double_buffer([T, T], pl.DT_FP16, Space.Mat, 0x00000, 0)
    b_stages = double_buffer([T, T], pl.DT_FP16, Space.Mat, 0x10000, 2)
    lefts = double_buffer([T, T], pl.DT_FP16, Space.Left, 0, 4)
    rights = double_buffer([T, T], pl.DT_FP16, Space.Right, 0, 6)
    accs = double_buffer([T, T], pl.DT_FP32, Space.Acc, 0, 8)
    with pl.section_cube():
        across = b.shape[1] // T
        for tile in pl.range(pl.get_block_idx(), a.shape[0] // T * across, pl.get_block_num()):
            row = tile // across * T
            col = tile % across * T
            acc = accs.next()
            for k in pl.range(0, a.shape[1], T):
                a_l1 = a_stages.next()
                b_l1 = b_stages.next()
                left = lefts.next()
                right = rights.next()
                pl.load(a_l1, a, [row, k])
                pl.load(b_l1, b, [k, col])
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                if k == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
            pl.store(out, acc, [row, col])


def add_workload(rng):
    """fp32 4096x4096 in 64x128 tiles, on 64 vector cores."""
    x, y = rng.standard_normal((2, 4096, 4096), np.float32)
    out = np.zeros_like(x)
    return lambda: add[None, 64](x, y, out), lambda: x + y, out


def matmul_workload(rng):
    """fp16 1024^3 into fp32 in 128^3 tiles, on 32 cube cores."""
    a, b = rng.standard_normal((2, 1024, 1024)).astype(np.float16)
    out = np.zeros(a.shape, np.float32)
    return lambda: matmul[None, 32](a, b, out), lambda: a.astype(np.float32) @ b.astype(np.float32), out


def example(name):
    """Load one of the examples, and return its globals."""
    pypto_ir.compat.install()
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def softmax_workload(rng):
    """fp32 4096x1024 in 8x1024 tiles, in a vector function on 64 vector cores."""
    defined, x = example("vf_softmax"), rng.standard_normal((4096, 1024), np.float32)
    out = np.zeros_like(x)
    return lambda: defined["softmax"][None, 64](x, out), lambda: defined["reference"](x), out


WORKLOADS = {"add": add_workload, "matmul": matmul_workload, "softmax": softmax_workload}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def measure(workload, repeats):
    """Return the median times of NumPy, a checked launch and an unchecked one, which run in turns."""
    launch, reference, out = workload(np.random.default_rng(0))

    def unchecked():
        with pypto_ir.options(checks="off"):
            launch()

    launch()
    np.testing.assert_allclose(out, reference(), rtol=1e-3, atol=1e-3 * np.abs(out).mean())
    rounds = [[cpu_seconds(call) for call in (reference, launch, unchecked)] for _ in range(repeats)]
    return map(statistics.median, zip(*rounds, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    print("| Workload | NumPy, ms | Checked, ms | Ratio | Unchecked, ms | Ratio |\n|---|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        with pypto_ir.options(threads=1):
            floor, *launches = measure(workload, repeats)
        cells = " | ".join(f"{seconds * 1e3:.0f} | {seconds / floor:.1f}x" for seconds in launches)
        print(f"| {name} | {floor * 1e3:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
