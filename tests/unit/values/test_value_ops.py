"""The ops and the control flow of InCore code, against NumPy, on both targets."""

import numpy as np
import pytest
from support.value_programs import PLATFORMS, indented, run_strictly, scoped, uniform

X, Y = uniform(32, 32), uniform(32, 32, seed=1)
LOADS = "a = pl.load(x, [0, 0], [32, 32])\nb = pl.load(y, [0, 0], [32, 32])\n"
STAGED = "a = pl.load(x, [0, 0], [32, 32], target_memory=Mat)\nb = pl.load(y, [0, 0], [32, 32], target_memory=Mat)\n"


def pasted(whole, part, row, col):
    result = whole.copy()
    result[row : row + part.shape[0], col : col + part.shape[1]] = part
    return result


def check(body, expected, platform):
    out = np.zeros(expected.shape, expected.dtype)
    run_strictly(scoped(body), X, Y, out, platform=platform)
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-6)


EXPRESSIONS = {
    "(a + b) * a - b / a": (X + Y) * X - Y / X,
    "2 - a + 3.0 / b + 2 * -a": 2 - X + 3 / Y - 2 * X,
    "pl.tile.adds(pl.tile.muls(a, 2.0), 1)": X * 2 + 1,
    "pl.maximum(a, b) + pl.minimums(a, 1.0)": np.maximum(X, Y) + np.minimum(X, 1),
    "pl.abs(pl.log(a)) + pl.relu(a - b) + pl.exp(a)": np.abs(np.log(X)) + np.maximum(X - Y, 0) + np.exp(X),
    "pl.sqrt(a) + pl.rsqrt(b) + pl.recip(a)": np.sqrt(X) + 1 / np.sqrt(Y) + 1 / X,
    "pl.row_sum(a, pl.create_tile([32, 32], dtype=pl.FP32, target_memory=Vec))": X.sum(1, keepdims=True),
    "pl.col_max(a) + pl.col_min(b) + pl.col_sum(a)": (X.max(0) + Y.min(0) + X.sum(0))[None],
    "pl.row_argmax(a)": X.argmax(1)[:, None].astype(np.int32),
    "pl.row_expand_div(a, pl.sqrt(pl.row_max(b) * 2.0))": X / np.sqrt(Y.max(1, keepdims=True) * 2),
    "pl.row_expand_expdif(a, pl.row_max(a))": np.exp(X - X.max(1, keepdims=True)),
    "pl.row_expand(a, pl.row_min(b))": np.tile(Y.min(1, keepdims=True), 32),
    "pl.col_expand_mul(a, b[0:1, :]) + pl.col_expand(a, b[3:4, :])": X * Y[0] + Y[3],
    "pl.row_expand_sub(a, pl.reshape(pl.reshape(pl.row_sum(a), [1, 32]) / 32, [32, 1]))": X - X.mean(1)[:, None],
    "pl.reshape(a, [16, 64])": X.reshape(16, 64),
    "pl.transpose(a, 0, 1)": X.T,
    "pl.slice(a, [8, 16], [4, 16])": X[4:12, 16:],
    "pl.row_expand_mul(a, b[:, 5:6])": X * Y[:, 5:6],
    "pl.row_expand_mul(a, b)": X * Y[:, :1],
    "pl.row_expand_mul(pl.row_max(a), b)": X.max(1, keepdims=True) * Y[:, :1],
    "pl.col_expand(pl.row_max(a), pl.col_sum(pl.row_max(b)))": np.full((32, 1), Y.max(1).sum()),
    "pl.row_sum(a, pl.create_tile([1, 8], dtype=pl.FP32))": X.sum(1, keepdims=True),
    "pl.cast(pl.cast(a * -30000.0, pl.INT32, 'floor'), pl.FP16, 'rint')": np.floor(X * -30000).astype(np.float16),
    "pl.cast(pl.cast(a * -50.0, pl.INT32, 'floor'), pl.INT8)": np.floor(X * -50).astype(np.int8),
    "pl.cast(pl.cast(pl.cast(a, pl.FP16, 'rint') * 0.0 + 0.75, pl.BF16), pl.FP32)": np.full_like(X, 0.75),
    "pl.concat(a, b[:, 0:8])": np.hstack([X, Y[:, :8]]),
    "pl.tile.assemble(a, b[0:16, 0:8], [8, 16]) + a": pasted(X, Y[:16, :8], 8, 16) + X,
    "pl.cast(a * 10.0, pl.INT32, mode='floor') << 1": np.floor(X * 10).astype(np.int32) * 2,
    "pl.cast(pl.cast(a * 10.0, pl.INT32, 'floor'), pl.INT8)": np.floor(X * 10).astype(np.int8),
    "pl.full([8, 8], dtype=pl.FP32, value=1.5) * a[2, 3]": np.full((8, 8), 1.5 * X[2, 3], np.float32),
    "pl.row_sum(pl.fillpad(pl.set_validshape(a, 32, 20) + 1.0, pl.PadValue.zero))": (X[:, :20] + 1).sum(1)[:, None],
    "pl.load(x, [24, 0], [32, 32], valid_shape=[8, 32]) * 2.0": X[24:] * 2,
    "pl.matmul(a, b)": X @ Y,
    "pl.relu(a @ b - 48.0) + 48.0": np.maximum(X @ Y, 48),
    "pl.matmul(a + b, b) + a": (X + Y) @ Y + X,
    "(a @ b) @ b": X @ Y @ Y,
}
ON_THE_CUBE = {
    "pl.matmul(a, pl.tile.transpose_view(b))": X @ Y.T,
    "pl.matmul(pl.slice(a, [16, 16], [16, 0]), b[16:32, :])": X[16:, :16] @ Y[16:],
    "pl.matmul(pl.tile.extract(a, 0, 16, [32, 16], target_memory=pl.Mem.Left), b[0:16, :])": X[:, 16:] @ Y[:16],
    "pl.matmul_bias(a, b, pl.load(y, [2, 0], [1, 32]))": X @ Y + Y[2],
    "pl.move(pl.tile.assemble(a, a @ b[:, 0:16], [0, 16]), target_memory=Vec)": pasted(X, X @ Y[:, :16], 0, 16),
}
BODIES = {
    "a rebound tile is carried, and the old value survives": (
        LOADS + "t = a\nfor i in pl.range(3):\n    t = t * b + pl.cast(pl.cast(i, pl.INT32), pl.FP32)\nout[:] = t + a",
        (X * Y * Y + 1) * Y + 2 + X,
    ),
    "two carried tiles swap": (
        LOADS + "for i in pl.range(3):\n    a, b = b, a + b\nout[:] = a - b / 8",
        (X + 2 * Y) - (2 * X + 3 * Y) / 8,
    ),
    "explicit carries, and a branch": (
        LOADS
        + indented(
            """
            for i, (first, second) in pl.range(3, init_values=(a, b)):
                if i == 1:
                    chosen = pl.yield_(first * 2.0)
                else:
                    chosen = pl.yield_(first + second)
                p, q = pl.yield_(chosen, second + 1.0)
            out = pl.store(p + q, [0, 0], out)
            """,
            0,
        ),
        (X + Y) * 2 + (Y + 2) + (Y + 3),
    ),
    "while": (
        LOADS
        + "for n, t in pl.while_(init_values=(0, a)):\n    pl.cond(n < 2)\n    m, u = pl.yield_(n + 1, t + b)\n"
        + "out[:] = u",
        X + 2 * Y,
    ),
    "unroll gives constants": (
        "for i in pl.unroll(1, 3):\n    out[i - 1 : i, :] = pl.col_sum(x[0:i, :])",
        X[:2].cumsum(0),
    ),
    "slices at run-time offsets": (
        "for i in pl.pipeline(4, stage=2):\n    out[i * 8 : (i + 1) * 8] = x[i * 8 : i * 8 + 8] * 2.0",
        X * 2,
    ),
    "a tile is assembled piece by piece": (
        LOADS
        + "t = pl.create_tile([32, 32], pl.FP32)\nfor i in pl.range(4):\n"
        + "    t = pl.tile.assemble(t, pl.slice(a, [8, 32], [24 - 8 * i, 0]), [8 * i, 0])\nout[:] = t",
        X.reshape(4, 8, 32)[::-1].reshape(32, 32),
    ),
    "an accumulator is carried": (
        indented(
            """
            first = pl.matmul(x[:, 0:16], y[0:16, :])
            for k, (acc,) in pl.range(16, 32, 8, init_values=(first,)):
                total = pl.yield_(pl.matmul_acc(acc, x[:, k : k + 8], y[k : k + 8, :]))
            pl.store(total, [0, 0], out)
            """,
            0,
        ),
        X @ Y,
    ),
    "a created tile becomes an accumulator": (
        "acc = pl.create_tile([32, 32], pl.FP32)\nfor k in pl.range(0, 32, 16):\n"
        "    acc = pl.matmul_acc(acc, x[:, k : k + 16], y[k : k + 16, :], init_cond=k == 0)\nout[:] = acc",
        X @ Y,
    ),
    "cube and vector alternate in a loop": (
        LOADS + "for i in pl.range(3):\n    a = pl.matmul(a, b) / 32.0\nout[:] = a",
        X @ Y @ Y @ Y / 32**3,
    ),
    "branches give tiles in different memories": (
        LOADS + "for i in pl.range(2):\n    if i == 0:\n        b = a @ b\n    else:\n        b = b + a\nout[:] = b",
        X @ Y + X,
    ),
    "a mixed kernel adds atomically only once": (
        LOADS + "pl.store(a @ b + 1.0, [0, 0], out, atomic=pl.AtomicType.Add)",
        X @ Y + 1,
    ),
    "elements": ("for i in pl.range(4):\n    pl.write(out, [0, i], pl.read(x, [i, i]))", X.diagonal()[None, :4]),
}


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("expression", [*EXPRESSIONS, *ON_THE_CUBE])
def test_expression(expression, platform):
    loads, expected = (LOADS, EXPRESSIONS) if expression in EXPRESSIONS else (STAGED, ON_THE_CUBE)
    check(f"{loads}pl.store({expression}, [0, 0], out)", expected[expression], platform)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", BODIES)
def test_body(name, platform):
    check(*BODIES[name], platform)


@pytest.mark.parametrize(("step", "count"), [("k + k - k", 50), ("k + 8 - 8", 600)])
def test_a_slice_that_starts_at_the_end_of_a_long_calculation(step, count):
    steps = f"    k = {step}\n" * count
    check(f"for i in pl.range(4):\n    k = i * 8\n{steps}    out[k : k + 8] = x[k : k + 8]", X, "a5sim")


def test_a_mixed_kernel_draws_no_remark(capsys):
    check(f"{LOADS}out[:] = a @ b + a", X @ Y + X, "a2a3sim")
    assert not capsys.readouterr().err


def test_a_load_that_only_a_matmul_reads_goes_to_mat():
    text = str(scoped(f"{LOADS}pl.store(a @ b, [0, 0], out)").compile(X, Y, X.copy()).program)
    assert "Mat" in text
    assert "Vec" not in text
