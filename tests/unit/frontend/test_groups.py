"""Where the tiles of a group lie, and which mutex ids `mutex_ids="auto"` gives them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import matrix, refused, sample

import pypto_ir
import pypto_ir.language as pl

ROWS = pl.TileType(shape=[8, 64], dtype=pl.DT_FP32)
SLOT = 8 * 64 * 4


def doubling(other_addrs, other_ids, auto_mutex=True):
    """Loads through one group, and reads through a second, which is declared later."""

    @pl.jit(auto_mutex=auto_mutex)
    def kernel(x: matrix(pl.DT_FP32), y: matrix(pl.DT_FP32)):
        loaded = pl.make_tile_group(type=ROWS, addrs=0, mutex_ids="auto", depth=2)
        results = pl.make_tile_group(type=ROWS, addrs=4 * SLOT, mutex_ids="auto", depth=3)
        aliases = pl.make_tile_group(type=ROWS, addrs=other_addrs, mutex_ids=other_ids, depth=2)
        with pl.section_vector():
            for i in pl.range(x.shape[0] // 8):
                pl.load_tile(loaded.next(), x, [i, 0])
                pl.mul(results.next(), aliases.next(), 2)
                pl.store_tile(y, results.current(), [i, 0])

    return kernel


@pytest.mark.parametrize("ids", ["auto", [7, 0]])
def test_automatic_ids_order_accesses_through_aliases(ids):
    x = sample((64, 64), pl.DT_FP32)
    y = np.zeros_like(x)
    with pypto_ir.options(checks="strict"):
        doubling(0, ids)(x, y)
    assert_array_equal(y, 2 * x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((32, [0, 1]), "lies over part of another"),
        ((32, "auto"), "lies over part of another"),
        ((0, [[0, 1], [2, 3]]), "several mutex ids"),
        ((0, [0, 1], False), "needs auto_mutex"),
    ],
)
def test_what_automatic_ids_cannot_serve(arguments, message):
    x = sample((8, 64), pl.DT_FP32)
    refused(doubling(*arguments), x, x.copy(), match=message)


def test_a_four_bit_element_takes_a_byte_of_room():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[8, 32], pl.DT_FP4E2M1], y: matrix(pl.DT_UINT8)):
        packed = pl.make_tile_group(type=pl.TileType(shape=[8, 64], dtype=pl.DT_FP4E2M1), addrs=0, depth=2)
        second = pl.make_tile(pl.TileType(shape=[8, 32], dtype=pl.DT_UINT8), addr=8 * 64)
        with pl.section_vector():
            pl.set_stride(x, [64, 1])
            pl.load(packed[1], x, [0, 0])
            pl.store(y, second, [0, 0])

    x = sample((8, 32), pl.DT_UINT8)
    y = np.zeros_like(x)
    kernel(x, y)
    assert_array_equal(y, x)
