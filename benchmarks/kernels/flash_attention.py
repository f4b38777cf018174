"""Flash attention with heads of 128: examples/plain_attention.py beside examples/flash_attention.py."""

import numpy as np

from kernels.common import COSTS, F16, Case, example

PLAIN, BY_HAND = example("plain_attention"), example("flash_attention")
T = PLAIN["T"]


class WithoutMask:
    """The hand-written kernel computes its mask in registers, so it takes none."""

    def __init__(self, kernel):
        self._kernel = kernel

    def __getitem__(self, grid):
        return lambda q, k, v, _, out: self._kernel[grid](q, k, v, out)


def case(causal):
    def inputs(rng, blocks):
        return [*rng.standard_normal((3, max(8, blocks) * T, T), np.float32).astype(np.float16), PLAIN["MASK"]]

    def floors(blocks, q, k, *_):
        steps = [row + 1 if causal else len(k) // T for row in range(len(q) // T)]
        most = max(sum(steps[block::blocks]) for block in range(blocks))
        return {"M": most * 2 * COSTS.matmul(T, T, T, F16), "FIX": most * 2 * T * T * 4 / COSTS.default_copy.bandwidth}

    return Case(
        PLAIN["plain_attention"](causal),
        lambda: [WithoutMask(BY_HAND["build"](False, causal))],
        inputs,
        lambda q, k, v, _: PLAIN["reference"](q, k, v, causal).astype(np.float16),
        floors,
        atol=4e-3,
    )


CASE = case(causal=False)
