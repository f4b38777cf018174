"""Matrix products, with the copies around them, in kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import Space, fetch, fit, matrix, sample, tile

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

SQUARE, F16, F32 = (64, 64), pl.DT_FP16, pl.DT_FP32


def operand(tensor, dtype, space, slot):
    factor = fit(tile(SQUARE, dtype, 0, space, None, 1), tensor)
    pl.move(factor, fetch(tile(SQUARE, dtype, slot, Space.Mat), tensor))
    return factor


def exact_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def twice(left, right, total, result, compact=1, relu=None):
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(left), b: matrix(right), out: matrix(result)):
        with pl.section_cube():
            lhs, rhs = operand(a, left, Space.Left, 0), operand(b, right, Space.Right, 1)
            acc = fit(tile(SQUARE, total, 0, Space.Acc, None, compact), out)
            pl.matmul(acc, lhs, rhs, phase=pl.AccPhase.Partial)
            pl.matmul_acc(acc, acc, lhs, rhs, phase=pl.AccPhase.Final)
            pl.store(out, acc, [0, 0], phase=pl.STPhase.Final, relu_pre_mode=relu)

    return kernel


@pytest.mark.parametrize(
    ("left", "right", "result", "tolerance"),
    [
        (F16, F16, F32, 1e-6),
        (F32, F32, F16, 2**-11),
        (pl.DT_BF16, pl.DT_BF16, pl.DT_BF16, 2**-8),
        (pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, F32, 0),
        (pl.DT_INT8, pl.DT_INT8, pl.DT_INT32, 0),
    ],
)
def test_ragged_products(left, right, result, tolerance):
    a, b, out = sample((21, 45), left), sample((45, 35), right, seed=1), np.zeros((21, 35), numpy_dtype(result))
    twice(left, right, pl.DT_INT32 if left.is_int() else F32, result)(a, b, out)
    assert_allclose(out.astype(np.float64), 2 * exact_product(a, b), rtol=tolerance, atol=1e-4)


def test_relu_on_the_way_out():
    a, b, out = sample((21, 45), F16), sample((45, 35), F16, seed=1), np.zeros((21, 35), np.float32)
    twice(F16, F16, F32, F32, relu=pl.ReluPreMode.NormalRelu)(a, b, out)
    assert_allclose(out, np.maximum(2 * exact_product(a, b), 0), atol=1e-4)


def test_a_short_product_stored_without_compact_is_scrambled():
    """The product has a pitch of 32 rows and the store one of 64, so the store skips every other block of columns."""
    a, b, out = sample((21, 45), F16), sample((45, 64), F16, seed=1), np.zeros((21, 32), np.float32)
    with pypto_ir.options(checks="warn"):
        (finding,) = twice(F16, F16, F32, F32, compact=0)(a, b, out).findings
    assert "compact=1" in finding.message
    assert_allclose(out, 2 * exact_product(a, b)[:, np.r_[:16, 32:48]], atol=1e-4)


def test_deep_int8_products_are_exact():
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(pl.DT_INT8), b: matrix(pl.DT_INT8), out: matrix(pl.DT_INT32)):
        with pl.section_cube():
            lhs, rhs = tile([16, 2048], pl.DT_INT8, 0, Space.Left), tile([2048, 32], pl.DT_INT8, 0, Space.Right)
            acc = tile([16, 32], pl.DT_INT32, 0, Space.Acc)
            pl.move(lhs, fetch(tile([16, 2048], pl.DT_INT8, 0, Space.Mat), a))
            pl.move(rhs, fetch(tile([2048, 32], pl.DT_INT8, 2, Space.Mat), b))
            pl.matmul(acc, lhs, rhs)
            pl.store(out, acc, [0, 0])

    rng, out = np.random.default_rng(0), np.zeros((16, 32), np.int32)
    a, b = rng.integers(120, 128, (16, 2048), np.int8), rng.integers(120, 128, (2048, 32), np.int8)
    kernel(a, b, out)
    assert_array_equal(out, a.astype(np.int64) @ b)


def test_a_transposing_load_an_extracted_operand_and_a_bias():
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(F16), b: matrix(F16), bias: matrix(F16), out: matrix(F32)):
        with pl.section_cube():
            lhs, rhs = tile([32, 16], F16, 0, Space.Left), tile([16, 48], F16, 0, Space.Right)
            acc, row = tile([32, 48], F32, 0, Space.Acc), tile([1, 48], F32, 0, Space.Bias)
            staged = tile([16, 48], F16, 1, Space.Mat, pl.ZN)
            pl.load(staged, b, [2, 5], order=[1, 0])
            pl.move(rhs, staged)
            pl.move(lhs, fetch(tile([32, 64], F16, 0, Space.Mat), a), [0, 32])
            pl.move(row, fetch(tile([1, 48], F16, 2, Space.Mat), bias))
            pl.matmul(acc, lhs, rhs, row)
            pl.store(out, acc, [0, 0])

    a, b, bias = sample((32, 64), F16), sample((50, 21), F16, seed=1), sample((1, 48), F16, seed=2)
    out = np.zeros((32, 48), np.float32)
    kernel(a, b, bias, out)
    assert_allclose(out, exact_product(a[:, 32:48], b[2:, 5:].T) + bias, atol=1e-4)
