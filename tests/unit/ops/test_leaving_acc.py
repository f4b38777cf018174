"""Copies out of Acc that combine options, or that leave the fractals behind."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, matrix, refused, tile

import pypto_ir
import pypto_ir.language as pl

F16, F32, I64 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT64
X = np.resize(np.arange(-100, 101), (32, 48)).astype(np.float16)
IDENTITY = np.eye(48, dtype=np.float16)


def times(staged, tensor, slot, phase=None):
    """In a kernel: the product of a 32x48 tile in Mat and a tensor."""
    left, right = tile([32, 48], F16, slot, Space.Left), tile([48, 48], F16, slot, Space.Right)
    acc = tile([32, 48], F32, slot, Space.Acc)
    pl.move(left, staged)
    pl.move(right, fetch(tile([48, 48], F16, slot + 1, Space.Mat), tensor))
    pl.matmul(acc, left, right, phase=phase)
    return acc


def scaled_store(**options):
    phase = pl.AccPhase.Final if "phase" in options else None

    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16), identity: matrix(F16), packed: matrix(I64), out: matrix(F16)):
        with pl.section_cube():
            scales = tile([1, 48], I64, 0, Space.Scaling)
            pl.move(scales, fetch(tile([1, 48], I64, 4, Space.Mat, pl.ND), packed))
            acc = times(fetch(tile([32, 48], F16, 0, Space.Mat), x), identity, 0, phase)
            relu, atomic = options.get("relu"), options.get("atomic")
            pl.store(out, acc, [0, 0], scale=scales, relu_pre_mode=relu, phase=options.get("phase"), atomic=atomic)

    return kernel


def test_a_scale_tile_goes_with_relu_and_a_phase():
    factors, out = np.arange(48, dtype=np.float32)[None] / 8 - 2, np.zeros_like(X)
    kernel = scaled_store(relu=pl.ReluPreMode.NormalRelu, phase=pl.STPhase.Final)
    with pypto_ir.options(checks="strict"):
        kernel(X, IDENTITY, factors.view(np.uint32).astype(np.int64), out)
    assert_array_equal(out, (np.maximum(X, 0) * factors).astype(np.float16))


def test_a_scale_tile_is_never_atomic():
    kernel = scaled_store(atomic=pl.AtomicType.AtomicAdd)
    refused(kernel, X, IDENTITY, np.zeros((1, 48), np.int64), np.zeros_like(X), match="cannot be atomic")


@pytest.mark.parametrize("layout", [pl.ND, pl.DN])
def test_l1_receives_rows_or_columns(layout):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16), identity: matrix(F16), out: matrix(F32), raw: matrix(F32)):
        with pl.section_cube():
            staged = tile([32, 48], F16, 4, Space.Mat, layout)
            pl.move(staged, times(fetch(tile([32, 48], F16, 0, Space.Mat), x), identity, 0), scale=2.0)
            pl.store(out, times(staged, identity, 1), [0, 0])
            pl.store(raw, times(pl.reinterpret(staged, layout=pl.NZ), identity, 2), [0, 0])

    out, raw = np.zeros((2, *X.shape), np.float32)
    assert [finding.kind for finding in kernel(X, IDENTITY, out, raw).findings] == ["unsettled"]
    assert_array_equal(out, 2 * X)
    in_memory = 2 * X.ravel("C" if layout is pl.ND else "F")
    assert_array_equal(raw, np.hstack(in_memory.reshape(3, 32, 16)))


def test_a_load_leaves_no_such_matrix_in_l1():
    @pl.jit
    def kernel(x: matrix(F16)):
        pl.load(tile([32, 48], F16, 0, Space.Mat, pl.ND), x, [0, 0])

    refused(kernel, X, match="in Mat cannot be ND")
