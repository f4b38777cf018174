"""The computing register ops as kernels write them: targets, masks' dtypes, special registers and time."""

import numpy as np
import pytest
from support.vf_kernels import ROW_TILE, Rows, X, kernel_of, run

import pypto_ir
import pypto_ir.language as pl

LANES = np.arange(64)


@pl.vector_function
def accumulating(x, out, n):
    every, total = vf.create_mask(), vf.full(1.0)
    for row in pl.range(3):
        total = vf.axpy(src=vf.load_align(x, [row, 0]), scalar=2, preg=every)
    vf.store_align(out, total, every)
    total = vf.mul_dst_add(total, vf.load_align(x), every)
    total = vf.move(vf.subs(total, 0.5, every), vf.update_mask(n))
    vf.store_align(out + 64, total, every)


def test_ops_read_the_register_that_they_assign():
    total = 1 + 2 * X[:3].sum(axis=0)
    np.testing.assert_array_equal(run(accumulating, 9)[:2], [total, total * total + X[0] - 0.5 * (LANES < 9)])


@pl.vector_function
def woven_masks(x, out, n):
    one = vf.full(1.0)
    low = vf.update_mask(8, dtype=pl.DT_FP16)
    for _ in pl.range(n):
        low, _high = vf.interleave(low, low)
    vf.store_align(out, one, low)
    positive = vf.not_(vf.le(vf.load_align(x), 0, vf.create_mask()), vf.create_mask())
    even, _odd = vf.de_interleave(positive, positive)
    vf.store_align(out + 64, one, even)
    vf.store_align(out + 128, vf.astype(vf.unsqueeze(positive), vf.create_mask(), dtype=pl.DT_FP32), vf.create_mask())


def test_masks_keep_the_dtype_of_their_register():
    positive = X[0] > 0
    expected = [LANES < 16, np.tile(positive[::2], 2), positive.cumsum() - positive]
    np.testing.assert_array_equal(run(woven_masks, 2)[:3], expected)


@pl.vector_function
def either_order(x, out, n):
    every = vf.create_mask()
    vf.store_align(out, vf.arange(n, pl.IndexOrder.DECREASE_ORDER, pl.DT_FP32), every)
    vf.store_align(out + 64, vf.arange(n, pl.DT_FP32, pl.IndexOrder.DECREASE_ORDER), every)


def test_options_may_come_in_either_order():
    np.testing.assert_array_equal(run(either_order, 5)[:2], 2 * [5 + LANES[::-1]])


@pl.vector_function
def keep_positive(x, out, clears):
    if clears:
        vf.clear_spr()
    row = vf.load_align(x)
    kept = vf.squeeze(row, vf.gt(row, 0, vf.create_mask()), gather_mode=pl.SqueezeMode.STORE_REG)
    vf.store_align(out, kept, vf.create_mask())


def test_the_kernel_reads_what_squeezes_counted():
    @pl.jit
    def kernel(x: Rows, counts: pl.Tensor[[3], pl.DT_INT64]):
        tiles = pl.make_tile_group(type=ROW_TILE, addrs=0, mutex_ids=[0, 1])
        with pl.section_vector():
            pl.load(tiles[0], x, [0, 0])
            for call in pl.range(3):
                keep_positive(tiles[0], tiles[1], call != 1)
                pl.setval(counts, call, pl.get_spr())

    counts = np.zeros(3, np.int64)
    kernel(X, counts)
    np.testing.assert_array_equal(counts, 4 * (X[0] > 0).sum() * np.array([1, 2, 1]))


@pl.vector_function
def ones_under_the_vector_mask(out, width):
    vf.store_align(out, vf.full(1.0, vf.get_mask_spr(width)), vf.create_mask())


@pytest.mark.parametrize(
    ("width", "sets", "counts", "lanes"),
    [
        ("B32", False, False, range(64)),
        ("B32", True, False, [0, 2, 3]),
        ("B16", True, False, [0, 1, 34]),
        ("B32", True, True, range(0b1101)),
    ],
)
def test_get_mask_spr(width, sets, counts, lanes):
    width = pl.MaskWidth[width]

    @pl.jit
    def kernel(out: Rows):
        tiles = pl.make_tile_group(type=ROW_TILE, addrs=0, mutex_ids=[0])
        with pl.section_vector():
            if counts:
                pl.set_mask_count()
            if sets:
                pl.set_vec_mask(1 << 4, 0b1101)
            ones_under_the_vector_mask(tiles[0], width)
            pl.reset_mask()
            pl.store(out, tiles[0], [0, 0])

    out = np.zeros_like(X)
    kernel(out)
    assert np.flatnonzero(out[0]).tolist() == list(lanes)


@pl.vector_function
def two_recurrences(x, out, n):
    every, product, total = vf.create_mask(), vf.load_align(x), vf.full(0.0)
    for _ in pl.range(n):
        product = vf.adds(vf.muls(product, 0.5, every), 1.0, every)
        total = vf.add(total, product, every)
    vf.store_align(out, total, every)


def test_a_trip_waits_for_the_value_that_it_carries():
    kernel = kernel_of(two_recurrences)
    short, long = (kernel(X, np.zeros_like(X), n).cycles for n in (100, 300))
    assert long - short == 200 * (8 + 7)  # `product`; the sum runs beside it


@pl.vector_function
def float_shift(x, out, n):
    vf.shift_left(vf.load_align(x), 1, vf.create_mask())


@pl.vector_function
def wrong_pack(x, out, n):
    vf.pack(vf.load_align(x), dtype=pl.DT_UINT8)


@pl.vector_function
def mixed_logic(x, out, n):
    vf.and_(vf.load_align(x), vf.create_mask(), vf.create_mask())


@pl.vector_function
def far_bits(x, out, n):
    vf.mask_gen_with_reg_tensor(vf.load_align(x), offset=32)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (float_shift, "fp32 cannot be shifted"),
        (wrong_pack, "give a dtype of 16 bits"),
        (mixed_logic, "one source is a mask and one a register"),
        (far_bits, "no part 32; use 0 to 31"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(pypto_ir.KernelError, match=message):
        run(function)
