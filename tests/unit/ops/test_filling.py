"""Constants, padding, indices and the transpose; and the mode registers, which must leave tile ops alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused, sample, tile

import pypto_ir.language as pl

SHAPE, RAGGED = (32, 64), (13, 37)
Mode, Pad, Saturation = pl.FillPadMode, pl.TilePad, pl.SaturationFlagMode


def padder(dtype, pad, mode=Mode.NORMAL, shape=SHAPE, address=0x4000):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            kind = pl.TileType(shape=shape, dtype=dtype, target_memory=Space.Vec, pad=pad)
            padded = pl.make_tile(kind, addr=address)
            pl.expands(tile([40, 96], pl.DT_INT32, address // 0x4000), 0x01010101)
            pl.fillpad(padded, fetch(tile(SHAPE, dtype, 0), x), mode=mode)
            pl.store(out, padded, [0, 0])

    return kernel


@pytest.mark.parametrize(
    ("mode", "shape", "address"),
    [(Mode.NORMAL, SHAPE, 0x4000), (Mode.EXPAND, (40, 96), 0x4000), (Mode.INPLACE, SHAPE, 0)],
)
@pytest.mark.parametrize(
    ("dtype", "pad", "value"),
    [
        (pl.DT_FP32, Pad.min, -np.inf),
        (pl.DT_BF16, Pad.max, np.inf),
        (pl.DT_FP16, Pad.zero, 0),
        (pl.DT_INT8, Pad.min, -128),
        (pl.DT_UINT32, Pad.max, 2**32 - 1),
        (pl.DT_FP8E4M3FN, Pad.min, -448),
    ],
)
def test_fillpad(dtype, pad, value, mode, shape, address):
    x = sample(RAGGED, dtype)
    out, expected = np.zeros(shape, x.dtype), np.full(shape, value, x.dtype)
    expected[:13, :37] = x
    assert not padder(dtype, pad, mode, shape, address)(x, out).findings
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Pad.null,), "has no pad"),
        ((Pad.zero, Mode.NORMAL, (40, 64)), "give them one shape"),
        ((Pad.zero, Mode.EXPAND, (16, 64)), "at least as large"),
        ((Pad.zero, Mode.INPLACE), "INPLACE pads one address"),
    ],
)
def test_fillpad_refusals(arguments, message):
    refused(padder(pl.DT_FP32, *arguments), sample(RAGGED, pl.DT_FP32), sample(SHAPE, pl.DT_FP32), match=message)


def test_filling_in_mat():
    half = pl.DT_FP16

    @pl.jit(auto_sync=True)
    def kernel(x: matrix(half), out: matrix(pl.DT_FP32)):
        with pl.section_cube():
            a, b = tile([32, 32], half, 0, Space.Mat), tile([32, 32], half, 1, Space.Mat)
            left, right = tile([32, 32], half, 0, Space.Left), tile([32, 32], half, 0, Space.Right)
            product = tile([32, 32], pl.DT_FP32, 0, Space.Acc)
            pl.expands(a, 9)
            pl.expands(b, 2)
            pl.fillpad(a, fetch(a, x))
            pl.set_validshape(a, [32, 32])
            pl.move(left, a)
            pl.move(right, b)
            pl.matmul(product, left, right)
            pl.store(out, product, [0, 0])

    x, out = (sample((13, 21), pl.DT_INT8) // 8).astype(np.float16), np.ones((32, 32), np.float32)
    assert not kernel(x, out).findings
    assert_array_equal(out, np.pad(2 * x.sum(axis=1), (0, 19))[:, None].repeat(32, axis=1))


@pytest.mark.parametrize(("dtype", "value"), [(pl.DT_BF16, -np.inf), (pl.DT_INT64, 2**60 + 1), (pl.DT_FP32, 3)])
def test_expands_fills_only_the_valid_region(dtype, value):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, dtype, 0), x)
            pl.set_validshape(a, RAGGED)
            pl.expands(a, value)
            pl.store(x, fit(a, x), [0, 0])

    x, expected = sample(SHAPE, dtype), sample(SHAPE, dtype)
    expected[:13, :37] = value
    kernel(x)
    assert_array_equal(x, expected)


def indexer(dtype, rows=1):
    @pl.jit(auto_sync=True)
    def kernel(out: matrix(dtype), start: pl.DT_INT64):
        with pl.section_vector():
            a = fit(tile([rows, 64], dtype, 0), out)
            pl.fill_index(a, start)
            pl.store(out, a, [0, 0])

    return kernel


def test_fill_index():
    out = np.zeros((1, 37), np.int32)
    indexer(pl.DT_INT32)(out, -5)
    assert out.tolist() == [list(range(-5, 32))]
    refused(indexer(pl.DT_INT32, rows=2), out, 0, match="use a tile of one row")
    refused(indexer(pl.DT_FP32), out.astype(np.float32), 0, match="cannot be fp32")


def transposer(dtype, shape=SHAPE[::-1]):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(dtype), out: matrix(dtype)):
        with pl.section_vector():
            a = fetch(tile(SHAPE, dtype, 0), x)
            result = fit(tile(shape, dtype, 1), out) if shape else a
            pl.transpose(result, a)
            pl.store(out, result, [0, 0])

    return kernel


@pytest.mark.parametrize("dtype", [pl.DT_UINT8, pl.DT_BF16, pl.DT_FP32])
def test_transpose(dtype):
    x = sample(RAGGED, dtype)
    out = np.zeros(RAGGED[::-1], x.dtype)
    transposer(dtype)(x, out)
    assert_array_equal(out, x.T)
    refused(transposer(dtype, None), x, out, match="onto itself")
    refused(transposer(dtype, (64, 30)), x, out, match="a row of `out` has")


def test_masks_and_saturation_flags_leave_tile_ops_alone():
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_FP32), out: matrix(pl.DT_INT16)):
        pl.set_saturation_flag(mode=Saturation.CAST, enable=True)
        with pl.section_vector():
            result = fit(tile(SHAPE, pl.DT_INT16, 1), out)
            pl.set_mask_count()
            pl.set_vec_mask(0, x.shape[0])
            pl.cast(result, fetch(tile(SHAPE, pl.DT_FP32, 0), x))
            pl.set_mask_norm()
            pl.set_vec_mask(0xFFFF_FFFF_FFFF_FFFF, 0)
            pl.reset_mask()
            pl.store(out, result, [0, 0])

    x, out = np.round(sample(RAGGED, pl.DT_FP32) * 20000), np.zeros(RAGGED, np.int16)
    assert not kernel(x, out).findings
    assert_array_equal(out, x.astype(np.int32).astype(np.int16))


def test_the_control_register():
    @pl.jit
    def kernel(out: matrix(pl.DT_INT64)):
        with pl.section_vector():
            pl.setval(out, 0, pl.get_ctrl_spr(0, 63))
            pl.setval(out, 1, pl.get_saturation_flag(mode=Saturation.CAST))
            pl.setval(out, 2, pl.get_saturation_flag(mode=Saturation.INT))
            pl.set_saturation_flag(mode=Saturation.CAST, enable=False)
            pl.set_ctrl_spr(60, 60, 0)
            pl.setval(out, 3, pl.get_ctrl_spr(59, 60))
            pl.reset_ctrl_spr(59, 60)
            pl.setval(out, 4, pl.get_ctrl_spr(59, 60))

    out = np.zeros((1, 5), np.int64)
    kernel(out)
    assert out.tolist() == [[2**60 + 8, 1, 0, 0b01, 0b10]]


@pytest.mark.parametrize(
    ("bits", "message"),
    [((3, 3), "cannot all be written"), ((9, 6), "no part of CTRL"), ((6, 8), "atomic"), ((53, 53), "not supported")],
)
def test_control_refusals(bits, message):
    @pl.jit
    def kernel(out: matrix(pl.DT_INT64)):
        pl.set_ctrl_spr(bits[0], bits[1], 1)

    refused(kernel, np.zeros((1, 1), np.int64), match=message)
