"""How the CPU time and the peak memory of a checked launch grow with the ops executed, on 32 blocks.

Each measurement has a process of its own. Ops are tile instructions; the sync around them comes on top.
"""

import argparse
import resource
import subprocess
import sys
import time

import numpy as np

import pypto_ir
import pypto_ir.language as pl

BLOCKS, N, HALF, WINDOWS = 32, 32, 16, 8
Pipe, Space = pl.PipeType, pl.MemorySpace
Matrix = pl.Tensor[[pl.DYNAMIC, N], pl.DT_FP32]


def tiles(rows, space, address, mutexes, layout=None):
    kind = pl.TileType(shape=[rows, N], dtype=pl.DT_FP32, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=mutexes)


def first_row(trip):
    """Each block goes round and round its own windows, so the data is the same size however many ops run."""
    return (pl.get_block_idx() * WINDOWS + trip % WINDOWS) * N


@pl.jit(auto_mutex=True)
def vector(x: Matrix, out: Matrix, trips: pl.DT_INT64):
    inputs = tiles(N, Space.Vec, 0x0000, [0, 1])
    results = tiles(N, Space.Vec, 0x4000, [2, 3])
    with pl.section_vector():
        for trip in pl.range(0, trips):
            given = inputs.next()
            result = results.next()
            pl.load(given, x, [first_row(trip), 0])
            pl.mul(result, given, given)
            pl.store(out, result, [first_row(trip), 0])
            pl.system.bar_mte3()


@pl.jit(auto_mutex=True)
def cube(x: Matrix, out: Matrix, trips: pl.DT_INT64):
    stages = tiles(N, Space.Mat, 0, [0, 1])
    lefts = tiles(N, Space.Left, 0, [2, 3])
    rights = tiles(N, Space.Right, 0, [4, 5])
    accs = tiles(N, Space.Acc, 0, [6, 7])
    with pl.section_cube():
        for trip in pl.range(0, trips):
            staged = stages.next()
            left = lefts.next()
            right = rights.next()
            acc = accs.next()
            pl.load(staged, x, [first_row(trip), 0])
            pl.move(left, staged)
            pl.move(right, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [first_row(trip), 0])
            pl.system.bar_fix()


@pl.jit(auto_mutex=True)
def hybrid(x: Matrix, out: Matrix, trips: pl.DT_INT64):
    staged = tiles(N, Space.Mat, 0, [0]).current()
    product = tiles(HALF, Space.Vec, 0, [1]).current()
    with pl.section_cube():
        left = tiles(N, Space.Left, 0, [2]).current()
        right = tiles(N, Space.Right, 0, [3]).current()
        acc = tiles(N, Space.Acc, 0, [4]).current()
        for trip in pl.range(0, trips):
            pl.system.wait_cross_core(pipe=Pipe.MTE1, event_id=0)
            pl.move(left, staged)
            pl.move(right, staged)
            pl.matmul(acc, left, right)
            pl.move(product, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=Pipe.FIX, event_id=1)
    with pl.section_vector():
        half = tiles(HALF, Space.Vec, 0x2000, [5]).current()
        fractal = tiles(HALF, Space.Vec, 0x4000, [6], pl.NZ).current()
        result = tiles(HALF, Space.Vec, 0x6000, [7]).current()
        row = pl.get_subblock_idx() * HALF
        for trip in pl.range(0, trips):
            top = (pl.get_block_idx() // 2 * WINDOWS + trip % WINDOWS) * N + row
            pl.load(half, x, [top, 0])
            pl.move(fractal, half)
            pl.insert(staged, fractal, [row, 0])
            pl.system.set_cross_core(pipe=Pipe.MTE3, event_id=0)
            pl.system.wait_cross_core(pipe=Pipe.V, event_id=1)
            pl.relu(result, product)
            pl.store(out, result, [top, 0])
            pl.system.bar_mte3()


LOOPS = {
    # The kernel, the ops of one trip on one block, and what it makes of a window.
    "vector": (vector, 3, lambda x: x * x),
    "cube": (cube, 5, lambda x: x @ x),
    "hybrid": (hybrid, 14, lambda x: np.maximum(x @ x, 0)),
}


def launch(name, ops):
    """Print the ops executed, the CPU seconds of the launch, and the peak megabytes of this process."""
    kernel, ops_per_trip, formula = LOOPS[name]
    trips = max(WINDOWS, -(-ops // (ops_per_trip * BLOCKS)))
    x = np.random.default_rng(0).standard_normal((BLOCKS * WINDOWS * N, N), np.float32)
    out = np.zeros_like(x)
    kernel[None, 1](x, out, 1)  # compiles it
    start = time.process_time()
    with pypto_ir.options(threads=1):
        report = kernel[None, BLOCKS](x, out, trips)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    assert not report.findings
    np.testing.assert_allclose(out.reshape(-1, N, N), formula(x.reshape(-1, N, N)), atol=1e-3)
    print(trips * ops_per_trip * BLOCKS, seconds, peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", nargs="+", choices=LOOPS, default=list(LOOPS))
    parser.add_argument("--ops", nargs="+", type=int, default=[10**5, 10**6, 10**7])
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        launch(given.loops[0], given.ops[0])
        return
    print("| Loop | Ops | CPU, s | Per op, µs | Peak RSS, MB |\n|---|---|---|---|---|")
    for name in given.loops:
        for wanted in given.ops:
            command = [sys.executable, __file__, "--child", "--loops", name, "--ops", str(wanted)]
            ops, seconds, peak = map(float, subprocess.check_output(command).split())
            print(f"| {name} | {ops:,.0f} | {seconds:.2f} | {seconds / ops * 1e6:.1f} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
