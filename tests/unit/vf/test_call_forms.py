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
