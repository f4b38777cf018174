"""A loop over a tuple is unrolled, and a valid shape that a run-time index would lose is reported."""

import numpy as np
import pytest
from support.sources import define
from support.value_programs import indented

from pypto_ir import KernelError

KERNEL = """
@pl.jit(auto_sync=True)
def kernel(x: pl.Tensor[[8, 8], pl.DT_FP32], out: pl.Tensor[[8, 8], pl.DT_FP32], n: pl.DT_INT64):
    with pl.section_vector():
        a, b = [pl.make_tile(pl.TileType([8, 8], pl.DT_FP32)) for _ in range(2)]
{}
"""
DOUBLE = "\npl.load(a, x, [0, 0])\npl.add(b, a, a)\npl.store(out, b, [0, 0])"
THROUGH_AN_INDEX = "both = (a, b)\nfor i in pl.range(2):\n    pl.set_validshape(both[i], [3, 8])"


def launch(body):
    out = np.zeros((8, 8), np.float32)
    report = define(KERNEL.format(indented(body, 2)))["kernel"](np.ones_like(out), out, 3)
    return out[:, 0].tolist(), report.findings


@pytest.mark.parametrize(
    "loop",
    [
        "for t in a, b:\n    pl.set_validshape(t, [3, 8])",
        "for t, rows in zip([a, b], (n, 3)):\n    pl.set_validshape(t, [rows, 8])",
        "for place, t in enumerate((a, b)):\n    if n > place:\n        pl.set_validshape(t, [n, 8])",
        "rows = 0\nfor i in pl.range(n):\n    for step in (2, -1):\n        rows += step\n"
        "for t in a, b:\n    for i in pl.range(9):\n        pl.set_validshape(t, [rows, 8])\n        break",
    ],
)
def test_each_tile_itself_is_reached(loop):
    assert launch(loop + DOUBLE) == ([2, 2, 2, 0, 0, 0, 0, 0], [])


def test_a_jump_out_of_an_unrolled_loop_is_refused():
    with pytest.raises(KernelError, match="cannot hold a `break`"):
        launch("for i in pl.range(2):\n    for t in a, b:\n        if n > 0:\n            break")


def test_a_valid_shape_that_nothing_would_see_is_refused():
    with pytest.raises(KernelError, match="gives a copy"):
        launch(THROUGH_AN_INDEX + DOUBLE)


def test_a_valid_shape_that_only_some_uses_see_is_a_warning():
    _, findings = launch(THROUGH_AN_INDEX + "\n    pl.expands(both[i], 0.0)" + DOUBLE)
    assert findings and all("gives a copy" in finding.message for finding in findings)


def test_a_kernel_that_keeps_to_the_index_is_clean():
    body = "\n    pl.load(both[i], x, [0, 0])\n    pl.store(out, both[i], [3 * i, 0])"
    assert launch(THROUGH_AN_INDEX + body) == ([1, 1, 1, 1, 1, 1, 0, 0], [])


def test_a_tile_may_be_used_by_name_before_its_copy_is_narrowed():
    body = "\n    pl.load(both[i], x, [0, 0])\n    pl.store(out, both[i], [3 * i, 0])"
    assert launch("pl.expands(a, 0.0)\n" + THROUGH_AN_INDEX + body) == ([1, 1, 1, 1, 1, 1, 0, 0], [])
