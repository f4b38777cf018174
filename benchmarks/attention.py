"""The flash attention of examples/ on 32 blocks: its cost against NumPy, its memory, and its two kinds of sync."""

import argparse
import os
import resource
import statistics
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: the yardstick is one thread

import numpy as np
from simulation import cpu_seconds, example

import pypto_ir

EXAMPLE = example("flash_attention")
build, reference = EXAMPLE["build"], EXAMPLE["reference"]
BLOCKS, HEAD, TOLERANCE = 32, 128, 3e-3


def inputs(length):
    q, k, v = np.random.default_rng(0).standard_normal((3, length, HEAD), np.float32).astype(np.float16)
    return q, k, v, np.zeros_like(q)


@pypto_ir.options(threads=1)
def speed(length=2048, repeats=7):
    """Time NumPy and the launch in turns, so that both see the same noise."""
    q, k, v, out = inputs(length)
    launch = build(auto_sync=False)[None, BLOCKS]
    first = cpu_seconds(lambda: launch(q, k, v, out))
    np.testing.assert_allclose(out, reference(q, k, v), atol=TOLERANCE)
    calls = (lambda: reference(q, k, v), lambda: launch(q, k, v, out))
    rounds = [[cpu_seconds(call) for call in calls] for _ in range(repeats)]
    floor, checked = map(statistics.median, zip(*rounds, strict=True))
    print("| NumPy, ms | Checked, ms | Ratio | First launch, ms |\n|---|---|---|---|")
    print(f"| {floor * 1e3:.0f} | {checked * 1e3:.0f} | {checked / floor:.1f}x | {first * 1e3:.0f} |")


def long():
    speed(8192, repeats=3)


def threads(length=8192, repeats=5):
    """One host thread and two take turns. The times are by the wall clock, and the least of each."""
    q, k, v, out = inputs(length)
    launch = build(auto_sync=False)[None, BLOCKS]

    def wall_seconds(count):
        with pypto_ir.options(threads=count):
            start = time.perf_counter()
            launch(q, k, v, out)
            return time.perf_counter() - start

    one, two = map(min, zip(*([wall_seconds(1), wall_seconds(2)] for _ in range(repeats)), strict=True))
    np.testing.assert_allclose(out, reference(q, k, v), atol=TOLERANCE)
    print("| One thread, ms | Two threads, ms | Gain |\n|---|---|---|")
    print(f"| {one * 1e3:.0f} | {two * 1e3:.0f} | {one / two:.2f}x |")


def cycles(length=2048):
    print("| Kernel | By hand | `auto_sync` | Ratio |\n|---|---|---|---|")
    for causal in (False, True):
        counts = []
        for auto_sync in (False, True):
            q, k, v, out = inputs(length)
            with pypto_ir.options(checks="strict"):
                counts.append(build(auto_sync, causal)[None, BLOCKS](q, k, v, out).cycles)
            np.testing.assert_allclose(out, reference(q, k, v, causal), atol=TOLERANCE)
        print(f"| {'causal' if causal else 'full'} | {counts[0]:,} | {counts[1]:,} | {counts[1] / counts[0]:.3f} |")


def memory(length=8192):
    """Print the peak memory of the whole process, read before the reference is computed."""
    q, k, v, out = inputs(length)
    build(auto_sync=False)[None, BLOCKS](q, k, v, out)
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    np.testing.assert_allclose(out, reference(q, k, v), atol=TOLERANCE)
    print(f"{length}x{length}: {seconds:.1f} s of CPU, {peak:.0f} MB at the peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    measures = {measure.__name__: measure for measure in (speed, long, threads, cycles, memory)}
    parser.add_argument("measure", choices=measures)
    measures[parser.parse_args().measure]()
