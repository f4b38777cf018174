"""Random value-style programs against their NumPy twins: wrong values, findings and refusals."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.random_values import random_program

from pypto_ir import KernelError


def outcome_of(program):
    try:
        program.assert_right()
    except AssertionError as error:
        return "FAILED: wrong value", str(error)
    except KernelError as error:
        return "FAILED: finding or refusal", str(error)
    return "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each failing program, and all of its error")
    options = parser.parse_args()
    totals = Counter()
    for seed in range(options.first_seed, options.first_seed + options.programs):
        program = random_program(seed)
        outcome, error = outcome_of(program)
        totals.update(["programs", outcome])
        if error:
            detail = f"\n{program.cases}\n{program.source}{error}" if options.show else error.strip().splitlines()[0]
            print(f"seed {seed} on {program.platform}: {outcome}: {detail}", flush=True)
        if totals["programs"] % 250 == 0 or totals["programs"] == options.programs:
            print(dict(totals), flush=True)
    sys.exit(totals["right"] < totals["programs"])


if __name__ == "__main__":
    main()
