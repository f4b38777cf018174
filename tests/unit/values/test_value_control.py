"""Scalars, views and loops around kernels, and the scalar calls within them."""

import numpy as np
import pytest
from support.value_programs import define, indented, run_strictly

from pypto_ir import KernelError

X = np.arange(32, dtype=np.float32).reshape(4, 8)
AT = "with pl.at(level=pl.Level.CORE_GROUP):"
COPY_ROWS = f"{AT} pl.store(pl.load(x, [0, 0], [i, 8]), [0, 0], out)"
HELPERS = f"""
@pl.jit.inline
def copy_rows(i, x, out):
    {COPY_ROWS}

def count():
    for i in pl.range(3):
        pass
"""


def entry(body):
    return define(f"{HELPERS}\n@pl.jit\ndef main(x, out: pl.Out[pl.Tensor], n: pl.INT32):\n{indented(body, 1)}\n")


def run(body):
    """What the body returns, and `out`, for n = 3."""
    out = np.zeros_like(X)
    return run_strictly(entry(body), X, out, 3), out


def fill(value, row=0):
    return f"{AT} pl.store(pl.full([1, 8], pl.FP32, {value}), [{row}, 0], out)"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("pl.reshape(x, [2, 16])[1]", X.reshape(2, 16)[1]),
        ("pl.reshape(x[1:3], [4, 4])[:, 1:3]", X[1:3].reshape(4, 4)[:, 1:3]),
        ("pl.dim(x, 1), pl.tensor.dim(x, -2)", (8, 4)),
        ("-7 // 2, -7 % 2, 7 // -2, 7 % -2", (-3, -1, -3, 1)),
        ("not x", False),
    ],
)
def test_an_expression_outside_a_kernel(expression, expected):
    np.testing.assert_array_equal(run(f"return {expression}")[0], expected)


SCALARS = {
    "pl.cast(-2.7, pl.INT32)": -2,
    "pl.cast(n * 100, pl.INT8)": 300 - 256,
    "pl.cast(-n, pl.UINT8)": 256 - 3,
    "pl.cast(n, pl.BOOL)": 1,
    "pl.cast(n, pl.INDEX)": 3,
    "pl.const(value=0.1, dtype=pl.FP16)": float(np.float16(0.1)),
    "pl.min(n, 5, 2)": 2,
    "pl.max(1, 2, n)": 3,
    "max([1, n]) + min(n, 7) + min([n])": 9,
    "pl.dim(x, -1)": 8,
}


@pytest.mark.parametrize("expression", SCALARS)
def test_a_scalar_is_the_same_inside_and_outside_a_kernel(expression):
    outside, out = run(f"{fill(expression)}\nreturn {expression}")
    assert outside == out[0, 0].item() == SCALARS[expression]


@pytest.mark.parametrize(
    ("body", "column"),
    [
        (f"i = 0\nwhile i < n:\n    {fill('i + 1', 'i')}\n    i += 1", [1, 2, 3, 0]),
        (
            f"i = 0\nwhile True:\n    i += 1\n    if i == 2: continue\n    if i > n: break\n    {fill('i', 'i')}",
            [0, 1, 0, 3],
        ),
        (f"for i in pl.range(4):\n    if i == 2: return\n    {fill(1, 'i')}", [1, 1, 0, 0]),
        (
            f"for (i,) in pl.while_(init_values=(1,)):\n    pl.cond(i < n)\n    {fill(5, 'i')}\n    pl.yield_(i + 1)",
            [0, 5, 5, 0],
        ),
        (f"for i in pl.range(4):\n    k = i\n    k += 0.5\n    {fill('k', 'i')}", np.arange(4) + 0.5),
        (f"for i in pl.range(4):\n    k = pl.cast(i, pl.INT32)\n    {fill('pl.cast(k, pl.FP32)', 'i')}", range(4)),
    ],
)
def test_a_loop_around_a_kernel(body, column):
    np.testing.assert_array_equal(run(body)[1][:, 0], column)


@pytest.mark.parametrize(
    "body",
    [
        "for i in pl.range(3):\n    copy_rows(2, x, out)",
        f"i = 2\ncount()\n{COPY_ROWS}",
        f"for i in pl.range(3):\n    pass\nfor i in pl.unroll(1, 3):\n    {COPY_ROWS}",
    ],
)
def test_a_constant_may_have_the_name_of_another_loops_counter(body):
    np.testing.assert_array_equal(run(body)[1], X * (np.arange(4) < 2)[:, None])


def test_the_trips_of_a_loop_share_a_kernel_across_a_call():
    main = entry(f"for i in pl.range(4):\n    count()\n    {fill('i', 'i')}")
    run_strictly(main, X, np.zeros_like(X), 3)
    assert len(main.launched_ir()) == 1


REFUSED = {
    "differ in size": "pl.reshape(x, [3])",
    "has gaps": "pl.reshape(x[:, 0:4], [16])",
    "a tensor is needed": "pl.reshape(3, [3])",
    "Misplaced tensor op: `pl.cast`": "pl.cast(x, pl.FP16)",
    "Misplaced tensor op: this operator": "-x",
    "inf is not a value": "pl.cast(1e999, pl.INT32)",
    "leave the shape": "pl.read(x, [5, 0])",
    "is outside the shape": "return pl.read(x, [n + 1, 0])",
    "has no axis 2": "pl.dim(x, 2)",
    "3 has no axes": "pl.dim(3, 0)",
    "out of place": "pl.while_(init_values=(1,))",
    "for tiles use pl.maximum": f"{AT} pl.max(x, 1)",
    "must be known at compile time": f"{AT} pl.const(n, pl.INT8)",
    "opens one scope": "with x: pass",
    "opens no scope": f"{AT}\n    with x: pass",
    "close this scope first": f"{AT}\n    with pl.spmd(2): pass",
    "cannot leave a pl.at scope": f"for i in pl.range(2):\n    {AT} break",
}


@pytest.mark.parametrize("phrase", REFUSED)
def test_a_refusal_names_the_last_line(phrase):
    with pytest.raises(KernelError, match=phrase) as caught:
        run(REFUSED[phrase])
    (finding,) = caught.value.findings
    assert finding.locations[0].text().strip() == REFUSED[phrase].splitlines()[-1].strip()
