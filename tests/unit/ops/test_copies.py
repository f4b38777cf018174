"""load, store, move and insert, in kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir
import pypto_ir.language as pl

F32 = pl.DT_FP32
Matrix = matrix(F32)


def test_order_picks_two_axes_and_tile_offsets_scale_only_those():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[2, 20, 3, 40], F32], out: pl.Tensor[[20, 2, 40], F32]):
        with pl.section_vector():
            a = tile([8, 16], F32, 0)
            pl.set_validshape(a, [3, 7])
            pl.load_tile(a, x, [1, 2, 2, 1], order=[1, 3])
            pl.store_tile(out, a, [1, 1, 2], order=[0, 2])

    x, out = sample((2, 20, 3, 40), F32), np.zeros((20, 2, 40), np.float32)
    expected = out.copy()
    expected[8:11, 1, 32:39] = x[1, 16:19, 2, 16:23]
    kernel(x, out)
    assert_array_equal(out, expected)


def test_a_1d_tensor_is_a_row_or_a_column():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[40], F32], out: pl.Tensor[[40], F32]):
        with pl.section_vector():
            pl.load(tile([1, 16], F32, 0), x, [3])
            pl.store_tile(out, tile([16, 1], F32, 0, Space.Vec, pl.DN), [1])

    x, out = sample(40, F32), np.zeros(40, np.float32)
    kernel(x, out)
    assert_array_equal(out, np.pad(x[3:19], (16, 8)))


def test_a_copy_retypes_bits_of_one_width():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: matrix(pl.DT_INT32)):
        with pl.section_vector():
            pl.store(out, fetch(tile([8, 16], pl.DT_UINT32, 0), x), [0, 0])

    x, out = sample((5, 9), F32), np.zeros((5, 9), np.int32)
    kernel(x, out)
    assert_array_equal(out, x.view(np.int32))


@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_INT32])
def test_atomic_adds_of_many_blocks(dtype):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            pl.store(out, fetch(tile([8, 16], dtype, 0), x), [1, 2], atomic=pl.AtomicType.AtomicAdd)

    x = sample((5, 9), dtype)
    out = np.ones((6, 11), x.dtype)
    kernel[None, 3](x, out)
    assert_array_equal(out, np.pad(1 + x + x + x, ((1, 0), (2, 0)), constant_values=1))


def test_a_window_past_the_tensor_is_a_fault():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix):
        with pl.section_vector():
            part = tile([8, 16], F32, 0)
            pl.load(part, x, [1, 0])
            pl.store(x, part, [0, 0])

    refused(kernel, sample((8, 16), F32), match=r"8x16 window at \[1, 0\]", kind="out-of-bounds")


@pytest.mark.parametrize(("rows", "valid", "compact", "pitch"), [(32, 32, 0, 32), (32, 9, 0, 16), (33, 20, 2, 33)])
def test_nd_to_nz_packs_the_valid_rows(rows, valid, compact, pitch):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, raw: Matrix):
        with pl.section_vector():
            pl.move(fit(tile([rows, 24], F32, 1, Space.Vec, pl.NZ, compact), x), fetch(tile([32, 24], F32, 0), x))
            pl.store(raw, tile([3 * pitch, 8], F32, 1), [0, 0])

    x, raw = sample((valid, 24), F32), np.zeros((3 * pitch, 8), np.float32)
    kernel(x, raw)
    assert_array_equal(raw.reshape(3, pitch, 8)[:, :valid], x.reshape(valid, 3, 8).swapaxes(0, 1))


def test_an_offset_is_a_position_in_the_larger_tile():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, row: pl.DT_INT64):
        with pl.section_vector():
            large, small = fetch(tile([16, 32], F32, 0), x), tile([8, 16], F32, 1)
            pl.set_validshape(small, [3, 5])
            pl.move(small, large, offset=[2, 8])
            pl.move(large, small, offset=[row, 24])
            pl.store(x, large, [0, 0])

    x = sample((16, 32), F32)
    expected = x.copy()
    expected[13:, 24:29] = x[2:5, 8:13]
    kernel(x, 13)
    assert_array_equal(x, expected)
    refused(kernel, x, 14, match=r"3x5 elements at \[14, 24\] do not fit", kind="out-of-bounds")


def test_an_extracted_region_has_to_lie_in_its_source():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix, row: pl.DT_INT64, col: pl.DT_INT64):
        with pl.section_vector():
            small = fit(tile([8, 16], F32, 1), out)
            pl.move(small, fetch(tile([16, 32], F32, 0), x), offset=[row, col])
            pl.store(out, small, [0, 0])

    x, out = sample((16, 32), F32), np.zeros((3, 8), np.float32)
    kernel(x, out, 13, 24)
    assert_array_equal(out, x[13:, 24:])
    for corner in (14, 24), (13, 25):
        refused(kernel, x, out, *corner, match="3x8 elements at .* reach past", kind="out-of-bounds")


@pytest.mark.parametrize("offset", [None, (0, 0)])
def test_a_whole_tile_reaches_l1_transposed(offset):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, identity: Matrix, out: Matrix):
        staged = tile([48, 32], F32, 0, Space.Mat, pl.ZN)
        with pl.section_vector():
            fractal = tile([32, 48], F32, 1, Space.Vec, pl.NZ)
            pl.move(fractal, fetch(tile([32, 48], F32, 0), x))
            pl.move(staged, fractal, offset)
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        with pl.section_cube():
            left, acc = tile([48, 32], F32, 0, Space.Left), tile([48, 32], F32, 0, Space.Acc)
            right = tile([32, 32], F32, 0, Space.Right)
            pl.move(right, fetch(tile([32, 32], F32, 1, Space.Mat), identity))
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=0)
            pl.move(left, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])

    x, out = sample((32, 48), F32), np.zeros((48, 32), np.float32)
    kernel(x, np.eye(32, dtype=np.float32), out)
    assert_array_equal(out, x.T)


@pytest.mark.parametrize("way", ["NZ", "transposed", "ND"])
def test_ub_reaches_l1_as_bytes(way):
    """Each vector core inserts half of `x`; a product with the identity shows what the cube core then reads."""
    shape = [48, 32] if way == "transposed" else [32, 48]

    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, identity: Matrix, out: Matrix):
        staged = tile(shape, F32, 0, Space.Mat, pl.ZN if way == "transposed" else pl.NZ)
        with pl.section_vector():
            row = 16 * pl.get_subblock_idx()
            plain, fractal = tile([16, 48], F32, 0), tile([16, 48], F32, 1, Space.Vec, pl.NZ)
            pl.load(plain, x, [row, 0])
            pl.move(fractal, plain)
            pl.insert(staged, plain if way == "ND" else fractal, [row, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        with pl.section_cube():
            left, acc = tile(shape, F32, 0, Space.Left), tile(shape, F32, 0, Space.Acc)
            right = tile([shape[1], shape[1]], F32, 0, Space.Right)
            pl.move(right, fetch(tile([shape[1], shape[1]], F32, 1, Space.Mat), identity))
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=0)
            pl.move(left, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])

    x, out = sample((32, 48), F32), np.zeros(shape, np.float32)
    kernel(x, np.eye(shape[1], dtype=np.float32), out)
    assert_array_equal(out, {"NZ": x, "transposed": x.T, "ND": x.reshape(6, 32, 8).swapaxes(0, 1).reshape(32, 48)}[way])


@pytest.mark.parametrize(
    ("mode", "first", "second"),
    [
        ("SingleModeVec0", np.s_[:, :], np.s_[:0, :0]),
        ("SingleModeVec1", np.s_[:0, :0], np.s_[:, :]),
        ("DualModeSplitM", np.s_[:17, :], np.s_[17:, :]),
        ("DualModeSplitN", np.s_[:, :32], np.s_[:, 32:]),
    ],
)
def test_acc_to_vec_modes_with_an_odd_tail(mode, first, second):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, identity: Matrix, out: pl.Tensor[[2, 64, 64], F32]):
        received = tile([64, 64], F32, 0)
        with pl.section_cube():
            left = fit(tile([64, 64], F32, 0, Space.Left, None, 1), x)
            right = fit(tile([64, 64], F32, 0, Space.Right, None, 1), identity)
            acc = fit(tile([64, 64], F32, 0, Space.Acc, None, 1), x)
            pl.move(left, fetch(tile([64, 64], F32, 0, Space.Mat), x))
            pl.move(right, fetch(tile([64, 64], F32, 1, Space.Mat), identity))
            pl.matmul(acc, left, right)
            pl.move(received, acc, acc_to_vec_mode=pl.AccToVecMode[mode])
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
            pl.store(out, received, [pl.get_subblock_idx(), 0, 0])

    x, out = sample((33, 35), F32), np.ones((2, 64, 64), np.float32)
    with pypto_ir.options(fill="zero"):
        kernel(x, np.eye(35, dtype=np.float32), out)
    for received, share in zip(out, (x[first], x[second]), strict=True):
        assert_array_equal(received, np.pad(share, [(0, 64 - size) for size in share.shape]))
