"""`assemble` into a tile that is only partly valid."""

import numpy as np
import pytest
from support.value_programs import PLATFORMS, define, run_strictly, scoped, uniform

from pypto_ir import KernelError

X, Y = uniform(32, 32), uniform(32, 32, seed=1)


def assembled(held, added, corner, live=0, platform=PLATFORMS[0]):
    main = define(f"""
@pl.jit
def main(x, y, out: pl.Out[pl.Tensor], live: pl.Scalar[pl.INDEX]):
    with pl.at(level=pl.Level.CORE_GROUP):
        whole = pl.load(x, [0, 0], [32, 32], valid_shape=[{held}])
        part = pl.load(y, [0, 0], [16, 32], valid_shape=[{added}])
        out[:] = pl.assemble(whole, part, [{corner}]) * 2.0
""")
    out = np.zeros_like(X)
    run_strictly(main, X, Y, out, live, platform=platform)
    return out


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    ("held", "added", "corner", "live", "expected"),
    [
        ("8, 32", "16, 32", "8, 0", 0, np.vstack([X[:8], Y[:16]])),
        ("live, 32", "5, 32", "live, 0", 3, np.vstack([X[:3], Y[:5]])),
        ("live, 32", "5, 8", "0, 0", 0, Y[:5, :8]),
        ("8, 16", "live, 32", "16, 0", 0, X[:8, :16]),
        ("24, 32", "4, 32", "8, 0", 0, np.vstack([X[:8], Y[:4], X[12:24]])),
    ],
)
def test_the_valid_shape_holds_both_tiles(held, added, corner, live, expected, platform):
    padding = [(0, 32 - size) for size in expected.shape]
    np.testing.assert_array_equal(assembled(held, added, corner, live, platform), np.pad(expected * 2, padding))


@pytest.mark.parametrize(("held", "added"), [("4, 32", "16, 32"), ("8, 32", "16, 8"), ("live, 32", "16, 32")])
def test_a_gap_or_a_step_is_reported(held, added):
    with pytest.raises(KernelError, match="form no box together"):
        assembled(held, added, "8, 0", live=7)


def test_a_loop_appends_rows():
    main = scoped("""
        t = pl.load(x, [0, 0], [32, 32], valid_shape=[8, 32])
        for i in pl.range(1, 3):
            t = pl.assemble(t, pl.load(y, [8 * i, 0], [8, 32]), [8 * i, 0])
        out[:] = t
    """)
    out = np.zeros_like(X)
    run_strictly(main, X, Y, out)
    np.testing.assert_array_equal(out, np.vstack([X[:8], Y[8:24], np.zeros((8, 32))]))
