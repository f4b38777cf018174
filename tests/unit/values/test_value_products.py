"""Products whose valid rows fill fewer fractals than their tiles have, and what is done with them afterwards."""

import ml_dtypes
import numpy as np
import pytest
from support.value_programs import PLATFORMS, define, indented, run_strictly

from pypto_ir import KernelError

A, B = np.random.default_rng(0).integers(-3, 4, (2, 64, 64)).astype(np.float32)
UNTOUCHED = 999
PRELUDE = """\
short = pl.load(a, [0, 0], [64, 64], valid_shape=[{rows}, 64])
whole, right = pl.load(a, [0, 0], [64, 64]), pl.load(b, [0, 0], [64, 64])
"""


def entry(body, rows="live"):
    header = "@pl.jit\ndef main(a, b, out: pl.Out[pl.Tensor], live: pl.Scalar[pl.INDEX]):\n"
    scope = indented(PRELUDE.format(rows=rows), 2) + "\n" + indented(body, 2)
    return define(f"{header}    with pl.at(level=pl.Level.CORE_GROUP):\n{scope}\n")


def check(main, live, expected, platform, dtype=np.float32):
    out = np.full((64, 64), UNTOUCHED, np.int32 if dtype is np.int8 else np.float32)
    run_strictly(main, A.astype(dtype), B.astype(dtype), out, live, platform=platform)
    np.testing.assert_array_equal(out[: len(expected)], expected)
    assert (out[len(expected) :] == UNTOUCHED).all()


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    ("dtype", "rows"), [(np.float16, 1), (ml_dtypes.bfloat16, 16), (np.int8, 48), (np.float32, 49)]
)
def test_constant_rows(dtype, rows, platform):
    check(entry("out[:] = short @ right", rows), 0, A[:rows] @ B, platform, dtype)


def plus_first_rows(live):
    return A @ B + np.vstack([A[:live] @ B, np.zeros((64 - live, 64))])


FORMS = {
    "a bias": ("out[:] = pl.matmul_bias(short, right, b[0:1, :])", lambda live: A[:live] @ B + B[0]),
    "a vector op after it": ("out[:] = short @ right + 1.0", lambda live: A[:live] @ B + 1),
    "narrowed again": ("out[:] = pl.set_validshape(short @ right, live // 2, 64)", lambda live: A[: live // 2] @ B),
    "a whole product narrowed": ("out[:] = pl.set_validshape(whole @ right, live, 64) * 2.0", lambda n: A[:n] @ B * 2),
    "moved by hand": ("out[:] = pl.move(short, pl.Mem.Left) @ right", lambda live: A[:live] @ B),
    "a slice in Mat": (
        "out[0:32, :] = pl.move(short, Mat)[16:48, :] @ right",
        lambda live: A[:live][16:48] @ B,
    ),
    "a narrower sum": ("out[:] = pl.matmul_acc(whole @ right, short, right)", plus_first_rows),
    "a narrower sum of a tile that is still needed": (
        "acc = pl.matmul_acc(whole @ right, pl.set_validshape(whole, live, 64), right)\n"
        "out[:] = pl.matmul_acc(acc, whole, right)",
        lambda live: plus_first_rows(live) + A @ B,
    ),
    "rows that shrink from trip to trip": (
        """
        acc = pl.create_tile([64, 64], pl.FP32)
        for k in pl.range(2):
            part = pl.load(a, [0, 0], [64, 64], valid_shape=[64 - k * (64 - live), 64])
            acc = pl.matmul_acc(acc, part, right, init_cond=k == 0)
        out[:] = acc
        """,
        plus_first_rows,
    ),
    "a seed and init_cond": (
        """
        acc = pl.create_tile([64, 64], pl.FP32)
        for k in pl.range(3):
            acc = pl.matmul_acc(acc, short, right, init_cond=k == 0)
        out[:] = acc - 1.0
        """,
        lambda live: A[:live] @ B * 3 - 1,
    ),
    "a tail in K that may be empty": (
        "tail = pl.load(a, [0, 0], [64, 64], valid_shape=[64, live])\n"
        "out[:] = pl.matmul_acc(whole @ right, tail, right)",
        lambda live: A @ B + A[:, :live] @ B[:live],
    ),
    "merged through a branch": (
        "if live > 30:\n    acc = whole @ right\nelse:\n    acc = short @ right\n"
        "out[:] = pl.matmul_acc(acc, short, right)",
        lambda live: plus_first_rows(live) if live > 30 else A[:live] @ B * 2,
    ),
}


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", FORMS)
def test_run_time_rows(name, platform):
    body, expected = FORMS[name]
    main = entry(body)
    for live in (0, 3, 33, 64):
        check(main, live, expected(live), platform)


def test_a_sum_of_equal_rows_pads_nothing():
    def text(name):
        return str(entry(FORMS[name][0]).compile(A, B, A.copy(), 3).program)

    assert "fillpad" in text("rows that shrink from trip to trip")
    assert "fillpad" not in text("a seed and init_cond")


@pytest.mark.parametrize(
    "body",
    [
        "view = pl.set_validshape(first, 16, 64)\nacc = pl.matmul_acc(first, whole, right)\nout[:] = view",
        "acc = first\nfor k in pl.range(2):\n    acc = pl.matmul_acc(acc, whole, right)\nout[:] = first",
        "if live:\n    acc = pl.matmul_acc(first, whole, right)\nout[:] = first",
        "for k in pl.range(2):\n    out[:] = pl.matmul_acc(first, whole, right)",
    ],
)
def test_an_accumulator_is_not_read_after_a_sum_has_replaced_it(body):
    with pytest.raises(KernelError, match="has added to this accumulator in place"):
        entry(f"first = whole @ right\n{body}").compile(A, B, A.copy(), 3)


def test_it_may_be_read_in_the_other_arm():
    main = entry(
        "first = whole @ right\nif live:\n    out[:] = pl.matmul_acc(first, whole, right)\nelse:\n    out[:] = first"
    )
    for live in (0, 1):
        check(main, live, A @ B * (1 + live), "a2a3sim")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_infinity_stays_in_the_rows_of_a_narrower_sum(platform):
    main = entry("out[:] = pl.matmul_acc(whole @ whole, short, right)")
    ones, out = np.ones((2, 64, 64), np.float32)
    run_strictly(main, ones, np.full_like(ones, np.inf), out, 3, platform=platform)
    assert (out[:3] == np.inf).all() and (out[3:] == 64).all()
