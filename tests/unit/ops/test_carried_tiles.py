"""Tiles and tensors that one trip of a loop hands to a later one."""

import numpy as np
from numpy.testing import assert_array_equal
from support.kernels import fetch, matrix, refused, sample, tile

import pypto_ir.language as pl

F32 = pl.DT_FP32
Matrix = matrix(F32)


def test_a_name_seeded_with_none_is_used_above_its_assignment():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix):
        tiles = (tile([1, 8], F32, 0), tile([1, 8], F32, 1))
        with pl.section_vector():
            older, old = None, (None, None)
            for i in pl.range(x.shape[0]):
                for _ in pl.range(1):
                    if i > 1:
                        pl.store(out, old[0], [older + 1, 0])
                if i > 0:
                    older = old[1] + 0
                old = (tiles[i % 2], i)
                pl.load(old[0], x, [i, 0])

    x, out = sample((5, 8), F32), np.zeros((5, 8), np.float32)
    kernel(x, out)
    x[[0, 4]] = 0
    assert_array_equal(out, x)


def test_a_seed_hides_no_other_fault_of_the_loop():
    @pl.jit()
    def kernel(x: Matrix):
        last = None
        for i in pl.range(3):
            if i > 0:
                x[last + 1, 0] = 1.0
            last = i
            x[0, 0] = missing

    refused(kernel, sample((5, 8), F32), match="`missing` is not defined")


def test_each_trip_makes_a_view_with_a_valid_shape_of_its_own():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix):
        with pl.section_vector():
            whole = fetch(tile([8, 8], F32, 0), x)
            kept, last = whole[0:1, 0:8], whole[0:1, 0:8]
            for i in pl.range(5):
                view = whole[0 : i + 2, 0:8]
                pl.set_validshape(view, [i + 2, i + 1])
                pl.store(out, last, [8 * i, 0])
                if i == 1:
                    kept = view
                last = view
            pl.store(out, kept, [40, 0])

    x, out = sample((8, 8), F32), np.zeros((48, 8), np.float32)
    expected = np.zeros((6, 8, 8), np.float32)
    for block, (rows, cols) in zip(expected, [(1, 8), (2, 1), (3, 2), (4, 3), (5, 4), (3, 2)], strict=True):
        block[:rows, :cols] = x[:rows, :cols]
    kernel(x, out)
    assert_array_equal(out.reshape(6, 8, 8), expected)


def test_each_trip_makes_a_tensor_with_strides_of_its_own():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix):
        with pl.section_vector():
            last = pl.make_tensor(x, [2, 8], [8, 1])
            for i in pl.range(3):
                rows = pl.make_tensor(x, [2, 8], [8, 1])
                pl.set_stride(rows, [8 * (i + 2), 1])
                pair = tile([2, 8], F32, 0)
                pl.load(pair, last, [0, 0])
                pl.store(out, pair, [2 * i, 0])
                last = rows

    x, out = sample((8, 8), F32), np.zeros((6, 8), np.float32)
    kernel(x, out)
    assert_array_equal(out, x[[0, 1, 0, 2, 0, 3]])
