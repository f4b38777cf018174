"""A product with a ragged number of rows, halved over the two vector cores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.kernels import Space, fetch, matrix, tile

import pypto_ir
import pypto_ir.language as pl

F32, ROWS, SIDE = pl.DT_FP32, 16, 32
Matrix = matrix(F32)


def shaped(target, rows):
    pl.set_validshape(target, [rows, SIDE])
    return target


@pl.jit(auto_sync=True)
def kernel(a: Matrix, b: Matrix, exps: Matrix, sums: Matrix, rows: pl.DT_INT64):
    half = tile([ROWS // 2, SIDE], F32, 0)
    with pl.section_cube():
        left, right = (
            shaped(tile([ROWS, SIDE], F32, 0, Space.Left, None, 1), rows),
            tile([SIDE, SIDE], F32, 0, Space.Right),
        )
        acc = shaped(tile([ROWS, SIDE], F32, 0, Space.Acc, None, 1), rows)
        pl.move(left, fetch(tile([ROWS, SIDE], F32, 0, Space.Mat), a))
        pl.move(right, fetch(tile([SIDE, SIDE], F32, 1, Space.Mat), b))
        pl.matmul(acc, left, right)
        pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
    with pl.section_vector():
        first = (rows + 1) // 2
        start = pl.get_subblock_idx() * first
        own = min(first, rows - start)
        result, total = shaped(tile([ROWS // 2, SIDE], F32, 1), own), tile([1, SIDE], F32, 2)
        pl.exp(result, shaped(half, own))
        pl.store(exps, result, [start, 0])
        if own > 0:
            pl.sum(total, half, tile([ROWS // 2, SIDE], F32, 3), dim=1)
            pl.store(sums, total, [0, 0], atomic=pl.AtomicType.AtomicAdd)


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 16])
@pytest.mark.parametrize("sync", ["complete", "replace"])
def test_both_halves_arrive_in_place(rows, sync):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-0.5, 0.5, (count, SIDE)).astype(np.float32) for count in (ROWS, SIDE))
    exps, sums = np.zeros((ROWS, SIDE), np.float32), np.zeros((1, SIDE), np.float32)
    with pypto_ir.options(sync=sync, checks="strict", fill="poison"):
        assert not kernel(a, b, exps, sums, rows).findings
    product = a[:rows].astype(np.float64) @ b
    assert_allclose(exps, np.pad(np.exp(product), ((0, ROWS - rows), (0, 0))), rtol=1e-5)
    assert_allclose(sums[0], product.sum(0), atol=1e-5)
