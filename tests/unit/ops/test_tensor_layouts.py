"""NZ tensors, `init_output`, and tails on their way from UB to L1."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir.language as pl

F16, F32, ANY = pl.DT_FP16, pl.DT_FP32, pl.DYNAMIC


def fractals(x):
    """The NZ form of [..., M, N], as a view with that shape on the start of the padded storage."""
    width = 32 // x.itemsize
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, -x.shape[-2] % 16), (0, -x.shape[-1] % width)])
    storage = padded.reshape(*padded.shape[:-1], -1, width).swapaxes(-3, -2).copy()
    return storage.reshape(-1)[: x.size].reshape(x.shape)


@pytest.mark.parametrize("dtype", [pl.DT_INT8, F16, F32])
def test_a_window_of_a_padded_nz_tensor(dtype):
    batches = pl.Tensor[[2, 3, ANY, ANY], dtype, pl.NZ]

    @pl.jit(auto_sync=True)
    def kernel(x: batches, out: batches):
        with pl.section_vector():
            block = tile([32, 64], dtype, 0, Space.Vec, pl.NZ)
            pl.set_validshape(block, [16, 32])
            pl.load(block, x, [1, 1, 16, 32])
            pl.store_tile(out, block, tile_offsets=[1, 2, 1, 1])

    x = sample((2, 3, 40, 70), dtype)
    out, expected = fractals(np.zeros((2, 3, 48, 100), x.dtype)), np.zeros((2, 3, 48, 100), x.dtype)
    expected[1, 2, 32:, 64:96] = x[1, 1, 16:32, 32:64]
    kernel(fractals(x), out)
    assert_array_equal(out.base, fractals(expected).base)
    refused(kernel, fractals(x[..., :16, :]), out, match="16x32 window", kind="out-of-bounds")


@pytest.mark.parametrize("result", [F16, F32])
def test_a_product_of_nz_tensors_is_stored_as_nz(result):
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[32, 32], F32, pl.NZ], out: pl.Tensor[[32, 32], result, pl.NZ]):
        with pl.section_cube():
            staged, acc = fetch(tile([32, 32], F32, 0, Space.Mat), x), tile([32, 32], F32, 0, Space.Acc)
            left, right = tile([32, 32], F32, 0, Space.Left), tile([32, 32], F32, 0, Space.Right)
            pl.move(left, staged)
            pl.move(right, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])

    x, out = sample((32, 32), F32).round(), sample((32, 32), result)
    kernel(fractals(x), out)
    assert_array_equal(out, fractals((x @ x).astype(out.dtype)))


@pytest.mark.parametrize(
    ("offsets", "order", "match"), [([0, 8], None, "multiple of 16"), ([0, 0], [1, 0], "drop `order`")]
)
def test_what_an_nz_tensor_refuses(offsets, order, match):
    @pl.jit
    def kernel(x: pl.Tensor[[32, 32], F16, pl.NZ]):
        with pl.section_vector():
            pl.load(tile([16, 16], F16, 0, Space.Vec, pl.NZ), x, offsets, order=order)

    refused(kernel, sample((32, 32), F16), match=match)


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, F16, pl.DT_BF16, F32])
def test_atomic_add_in_each_dtype(dtype):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            pl.store(out, fetch(tile([8, 32], dtype, 0), x), [0, 0], atomic=pl.AtomicType.AtomicAdd)

    x = (np.arange(45).reshape(5, 9) - 20).astype(sample(1, dtype).dtype)
    out = np.ones_like(x)
    kernel[None, 2](x, out)
    assert_array_equal(out.astype(float), 1 + 2 * x.astype(float))


@pytest.mark.parametrize(
    ("dtype", "value"), [(F32, -np.inf), (pl.DT_BF16, 1.5), (pl.DT_UINT8, 255), (pl.DT_INT64, -(2**60) - 1)]
)
def test_init_output_outside_any_section(dtype, value):
    @pl.jit(auto_sync=True)
    def kernel(out: matrix(dtype), size: pl.DT_INT64):
        pl.init_output(out, size=2)
        pl.init_output(out, offset=5, size=size, value=value)

    out = sample((4, 9), dtype)
    expected = out.flatten()
    expected[:2], expected[5:34] = 0, value
    kernel(out, 29)
    assert_array_equal(out.ravel(), expected)
    refused(kernel, out, 32, match="element 36", kind="out-of-bounds")


@pytest.mark.parametrize(("size", "value", "match"), [(0, 0, "size=0 is not a count"), (4, 128, "does not fit int8")])
def test_what_init_output_refuses(size, value, match):
    @pl.jit
    def kernel(out: matrix(pl.DT_INT8)):
        pl.init_output(out, size=size, value=value)

    refused(kernel, sample((4, 4), pl.DT_INT8), match=match)


@pytest.mark.parametrize(("rows", "compact"), [(64, 1), (65, 2)])
@pytest.mark.parametrize("valid", [1, 17, 64])
def test_a_tail_in_a_compact_tile_reaches_l1_whole(rows, compact, valid):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16), identity: matrix(F16), out: matrix(F16)):
        staged = tile([64, 48], F16, 0, Space.Mat)
        with pl.section_vector():
            fractal = fit(tile([rows, 48], F16, 1, Space.Vec, pl.NZ, compact), x)
            pl.move(fractal, fetch(tile([64, 48], F16, 0), x))
            pl.insert(staged, fractal, [0, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        with pl.section_cube():
            left, right = fit(tile([64, 48], F16, 0, Space.Left, None, 1), x), tile([48, 48], F16, 0, Space.Right)
            acc = fit(tile([64, 48], F32, 0, Space.Acc, None, 1), x)
            pl.move(right, fetch(tile([48, 48], F16, 1, Space.Mat), identity))
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=0)
            pl.move(left, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])

    x, out = sample((valid, 48), F16), np.zeros((valid, 48), np.float16)
    kernel(x, np.eye(48, dtype=np.float16), out)
    assert_array_equal(out, x)


def test_a_factor_without_compact_is_filled_whole():
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F32), out: matrix(F32)):
        with pl.section_cube():
            staged, acc = fetch(tile([32, 32], F32, 0, Space.Mat), x), tile([32, 32], F32, 0, Space.Acc)
            left, right = tile([32, 32], F32, 0, Space.Left), tile([32, 32], F32, 0, Space.Right)
            pl.set_validshape(left, [3, 5])
            pl.move(left, staged)
            pl.move(right, staged)
            pl.matmul(acc, fit(left, x), right)
            pl.store(out, acc, [0, 0])

    x, out = sample((32, 32), F32).round(), np.zeros((32, 32), np.float32)
    kernel(x, out)
    assert_array_equal(out, x @ x)
