"""Loads with three axes in `order`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

F16, F32, I8, I32 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT8, pl.DT_INT32
OPEN = [pl.DYNAMIC] * 5
pytestmark = pytest.mark.usefixtures("strictly")


@pytest.fixture
def strictly():
    with pypto_ir.options(checks="strict"):
        yield


def sized(shape, dtype, space, valid, layout=None, slot=0):
    made = tile(shape, dtype, slot, space, layout, None if space is Space.Mat else 1)
    pl.set_validshape(made, valid)
    return made


def write_out(out, staged, identity, shape, dtype):
    """In a kernel: a tile in Mat reaches GM as its product with the identity."""
    left = sized(shape, dtype, Space.Left, out.shape)
    right = sized([64, 64], dtype, Space.Right, identity.shape)
    acc = sized(shape, I32 if dtype == I8 else F32, Space.Acc, out.shape)
    pl.move(left, staged)
    pl.move(right, fetch(tile([64, 64], dtype, 1, Space.Mat), identity))
    pl.matmul(acc, left, right)
    pl.store(out, acc, [0, 0])


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(-100, 100, shape).astype(numpy_dtype(dtype))


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize(
    ("dtype", "group", "rows", "static"),
    [(F16, 12, 48, True), (F16, 5, 37, False), (F32, 3, 64, True), (I8, 70, 41, False), (F16, 1, 9, False)],
)
def test_rows_run_through_two_axes(dtype, group, rows, static, transposes):
    x = numbers((2, 25, 3, group, 50), dtype)
    declared, result = pl.Tensor[list(x.shape) if static else OPEN, dtype], I32 if dtype == I8 else F32
    order, layout = ([4, 3, 1], pl.ZN) if transposes else ([1, 3, 4], pl.NZ)

    @pl.jit(auto_sync=True)
    def kernel(x: declared, identity: matrix(dtype), out: matrix(result), head: pl.DT_INT64):
        with pl.section_cube():
            staged = sized([64, 64], dtype, Space.Mat, out.shape, layout)
            pl.load(staged, x, [1, 2, head, 0, 8], order=order)
            write_out(out, staged, identity, [64, 64], dtype)

    expected = x[1, 2:, 2, :, 8:48].reshape(-1, 40)[:rows]
    expected = expected.T if transposes else expected
    out = np.zeros(expected.shape, numpy_dtype(result))
    kernel(x, np.eye(out.shape[1], dtype=x.dtype), out, 2)
    assert_array_equal(out, expected)


def test_both_axes_keep_their_strides():
    @pl.jit(auto_sync=True)
    def kernel(base: pl.Ptr[F16], identity: matrix(F16), out: matrix(F32)):
        with pl.section_cube():
            staged = tile([32, 16], F16, 0, Space.Mat)
            pl.load(staged, pl.make_tensor(base, [8, 4, 16], [16, 160, 1]), [0, 0, 0], [0, 1, 2])
            write_out(out, staged, identity, [32, 16], F16)

    x, out = numbers((4, 10, 16), F16), np.zeros((32, 16), np.float32)
    kernel(x, np.eye(16, dtype=np.float16), out)
    assert_array_equal(out, x[:, :8].swapaxes(0, 1).reshape(32, 16))


@pytest.mark.parametrize("declared", [[4, 8, 16], OPEN[:3]])
def test_automatic_sync_orders_it_after_a_store_to_its_last_rows(declared):
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[declared, F16], ones: matrix(F16), identity: matrix(F16), out: matrix(F32)):
        with pl.section_vector():
            if pl.get_subblock_idx() == 0:
                pl.store(x, fetch(tile([8, 16], F16, 0), ones), [3, 0, 0])
        with pl.section_cube():
            staged = tile([32, 16], F16, 0, Space.Mat)
            pl.load(staged, x, [0, 0, 0], order=[0, 1, 2])
            write_out(out, staged, identity, [32, 16], F16)

    out = np.zeros((32, 16), np.float32)
    kernel(np.zeros((4, 8, 16), np.float16), np.ones((8, 16), np.float16), np.eye(16, dtype=np.float16), out)
    assert_array_equal(out, np.broadcast_to(np.arange(32)[:, None] >= 24, (32, 16)))


@pytest.mark.parametrize(
    ("load", "space", "layout", "offsets", "order", "match"),
    [
        (pl.load, Space.Mat, pl.NZ, [0, 0, 0, 0], [1, 0, 3], "ascending to the last or the reverse"),
        (pl.load, Space.Mat, pl.NZ, [0, 0, 0, 0], [0, 1, 2], "ascending to the last or the reverse"),
        (pl.load, Space.Mat, pl.NZ, [0, 0, 0, 0], [3, 2, 0], "make the tile ZN"),
        (pl.load, Space.Mat, pl.NZ, [0, 0, 1, 0], [0, 2, 3], "the constant offset 0"),
        (pl.load, Space.Vec, pl.NZ, [0, 0, 0, 0], [0, 2, 3], "use a tile in Mat"),
        (pl.load_tile, Space.Mat, pl.NZ, [0, 0, 0, 0], [0, 2, 3], "only `load` into Mat merges axes"),
    ],
)
def test_what_cannot_be_merged(load, space, layout, offsets, order, match):
    @pl.jit
    def kernel(x: pl.Tensor[[4, 2, 4, 16], F16]):
        load(tile([16, 16], F16, 0, space, layout), x, offsets, order=order)

    refused(kernel, np.zeros((4, 2, 4, 16), np.float16), match=match)


def test_rows_past_the_tensor_are_an_error_only_if_they_matter():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[3, 4, 16], F16], eye: pl.Tensor[[16, 16], F16], out: matrix(pl.DT_FP32)):
        with pl.section_cube():
            merged, ones = tile([16, 16], F16, 0, Space.Mat), tile([16, 16], F16, 1, Space.Mat)
            left, right = tile([16, 16], F16, 0, Space.Left), tile([16, 16], F16, 0, Space.Right)
            product = tile([16, 16], pl.DT_FP32, 0, Space.Acc)
            pl.load(merged, x, [0, 0, 0], order=[0, 1, 2])
            pl.load(ones, eye, [0, 0])
            pl.move(left, merged)
            pl.move(right, ones)
            pl.matmul(product, left, right)
            pl.store(out, fit(product, out), [0, 0])

    x, eye, out = sample((3, 4, 16), F16), np.eye(16, dtype=np.float16), np.zeros((12, 16), np.float32)
    with pypto_ir.options(checks="default"):
        assert [(it.kind, it.severity) for it in kernel(x, eye, out).findings] == [("out-of-bounds", "warning")]
    np.testing.assert_array_equal(out, x.reshape(12, 16))
    refused(kernel, x, eye, np.zeros((13, 16), np.float32), match="those bytes reach GM", kind="out-of-bounds")


@pytest.mark.parametrize(("rows", "room"), [(12, 0x3000), (32, 0x2000), (12, 0x2000)])
def test_a_tile_with_no_address_keeps_the_rows_that_are_not_loaded(rows, room):
    staged_type = pl.TileType(shape=[32, 64], dtype=F16, target_memory=Space.Mat)

    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[8, 4, 64], F16], old: pl.Tensor[[64, 64], F16], out: pl.Tensor[[32, 64], F32]):
        with pl.section_cube():
            _ballast = pl.make_tile(staged_type, addr=room, size=pl.memory_capacity(Space.Mat) - room)
            staged = pl.make_tile(staged_type)
            other = pl.make_tile(pl.TileType(shape=[64, 64], dtype=F16, target_memory=Space.Mat))
            left, right = tile([32, 64], F16, 0, Space.Left), tile([64, 64], F16, 0, Space.Right)
            acc = tile([32, 64], F32, 0, Space.Acc)
            pl.load(staged, old, [0, 0])
            pl.load(other, old, [0, 0])
            pl.move(right, other)
            pl.set_validshape(staged, [rows, 64])
            pl.load(staged, x, [0, 0, 0], order=[0, 1, 2])
            pl.set_validshape(staged, [32, 64])
            pl.move(left, staged)
            pl.matmul(acc, left, right)
            pl.store(out, acc, [0, 0])

    x, old, out = numbers((8, 4, 64), F16), numbers((64, 64), F16)[::-1].copy(), np.zeros((32, 64), np.float32)
    if (rows, room) == (12, 0x2000):  # only a whole load lets the two tiles share their space
        with pytest.raises(pypto_ir.KernelError, match="`staged`"):
            kernel(x, old, out)
        return
    with pypto_ir.options(fill="poison"):
        kernel(x, old, out)
    loaded = np.concatenate([x.reshape(32, 64)[:rows], old[rows:32]])
    assert_array_equal(out, loaded.astype(np.float32) @ old.astype(np.float32))


def test_the_last_axis_must_be_dense():
    @pl.jit
    def kernel(base: pl.Ptr[F16], step: pl.DT_INT64):
        with pl.section_cube():
            spread = pl.make_tensor(base, [2, 8, 16], [256, 32, step])
            pl.load(tile([16, 16], F16, 0, Space.Mat), spread, [0, 0, 0], [0, 1, 2])

    assert not kernel(numbers((2, 8, 32), F16), 1).findings
    refused(kernel, numbers((2, 8, 32), F16), 2, match="cannot step by 2")
