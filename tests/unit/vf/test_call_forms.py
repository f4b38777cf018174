"""The other ways in which the reference lets a kernel write a call."""

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.language import Vf as vf


def call(function, x, out):
    """Run `function` on tiles that hold the two arrays, and copy the second back."""
    dtypes = [getattr(pl, "DT_" + it.dtype.name.upper().replace("FLOAT", "FP")) for it in (x, out)]
    X, Out = (pl.Tensor[list(it.shape), dtype] for it, dtype in zip((x, out), dtypes, strict=True))
    TX, TOut = (pl.TileType(shape=list(it.shape), dtype=dtype) for it, dtype in zip((x, out), dtypes, strict=True))

    @pl.jit
    def kernel(x: X, out: Out):
        a = pl.make_tile_group(type=TX, addrs=0, mutex_ids=[0]).current()
        b = pl.make_tile_group(type=TOut, addrs=0x1000, mutex_ids=[1]).current()
        with pl.section_vector():
            pl.load(a, x, [0, 0])
            pl.load(b, out, [0, 0])
            pl.set_vec_mask(0, 0xFF)
            function(a, b)
            pl.store(out, b, [0, 0])

    with pypto_ir.options(checks="strict"):
        kernel(x, out)
    return out


@pytest.fixture
def x(rng):
    return (4 * rng.standard_normal((2, 64))).astype(np.float32)


def test_comparisons_name_their_sources_either_way(x):
    @pl.vector_function
    def between(x, out):
        row, limit = vf.load_align(x), vf.load_align(x, 64)
        positive = vf.gt(src0=row, src1=0.0, preg=vf.create_mask())
        vf.store_align(out, row, vf.le(a=row, b=limit, preg=positive))

    expected = np.where((x[0] > 0) & (x[0] <= x[1]), x[0], 0)
    np.testing.assert_array_equal(call(between, x, np.zeros_like(x))[0], expected)


def test_a_store_takes_its_modes_by_position(x):
    @pl.vector_function
    def firsts(x, out):
        row, every = vf.load_align(x), vf.create_mask()
        vf.store_align(out, row, every, 3, pl.StoreDist.FIRST_ELEMENT)
        vf.store_align(out, row, every, 64, None, pl.DataCopyMode.NORM)

    np.testing.assert_array_equal(call(firsts, x, np.zeros_like(x)), [x[0, 0] * (np.arange(64) == 3), x[0]])


def test_a_conversion_with_no_mask_takes_every_lane(x):
    @pl.vector_function
    def ceiling(x, out):
        vf.store_align(out, vf.astype(vf.load_align(x), dtype=pl.DT_INT32, round_mode=pl.VFRoundMode.CAST_CEIL))

    np.testing.assert_array_equal(call(ceiling, x, np.zeros((1, 64), np.int32))[0], np.ceil(x[0]))


def test_an_address_register_counts_fp32_elements_by_default():
    @pl.vector_function
    def reverse(x, out):
        for row in pl.range(3):
            vf.store_align(out + (2 - row) * 128, vf.load_align(x, vf.create_addr_reg(64, None, None, None)))

    x = np.arange(384, dtype=np.int16).reshape(3, 128)
    np.testing.assert_array_equal(call(reverse, x, np.zeros_like(x)), x[::-1])


def test_the_vector_mask_interleaves_at_its_own_width():
    @pl.vector_function
    def evens(x, out):
        none = vf.create_mask(pl.MaskPattern.ALLF, pl.DT_INT16)
        spread, _ = vf.interleave(vf.get_mask_spr(pl.MaskWidth.B16), none)
        vf.store_align(out, vf.load_align(x), spread)

    x = np.arange(1, 129, dtype=np.int16)[None]
    np.testing.assert_array_equal(call(evens, x, np.zeros_like(x)), x * (x % 2) * (x <= 16))


def test_a_sum_of_16_bit_integers_is_whole_among_32_bit_lanes(rng):
    @pl.vector_function
    def totals(x, out):
        halves, words = vf.create_mask(dtype=pl.DT_INT16), vf.create_mask(dtype=pl.DT_INT32)
        row = vf.load_align(x)
        total = vf.reduce_sum(row, halves)
        vf.store_align(out, vf.reduce_sum(row, halves, datablock=True), words)
        vf.store_align(out, vf.full(total, words), words, 64)
        vf.store_align(out, vf.sub(total, vf.full(7, dtype=pl.DT_INT32), halves), words, 128)
        vf.store_align(out, vf.astype(total, halves, dtype=pl.DT_FP32), words, 192)

    x = rng.integers(-30000, -9000, (1, 128)).astype(np.int16)
    out, total = call(totals, x, np.zeros((4, 64), np.int32)), x.sum() * (np.arange(64) == 0)
    np.testing.assert_array_equal(out[0], np.pad(x.reshape(8, 16).sum(1), (0, 56)))
    np.testing.assert_array_equal(out[1], x.sum())
    np.testing.assert_array_equal(out[2], total - 7)
    np.testing.assert_array_equal(out[3].view(np.float32), total)


def test_a_sum_of_16_bit_integers_keeps_its_dtype_among_16_bit_lanes(rng):
    @pl.vector_function
    def shifted(x, out):
        halves = vf.create_mask(dtype=pl.DT_INT16)
        row = vf.load_align(x)
        total = vf.reduce_sum(row, halves)
        vf.store_align(out, vf.sub(row, vf.full(total, halves), halves), halves)
        vf.store_align(out, total, halves, 128, dist=pl.StoreDist.FIRST_ELEMENT)
        vf.store_align(out, vf.astype(total, halves, dtype=pl.DT_FP16), halves, 256, dist=pl.StoreDist.FIRST_ELEMENT)

    x = rng.integers(-9, 0, (1, 128)).astype(np.int16)
    out, total = call(shifted, x, np.zeros((3, 128), np.int16)), x.sum() * (np.arange(128) == 0)
    np.testing.assert_array_equal(out[:2], [x[0] - x.sum(), total])
    np.testing.assert_array_equal(out[2].view(np.float16), total)
