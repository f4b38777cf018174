"""Products with MX scales, and of HiFloat8."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir
import pypto_ir.language as pl

E4M3, E5M2, E2M1, E1M2, E8M0 = pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP4E2M1, pl.DT_FP4E1M2, pl.DT_FP8E8M0
F32, Scales = pl.DT_FP32, pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], E8M0]
M, K, N = 21, 256, 38
MAGNITUDES = {E2M1: np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]), E1M2: np.arange(8) / 4}


def placed(shape, dtype, space, address, valid, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    made = pl.make_tile(kind, addr=address)
    pl.set_validshape(made, valid)
    return made


def product(left_type, right_type, transposed=False, scale_address=0x400, depth=128, groups=4, live=(128, 4)):
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(left_type), b: matrix(right_type), scale_a: Scales, scale_b: Scales, out: matrix(F32)):
        with pl.section_cube():
            a_l1, b_l1 = (
                placed([32, K], left_type, Space.Mat, 0, [M, K]),
                placed([K, 64], right_type, Space.Mat, 0x4000, [K, N]),
            )
            sa_l1 = placed([32, 8], E8M0, Space.Mat, 0x8000, [M, 8], pl.ZZ)
            sb_l1 = placed([4, 64], E8M0, Space.Mat, 0x9000, [4, N], pl.NN)
            left = placed([32, depth], left_type, Space.Left, 0x4000, [M, min(depth, live[0])])
            right = placed([depth, 64], right_type, Space.Right, 0, [min(depth, live[0]), N])
            sa = placed([32, groups], E8M0, Space.ScaleLeft, scale_address, [M, live[1]])
            sb, acc = (
                placed([4, 64], E8M0, Space.ScaleRight, 0, [live[1], N]),
                placed([32, 64], F32, Space.Acc, 0, [M, N]),
            )
            pl.load(a_l1, a, [0, 0])
            pl.load(b_l1, b, [0, 0])
            pl.load(sa_l1, scale_a, [0, 0, 0], order=[1, 0] if transposed else None)
            pl.system.set_mm_layout_transform(enabled=True)
            for step in pl.range(2):
                if transposed:
                    pl.load(sb_l1, scale_b, [0, 2 * step, 0], order=[1, 0])
                else:
                    pl.load_tile(sb_l1, scale_b, [step, 0, 0])
                pl.move(left, a_l1, [0, 128 * step])
                pl.move(right, b_l1, [128 * step, 0])
                pl.move(sa, sa_l1, [0, 4 * step])
                pl.move(sb, sb_l1)
                if step == 0:
                    pl.matmul_mx(acc, left, right, sa, sb, phase=pl.AccPhase.Partial)
                else:
                    pl.matmul_mx_acc(acc, acc, left, right, sa, sb, phase=pl.AccPhase.Final)
            pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)
            pl.system.set_mm_layout_transform(enabled=False)

    return kernel


def factor(shape, dtype, seed):
    """The argument, and the values that it stands for."""
    if dtype.width == 8:
        values = sample(shape, dtype, seed)
        return values, values.astype(np.float64)
    codes = np.random.default_rng(seed).integers(0, 16, shape, np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4, MAGNITUDES[dtype][codes & 7] * np.where(codes & 8, -1, 1)


def case(left_type, right_type, transposed=False, bias=0):
    rng = np.random.default_rng(2)
    (a, left), (b, right) = factor((M, K), left_type, 0), factor((K, N), right_type, 1)
    down, across = rng.integers(-2, 3, (M, K // 32)) + bias, rng.integers(-2, 3, (K // 32, N)) - bias
    scales = [(down + 127).reshape(M, -1, 2), (across + 127).reshape(-1, 2, N).swapaxes(1, 2)]
    scales = [np.ascontiguousarray(each.swapaxes(0, 1) if transposed else each, np.uint8) for each in scales]
    expected = (left * 2.0 ** down.repeat(32, 1)) @ (right * 2.0 ** across.repeat(32, 0))
    return (a, b, *scales, np.zeros((M, N), np.float32)), expected


@pytest.mark.parametrize(
    ("left", "right", "transposed", "bias"),
    [(E4M3, E5M2, False, 0), (E5M2, E4M3, True, 125), (E2M1, E1M2, False, 0), (E1M2, E2M1, True, 0)],
)
def test_a_ragged_product_in_two_steps(left, right, transposed, bias):
    arguments, expected = case(left, right, transposed, bias)
    product(left, right, transposed)(*arguments)
    assert_allclose(arguments[-1], expected, rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize(
    ("right", "changes", "match"),
    [
        (E4M3, {"scale_address": 0}, "place them at 0x400"),
        (E4M3, {"depth": 96}, "a multiple of 64"),
        (E4M3, {"groups": 8}, r"declare \[32, 4\]"),
        (E2M1, {}, "the dtypes differ"),
    ],
)
def test_what_it_refuses(right, changes, match):
    refused(product(E4M3, right, **changes), *case(E4M3, right)[0], match=match)


@pytest.mark.parametrize(("scales", "kinds"), [(2, set()), (4, {"unsettled"})])
def test_the_scales_follow_a_tail_in_k(scales, kinds):
    arguments, _ = case(E4M3, E4M3)
    with pypto_ir.options(checks="warn"):
        report = product(E4M3, E4M3, live=(64, scales))(*arguments)
    assert {finding.kind for finding in report.findings if "lays out" in finding.message} == kinds


def test_scales_come_from_a_tensor_of_pairs():
    @pl.jit
    def kernel(scales: matrix(E8M0)):
        with pl.section_cube():
            pl.load(tile([16, 4], E8M0, 0, Space.Mat, pl.ZZ), scales, [0, 0])

    refused(kernel, np.ones((16, 4), ml_dtypes.float8_e8m0fnu), match="pairs along K")


def test_hifloat8_factors_and_results():
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(pl.DT_HF8), b: matrix(pl.DT_HF8), out: matrix(F32), codes: matrix(pl.DT_HF8)):
        with pl.section_cube():
            left = fit(tile([16, 32], pl.DT_HF8, 0, Space.Left, None, 1), a)
            right = fit(tile([32, 32], pl.DT_HF8, 0, Space.Right, None, 1), b)
            acc = fit(tile([16, 32], F32, 0, Space.Acc, None, 1), out)
            pl.move(left, fetch(tile([16, 32], pl.DT_HF8, 0, Space.Mat), a))
            pl.move(right, fetch(tile([32, 32], pl.DT_HF8, 1, Space.Mat), b))
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])
            pl.store(codes, acc, [0, 0], scale=0.5)

    one, one_and_a_half, two, minus = 0x08, 0x0C, 0x10, 0x80
    a, b = np.array([[one, one_and_a_half], [minus | two, 0]], np.uint8), np.array([[one], [two]], np.uint8)
    out, codes = np.zeros((2, 1), np.float32), np.zeros((2, 1), np.uint8)
    kernel(a, b, out, codes)
    assert_array_equal(out, [[4], [-2]])
    assert_array_equal(codes, [[two], [minus | one]])
