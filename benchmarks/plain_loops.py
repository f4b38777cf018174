"""The modelled cycles of plain loops of tile ops, beside the best hand-written version and the busiest pipe's floor."""

import argparse
import sys
from importlib import import_module

import numpy as np

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.diagnostics import collect_remarks

CASES = ("softmax", "layer_norm", "rms_norm", "gelu", "rope")
CASES += ("flash_attention", "causal_attention", "paged_attention", "swiglu")
"""Modules of `kernels/`."""


def cycles_of(kernel, blocks, case, inputs, expected):
    out = np.full_like(expected, np.nan)
    with pypto_ir.options(checks="strict"), collect_remarks():
        report = kernel[None, blocks](*inputs, out)
    np.testing.assert_allclose(out, expected, rtol=case.rtol, atol=case.atol)
    return report.cycles


def measure(name, block_counts):
    """Print a row for each number of blocks, and yield its ratio."""
    case = import_module(f"kernels.{name}").CASE
    unfused, plain = (pl.jit(case.plain, multi_buffer=case.buffers, fuse=fuse) for fuse in (False, None))
    experts = case.by_hand()
    for blocks in block_counts:
        inputs = case.inputs(np.random.default_rng(0), blocks)
        expected = case.reference(*inputs)
        slow, fast, *by_hand = (cycles_of(it, blocks, case, inputs, expected) for it in (unfused, plain, *experts))
        pipe, floor = max(case.floors(blocks, *inputs, expected).items(), key=lambda entry: entry[1])
        ratio = round(fast / min(by_hand), 3)
        print(f"| {name} | {blocks} | {slow:,} | {fast:,} | {min(by_hand):,} | {ratio:.3f} | {floor:,.0f} ({pipe}) |")
        yield ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"some of {', '.join(CASES)}; by default all")
    parser.add_argument("--blocks", type=int, nargs="+", default=[1, 32])
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; use {', '.join(CASES)}")
    print("| Kernel | Blocks | Unfused | Plain | By hand | Ratio | Floor |\n|---|--:|--:|--:|--:|--:|--:|")
    sys.exit(max(ratio for name in options.cases or CASES for ratio in measure(name, options.blocks)) > 1)


if __name__ == "__main__":
    main()
