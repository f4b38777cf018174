"""An offset that leaves a loop or a section of the kernel still bounds what a vector function touches."""

import numpy as np
import pytest
from support.sources import define
from support.vf_kernels import ROW_TILE, Rows, X, effects

import pypto_ir


@pytest.mark.parametrize(
    ("loop", "rows"),
    [
        ("for i in pl.range(n): row = 3", [1, 3, 3, 3]),
        ("for i in pl.range(n):\n    if i == 2:\n        row = 3\n        break\n    row = 2", [1, 2, 2, 3]),
        ("while n > row: row = pl.min(row + 1, 3)", [1, 1, 2, 3]),
    ],
)
def test_an_offset_that_a_loop_leaves(loop, rows):
    loop = loop.replace("\n", "\n" + " " * 12)
    source = f"""
        @pl.vector_function
        def copy(source, target, row):
            every = pl.vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            values = pl.vf.load_align(source, row * 64)
            pl.vf.store_align(target, values, every)

        @pl.jit(auto_sync=True)
        def kernel(x: Rows, out: Rows, n: pl.DT_INT64):
            source, target = pl.make_tile(ROW_TILE, addr=0), pl.make_tile(ROW_TILE, addr=0x1000)
            row = 1
            {loop}
            with pl.section_vector():
                pl.load(source, x, [0, 0])
                pl.load(target, x, [0, 0])
                copy(source, target, row)
                pl.store(out, target, [0, 0])
    """
    kernel = define(source, Rows=Rows, ROW_TILE=ROW_TILE)["kernel"]
    assert [span for (_, role), span in effects(kernel)[0].items() if role == "r"] == [(256, 4 * 256)]
    for n, row in enumerate(rows):
        with pypto_ir.options(checks="strict"):
            kernel(X, out := np.zeros_like(X), n)
        np.testing.assert_array_equal(out[0], X[row])
