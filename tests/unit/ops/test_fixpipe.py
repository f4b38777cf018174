"""Scales and ReLU on the way out of Acc."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, tile

import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

I8, U8, I32, I64, F16, F32 = pl.DT_INT8, pl.DT_UINT8, pl.DT_INT32, pl.DT_INT64, pl.DT_FP16, pl.DT_FP32
RELU, SIGNED, SQUARE = pl.ReluPreMode.NormalRelu, 1 << 46, (64, 64)
X = np.resize(np.arange(-128, 128), (21, 35))


def in_acc(x, identity, dtype, total, phase=None):
    """In a kernel: `x` in an Acc tile."""
    left, right = (
        fit(tile(SQUARE, dtype, 0, Space.Left, None, 1), x),
        fit(tile(SQUARE, dtype, 0, Space.Right, None, 1), identity),
    )
    acc = fit(tile(SQUARE, total, 0, Space.Acc, None, 1), x)
    pl.move(left, fetch(tile(SQUARE, dtype, 0, Space.Mat), x))
    pl.move(right, fetch(tile(SQUARE, dtype, 1, Space.Mat), identity))
    pl.matmul(acc, left, right, phase=phase)
    return acc


def arguments(dtype, result):
    kind = numpy_dtype(dtype)
    return X.astype(kind), np.eye(35).astype(kind), np.zeros(X.shape, numpy_dtype(result))


def bits(factors):
    return np.asarray(factors, np.float32).view(np.uint32).astype(np.int64)


def rounded(values, dtype):
    kind = numpy_dtype(dtype)
    if dtype.is_int():
        return np.rint(values).clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
    return (values.clip(-448, 448) if dtype.width == 8 else values).astype(np.float32).astype(kind)


@pytest.mark.parametrize(
    ("dtype", "result", "scale", "relu"),
    [
        (F16, I8, 1.5, None),
        (F16, I8, 2, RELU),
        (F16, U8, 2.5, None),
        (F16, pl.DT_FP8E4M3FN, 4.5, None),
        (F16, pl.DT_BF16, -0.75, RELU),
        (F16, F32, 0.5, None),
        (I8, I8, -0.5, None),
        (I8, F16, 0.375, RELU),
        (I8, pl.DT_BF16, 3.0, None),
        (I8, F16, None, None),
    ],
)
def test_a_constant_scale(dtype, result, scale, relu):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), identity: matrix(dtype), out: matrix(result)):
        with pl.section_cube():
            acc = in_acc(x, identity, dtype, I32 if dtype == I8 else F32)
            pl.store(out, acc, [0, 0], scale=scale, relu_pre_mode=relu)

    given = arguments(dtype, result)
    kernel(*given)
    assert_array_equal(given[2], rounded((np.maximum(X, 0) if relu else X) * float(scale or 1), result))


@pytest.mark.parametrize(("kind", "scale"), [(F32, -0.1), (I32, int(bits(-0.1))), (I64, int(bits(-0.1)))])
def test_a_run_time_scale_keeps_ten_bits_of_mantissa(kind, scale):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16), identity: matrix(F16), out: matrix(F32), factor: kind):
        with pl.section_cube():
            pl.store_tile(out, in_acc(x, identity, F16, F32), [0, 0], scale=factor, atomic=pl.AtomicType.AtomicAdd)

    given = arguments(F16, F32)
    kernel[None, 2](*given, scale)
    assert_array_equal(given[2], 2 * X * np.trunc(-0.1 * 2**14) / 2**14)


@pytest.mark.parametrize("staged_as", [I64, pl.DT_UINT32])
@pytest.mark.parametrize(("result", "flag"), [(I8, SIGNED), (U8, 0), (F16, SIGNED)])
def test_a_scale_for_each_column(result, flag, staged_as):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(I8), identity: matrix(I8), out: matrix(result), packed: matrix(staged_as)):
        received = tile(SQUARE, result, 0)
        with pl.section_cube():
            scales = tile([1, 48], I64, 0, Space.Scaling)
            pl.move(scales, fetch(tile([1, 48 * 64 // staged_as.bits()], staged_as, 2, Space.Mat, pl.ND), packed))
            acc = in_acc(x, identity, I8, I32)
            pl.store(out, acc, [0, 0], scale=scales)
            pl.move(received, acc, scale=scales, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1)
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
            if pl.get_subblock_idx() == 1:
                pl.store(out, fit(received, x), [21, 0])

    factors, offsets = np.arange(35) / 16 - 0.5, (np.arange(35) * 3 - 50) * result.is_int()
    packed = (bits(factors) | (offsets & 0x1FF) << 37 | flag)[None].view(numpy_dtype(staged_as))
    out = np.zeros((42, 35), numpy_dtype(result))
    kernel(*arguments(I8, result)[:2], out, packed)
    expected = rounded(np.rint(X * factors) + offsets if result.is_int() else X * factors, result)
    assert_array_equal(out, np.vstack([expected, expected]))


@pytest.mark.parametrize("copy", [pl.insert, pl.move])
def test_acc_goes_back_to_l1_with_a_scale_relu_and_a_phase(copy):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16), identity: matrix(F16), out: matrix(I32), ones: matrix(I8)):
        with pl.section_cube():
            staged, acc = tile([96, 96], I8, 2, Space.Mat), in_acc(x, identity, F16, F32, pl.AccPhase.Final)
            copy(staged, acc, [16, 32], scale=1.5, relu_pre_mode=RELU, phase=pl.STPhase.Final)
            left, right = fit(tile(SQUARE, I8, 1, Space.Left, None, 1), x), fit(tile(SQUARE, I8, 1, Space.Right), ones)
            pl.move(left, staged, [16, 32])
            pl.move(right, fetch(tile(SQUARE, I8, 3, Space.Mat), ones))
            total = fit(tile(SQUARE, I32, 1, Space.Acc, None, 1), x)
            pl.matmul(total, left, right)
            pl.store(out, total, [0, 0])

    given = arguments(F16, I32)
    assert [finding.kind for finding in kernel(*given, np.eye(35, dtype=np.int8)).findings].count("unsettled") == 1
    assert_array_equal(given[2], rounded(np.maximum(X, 0) * 1.5, I8))


@pytest.mark.parametrize(
    ("result", "shape", "space", "relu", "match"),
    [
        (I8, None, Space.Acc, None, "pass a scale"),
        (I32, [1, 16], Space.Acc, None, "a scale cannot turn fp32 into int32"),
        (I8, [16, 1], Space.Acc, None, "give one row"),
        (F32, [1, 16], Space.Vec, None, "leaves Acc, not Vec"),
    ],
)
def test_what_a_store_refuses(result, shape, space, relu, match):
    @pl.jit
    def kernel(out: matrix(result)):
        scale = None if shape is None else tile(shape, I64, 0, Space.Scaling)
        pl.store(out, tile([16, 16], F32, 0, space), [0, 0], scale=scale, relu_pre_mode=relu)

    refused(kernel, np.zeros((16, 16), numpy_dtype(result)), match=match)


def test_a_dual_mode_takes_no_scale_tile():
    @pl.jit
    def kernel(out: matrix(I8)):
        acc, scales = tile([16, 16], F32, 0, Space.Acc), tile([1, 16], I64, 0, Space.Scaling)
        pl.move(tile([8, 32], I8, 0), acc, scale=scales, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)

    refused(kernel, np.zeros((16, 16), np.int8), match="use a single mode")
