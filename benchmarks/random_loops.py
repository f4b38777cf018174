"""Runs random plain loops fused and pipelined, against NumPy and against the same kernels with one buffer."""

import argparse
import statistics
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.random_loops import TRIP_COUNTS, RandomLoop

from pypto_ir import KernelError

TOLERANCE = 1.02


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the first program instead")
    options = parser.parse_args()
    if options.show:
        return print(RandomLoop(options.first_seed).source)
    totals, longest, worst = Counter(), [], 0
    for seed in range(options.first_seed, options.first_seed + options.programs):
        loop = RandomLoop(seed)
        totals["programs"] += 1
        try:
            ratios = [fast / plain for plain, fast in zip(loop.cycles(1), loop.cycles(loop.buffers), strict=True)]
        except (AssertionError, KernelError) as error:
            totals["FAILED"] += 1
            print(f"seed {seed}: {str(error).strip().splitlines()[0]}", flush=True)
            continue
        longest.append(ratios[-1])
        worst = max(worst, *ratios)
        if max(ratios) > TOLERANCE:
            totals["SLOWER"] += 1
            print(
                f"seed {seed}:",
                *(f"{it:.3f}x at {n} trips;" for n, it in zip(TRIP_COUNTS, ratios, strict=True)),
                flush=True,
            )
    mean = statistics.geometric_mean(longest or [1])
    print(f"{dict(totals)}; cycles at worst {worst:.3f}x, and {mean:.3f}x in the mean at {TRIP_COUNTS[-1]} trips")
    sys.exit(len(totals) > 1)


if __name__ == "__main__":
    main()
