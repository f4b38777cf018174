"""Ops on tensors inside a kernel: broadcasts, more than two axes, gathers, sorts, and products that exceed L0."""

import numpy as np
import pytest
from support.value_programs import PLATFORMS, config, define, indented, run_strictly, scoped

from pypto_ir import KernelError

_RNG = np.random.default_rng(0)
X, Y = _RNG.integers(-4, 5, (2, 32, 64)).astype(np.float32)
CUBE = X.reshape(8, 4, 64)
ORDER = _RNG.permutation(256).astype(np.float32)[None]
INDEX = "pl.cast(pl.abs(y[:, :]), pl.INT32)"
AS_CUBE = "pl.reshape(x, [8, 4, 64])"


def with_odd_columns(whole, part):
    result = whole.copy()
    result[:, 1::2] = part
    return result


def as_int8(values):
    return values.astype(np.int32).astype(np.int8)


EXPRESSIONS = {
    "pl.add(x, y)": X + Y,
    "x[:, 3:4] - y": X[:, 3:4] - Y,
    "pl.maximum(x[2], y)": np.maximum(X[2], Y),
    "x[:, 0:1] * y[0:1, :]": X[:, :1] * Y[:1],
    f"{AS_CUBE}[:, 2, :]": CUBE[:, 2],
    f"{AS_CUBE}[2:6, 1:3, 0:32] + 1": CUBE[2:6, 1:3, :32].reshape(8, 32) + 1,
    f"pl.row_sum({AS_CUBE}[2:4])": CUBE[2:4].sum(2).reshape(8, 1),
    f"({AS_CUBE} * 2)[1:3, 3, :]": CUBE[1:3, 3] * 2,
    "pl.matmul(x, y, a_trans=True)": X.T @ Y,
    "pl.matmul(x, y, b_trans=True)[16:32, 0:16]": (X @ Y.T)[16:, :16],
    "pl.matmul(pl.reshape(x, [2, 16, 64]), pl.reshape(y, [2, 16, 64]), b_trans=True)": np.vstack(
        [X[:16] @ Y[:16].T, X[16:] @ Y[16:].T]
    ),
    "pl.arange(5, [1, 16], dtype=pl.INT32, descending=True)": 5 - np.arange(16, dtype=np.int32)[None],
    f"pl.gather(x, dim=-1, index={INDEX})": np.take_along_axis(X, abs(Y).astype(int), 1),
    f"pl.gather(x, dim=0, index={INDEX})": np.take_along_axis(X, abs(Y).astype(int), 0),
    "pl.gather(x, mask_pattern=pl.tile.MaskPattern.P0010)": X[:, 1::4],
    "pl.scatter(y[:, 0:32], mask_pattern=pl.tile.MaskPattern.P1010, dst=x[:, :])": with_odd_columns(X, Y[:, :32]),
    "pl.cmp(x, y, cmp_type=3)": (X <= Y).astype(np.float32),
    "pl.sel(pl.cmps(x, 0, cmp_type=2), x, y)": np.where(X < 0, X, Y),
    "pl.lrelu(x, 0.5) + pl.fmods(y, 3.0)": np.where(X > 0, X, X / 2) + np.fmod(Y, 3),
    "pl.cast(x * 50.0, pl.INT8, saturation_mode='on')": as_int8(np.clip(X * 50, -128, 127)),
    "pl.cast(x * 50.0, pl.INT8)": as_int8(np.clip(X * 50, -128, 127)),
    "pl.cast(x * 1e4, pl.INT16)": np.clip(X * 1e4, -32768, 32767).astype(np.int16),
    "pl.cast(x * 50.0, pl.INT8, saturation_mode='off')": as_int8(X * 50),
    "pl.fillpad_expand(x[0:8, 0:8], [16, 16])": np.pad(X[:8, :8], (0, 8)),
}
BODIES = {
    "a box with gaps is stored": (
        "cube = pl.reshape(out, [8, 4, 64])\ncube[:, 0:2, :] = x[0:16, :]\ncube[:, 2:4, :] = y[0:16, :]",
        np.concatenate([X[:16].reshape(8, 2, 64), Y[:16].reshape(8, 2, 64)], 1).reshape(32, 64),
    ),
    "a padded tile is assigned to a slice of its valid size": (
        "out[0:8, 0:4] = pl.slice(x, [8, 8], [0, 0], valid_shape=[8, 4]) + 1",
        np.pad(X[:8, :4] + 1, ((0, 0), (0, 4))),
    ),
    "a chain of branches updates one large tile": (
        "t = pl.full([128, 128], pl.FP32, 1.0)\nfor i in pl.unroll(4):\n    if x[0, i] > 0.0:\n"
        "        t = (t + 1) * (t + 2)\nout[:] = t[0:1, :]",
        np.full((1, 128), [1, 6, 56, 3306, 10939556][(X[0, :4] > 0).sum()], np.float32),
    ),
    "a sum starts from a tile in Vec": (
        "t = x[:, 0:32]\nfor i in pl.range(3):\n    t = pl.matmul_acc(t, x, y, b_trans=True, init_cond=i == 9)\n"
        "with pl.at(level=pl.Level.CORE_GROUP):\n    out[:] = pl.matmul_acc(t, y, y, b_trans=True)",
        X[:, :32] + 3 * X @ Y.T + Y @ Y.T,
    ),
    "rows are gathered for a product": (
        """
        rows = pl.create_l1([32, 64], pl.FP32)
        for i in pl.range(16):
            rows = pl.gather_row(rows, x, [i, 0], [31 - i, 0], [1, 64])
        rows = pl.gather_row(rows, y, [16, 0], [0, 0], [64, 64], valid_shape=[16, 64])
        out[:] = pl.matmul(rows, y, b_trans=True)
        """,
        np.vstack([X[:15:-1], Y[:16]]) @ Y.T,
    ),
    "an element of a product steers the vector core": (
        "p = pl.matmul(x, y, b_trans=True)\nlimit = pl.read(p, [0, 0])\nif limit > 0.0:\n    p = p * 2.0\n"
        "out[:] = pl.minimum(p, limit)",
        np.minimum(X @ Y.T * (2 if X[0] @ Y[0] > 0 else 1), X[0] @ Y[0]),
    ),
    "each vector core's trip takes its half": (
        "p = pl.matmul(x, y, b_trans=True)\nfor lane in pl.split_aiv(2, mode=pl.SplitMode.UP_DOWN):\n"
        "    out[lane * 16 : lane * 16 + 16, :] = pl.aiv_shard(p) + lane",
        X @ Y.T + np.repeat([0, 1], 16)[:, None].astype(np.float32),
    ),
    "tiles swap in nested loops": (
        "a, b = x[:, :], y[:, :]\nfor i in pl.range(3):\n    a = a + 1\n    for j in pl.range(i):\n"
        "        a, b = b, a\nout[:] = a - b * 2",
        Y + 1 - (X + 2) * 2,
    ),
}


def check(body, expected, platform="a2a3sim", x=X, y=Y):
    out = np.zeros(expected.shape, expected.dtype)
    run_strictly(scoped(body), x, y, out, platform=platform)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    check(f"pl.store({expression}, [0, 0], out)", EXPRESSIONS[expression])


@pytest.mark.parametrize("name", BODIES)
def test_body(name):
    check(*BODIES[name])


def test_sorts_give_values_and_their_places():
    body = """
        runs = pl.mrgsort(pl.sort32(x, pl.arange(0, [1, 256], dtype=pl.UINT32)), block_len=64)
        pairs = pl.mrgsort(runs[:, 0:256], runs[:, 256:512])
        out[0:1, :] = pl.gather(pairs, mask_pattern=pl.tile.MaskPattern.P0101)
        places = pl.gather(pairs, mask_pattern=pl.tile.MaskPattern.P1010, output_dtype=pl.INT32)
        out[1:2, :] = pl.cast(places, pl.FP32)
    """
    check(body, np.vstack([-np.sort(-ORDER), np.argsort(-ORDER)]).astype(np.float32), x=ORDER)


def test_an_accumulator_as_large_as_acc_may_have_a_seed_from_outside():
    main = define("""
        @pl.jit
        def main(x, y, out):
            total = pl.create_tensor([128, 256], dtype=pl.FP32)
            with pl.at(level=pl.Level.CORE_GROUP):
                for k in pl.range(0, 32, 16):
                    if k == 0:
                        total = pl.matmul(x[:, k : k + 16], y[k : k + 16, :])
                    else:
                        total = pl.matmul_acc(total, x[:, k : k + 16], y[k : k + 16, :])
                out[:] = total
    """)
    x, y, out = np.tile(X.T, (2, 1)), np.tile(Y, 4), np.zeros((128, 256), np.float32)
    run_strictly(main, np.ascontiguousarray(x), y, out)
    np.testing.assert_array_equal(out, x @ y)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("chained", [False, True])
def test_a_product_is_cut_along_every_axis(chained, platform):
    x, y = _RNG.integers(-1, 2, (272, 320)).astype(np.float16), _RNG.integers(-1, 2, (320, 272)).astype(np.float16)
    first = x.astype(np.float32) @ y
    if chained:
        check("out[:] = pl.cast(x @ y, pl.FP16, 'rint') @ x[:, 0:16]", first @ x[:, :16], platform, x, y)
    else:
        check("out[:] = x @ y", first, platform, x, y)


SOFTMAX_LIKE = "p = pl.matmul(x, y, b_trans=True)\np = pl.cast(p - pl.row_max(p), pl.FP32)\nout[:] = p @ y + y[0]"
SCORES = X @ Y.T


def split(body, mode):
    scope = f"with pl.at(level=pl.Level.CORE_GROUP, optimizations=[pl.split(pl.SplitMode.{mode})]):"
    return define(f"@pl.jit\ndef main(x, y, out):\n    {scope}\n{indented(body, 2)}\n")


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(("mode", "tile"), [("UP_DOWN", "16x64xfp32, Vec"), ("LEFT_RIGHT", "32x64xfp32, Vec")])
def test_a_split_halves_the_tiles_unless_a_row_is_reduced_across_the_halves(mode, tile, platform):
    main, out = split(SOFTMAX_LIKE, mode), np.zeros_like(X)
    run_strictly(main, X, Y, out, platform=platform)
    np.testing.assert_array_equal(out, (SCORES - SCORES.max(1, keepdims=True)) @ Y + Y[0])
    assert tile in str(main.compile(X, Y, out, config=config(platform)).program)


def test_a_split_kernel_compares_a_product():
    out = np.zeros_like(X @ Y.T)
    run_strictly(split("out[:] = pl.cmp(pl.matmul(x, y, b_trans=True), 1, cmp_type=2)", "UP_DOWN"), X, Y, out)
    np.testing.assert_array_equal(out, X @ Y.T < 1)


def test_a_kernel_may_fit_only_when_it_is_split():
    x, y, out = np.ones((128, 16), np.float16), np.ones((16, 256), np.float16), np.zeros((128, 256), np.float32)
    body = "p = x @ y\nout[:] = p * p + p"
    run_strictly(split(body, "LEFT_RIGHT"), x, y, out)
    assert (out == 16 * 17).all()
    with pytest.raises(KernelError, match="exceeds platform limit"):
        split(body, "NONE")(x, y, out)
