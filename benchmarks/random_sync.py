"""Runs random kernels under automatic sync, and counts wrong values, findings, proofs and redundant flags."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.random_kernels import random_kernel
from support.random_kernels.mutation import is_caught, without_each_pair
from support.random_kernels.planned import features, planned_kernel

from pypto_ir import KernelError
from pypto_ir.passes.verify_sync import Answer, verify_sync


def outcomes(seed, mutates):
    kernel = random_kernel(seed)
    yield "programs"
    try:
        module = kernel.compile(stop_after="assign-event-ids")
        yield from {"with a fallback" for remark in kernel.remarks if "bar_all" in remark.message}
        yield f"verify-sync: {verify_sync(module).answer.name.lower()}"
        kernel.assert_right(kernel.compile(module=module, start_at="convert-to-interp"))
    except (AssertionError, KernelError):
        yield "FAILED: wrong value or finding"
        return
    if mutates and (mutant := next(without_each_pair(kernel, shuffled=True), None)):
        yield "pairs deleted"
        if not is_caught(kernel, mutant):
            yield "pairs deleted with no finding"
        elif verify_sync(mutant).answer is Answer.PROVED:
            yield "FAILED: proved, yet faulty"


def planned_outcomes(seed):
    yield "programs"
    try:
        kernel, module = planned_kernel(seed)
        kernel.compile(module=module, stop_after="multi-buffer")
        yield from {"with fewer buffers" for remark in kernel.remarks if "get fewer" in remark.message}
        yield from features(module)
        kernel.assert_right(kernel.compile(module=module, start_at="plan-memory"), cases=2)
    except (AssertionError, KernelError):
        yield "FAILED: wrong value, finding or refusal"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--delete-every", type=int, default=11, help="delete one pair from every N-th program")
    parser.add_argument(
        "--planned", action="store_true", help="leave out addresses, and multi-buffer in tight memory on both targets"
    )
    options = parser.parse_args()
    totals = Counter()
    for seed in range(options.first_seed, options.first_seed + options.programs):
        for outcome in planned_outcomes(seed) if options.planned else outcomes(seed, seed % options.delete_every == 0):
            totals[outcome] += 1
            if outcome.startswith("FAILED") or outcome.endswith("no finding"):
                print(f"seed {seed}: {outcome}", flush=True)
        if totals["programs"] % 250 == 0 or totals["programs"] == options.programs:
            print(dict(totals), flush=True)
    sys.exit(any(outcome.startswith("FAILED") for outcome in totals))


if __name__ == "__main__":
    main()
