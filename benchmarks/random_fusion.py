"""Random loops of tile ops, fused and not, against their NumPy twins: wrong values, findings and modelled cycles."""

import argparse
import statistics
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.random_fusion import Program

from pypto_ir import KernelError

SLOWEST = 1.02


def outcome_of(program, ratios):
    cycles = {}
    for fuse, name in (False, "unfused"), (True, "fused"):
        try:
            cycles[fuse] = program.run(fuse)
        except AssertionError as error:
            return f"FAILED: wrong value {name}", str(error)
        except KernelError as error:
            return f"FAILED: finding or refusal {name}", str(error)
    ratios.append(ratio := cycles[True] / cycles[False])
    if ratio > SLOWEST:
        return "FAILED: slower", f"{cycles[True]} cycles against {cycles[False]}"
    return "right and faster" if ratio < 1 else "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each failing program, and all of its error")
    options = parser.parse_args()
    totals, ratios, failed = Counter(), [], False
    for seed in range(options.first_seed, options.first_seed + options.programs):
        program = Program(seed)
        outcome, error = outcome_of(program, ratios)
        totals.update(["programs", outcome])
        if error:
            detail = f"{program.options}\n{program.source}{error}" if options.show else error.strip().splitlines()[0]
            print(f"seed {seed}: {outcome}: {detail}", flush=True)
            failed = True
        if ratios and (totals["programs"] % 100 == 0 or totals["programs"] == options.programs):
            spread = f"{statistics.geometric_mean(ratios):.3f} in the geometric mean, {max(ratios):.3f} at worst"
            print(f"{dict(totals)}; fused cycles over unfused: {spread}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
