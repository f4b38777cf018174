"""Runs seeds for a while, and shows the first case of each distinct fault."""

import argparse
import faulthandler
import itertools
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from support.fuzzing.cases import FAMILIES
from support.fuzzing.outcomes import Hang


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="a folder for the text of each case that is shown")
    args = parser.parse_args()
    faulthandler.enable()
    counts, faults, end = Counter(), set(), time.monotonic() + args.seconds
    for seed, family in zip(itertools.count(args.first_seed), itertools.cycle(args.families)):
        if time.monotonic() > end:
            break
        faulthandler.dump_traceback_later(60, exit=True)  # native code does not see the signal that stops a case
        case = FAMILIES[family](seed)
        try:
            counts[family, case.run()] += 1
        except (Exception, Hang) as error:
            counts[family, "FAULT"] += 1
            frames = [it for it in traceback.extract_tb(error.__traceback__) if "pypto_ir" in it.filename][-3:]
            places = [f"{it.filename.rpartition('pypto_ir/')[2]}:{it.lineno}" for it in frames]
            if (key := (type(error), places[-1] if places else str(error)[-40:])) not in faults:
                faults.add(key)
                print(
                    f"{family} {seed}: {type(error).__name__}: {str(error)[:200]}\n    {' '.join(places)}", flush=True
                )
                if args.keep:
                    (args.keep / f"{family}-{seed}.txt").write_text(case.text, encoding="utf-8")
    for (family, result), count in sorted(counts.items()):
        print(f"{count:>7} {family} {result}")
    return bool(faults)


sys.exit(main())
