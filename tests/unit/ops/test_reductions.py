"""The order of sums, and the device's rules for reductions and expansions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.tile_calls import Held, call, refused_call, warned_call


def zeros(*shape, kind="f4"):
    return np.zeros(shape, kind)


def fp16_row_sum(arch, cols, values):
    src, out = zeros(1, cols, kind="f2"), zeros(1, 1, kind="f2")
    src[0, list(values)] = list(values.values())
    call("pl.row_sum(out, src, tmp)", arch=arch, out=Held(out, (16, 1)), src=Held(src, (1, 1024)), tmp=zeros(1, 512))
    return out.item()


# From 2048 on, fp16 has only even numbers, and 2049 rounds down. So each 1 that meets 2048 alone is lost.
@pytest.mark.parametrize(
    ("cols", "values", "on_950", "on_a2a3"),
    [
        (128, {0: 2048, 1: 1, 2: 1}, 2050, 2050),
        (256, {0: 2048, 1: 1, 130: 1}, 2048, 2050),
        (256, {0: 2048, 128: 1, 129: 1}, 2050, 2048),
        (130, {0: 2048, 128: 1, 129: 1}, 2050, 2048),
        (384, {0: 2048, 129: 1, 258: 1}, 2048, 2050),
        (384, {0: 1, 128: 1, 256: 2048}, 2050, 2050),
        (512, {0: 2048, 256: 1, 384: 1}, 2048, 2050),
        (768, {0: 2048, 256: 1, 512: 1}, 2048, 2048),
        (768, {0: 1, 256: 1, 512: 2048}, 2050, 2050),
    ],
)
def test_an_fp16_row_sum_rounds_where_its_target_does(cols, values, on_950, on_a2a3):
    assert [fp16_row_sum(arch, cols, values) for arch in ("a5", "a3")] == [on_950, on_a2a3]


@pytest.mark.parametrize("arch", ["a5", "a3"])
def test_an_fp16_row_sum_takes_each_column_once(arch):
    for cols in (5, 200, 300, 700, 1000):
        assert fp16_row_sum(arch, cols, dict.fromkeys(range(cols), 1)) == cols


@pytest.mark.parametrize("cols", [1, 16])
@pytest.mark.parametrize(("arch", "total"), [("a5", 2050), ("a3", 2048)])
def test_the_950_adds_rows_in_pairs_and_the_a2a3_one_by_one(arch, total, cols):
    src, out = np.repeat(np.array([[2048], [1], [1], [1]], "f2"), cols, axis=1), zeros(1, cols, kind="f2")
    src[3] = 0.5
    call("pl.col_sum(out, src, tmp)", arch=arch, out=Held(out, (1, 16)), src=Held(src, (4, 16)), tmp=zeros(1, 8))
    assert (out == total).all()


def test_argmax_takes_the_first_of_equals_and_warns_of_a_nan():
    src, out = np.array([[1, 7, 3, 7, 0, 0, 0, 0]], "f4"), zeros(1, 1, kind="i4")
    tiles = {"out": Held(out, (8, 1)), "src": src, "tmp": zeros(1, 8)}
    call("pl.argmax(out, src, tmp)", **tiles)
    assert out.item() == 1
    src[0, 5] = np.nan
    warned_call("pl.argmax(out, src, tmp)", "holds a NaN", **tiles)


def test_a_row_major_scalar_gives_a_whole_block_to_each_row():
    src, block = zeros(8, 16), np.arange(64, dtype="f4").reshape(8, 8)
    call("pl.row_expand_add(src, src, v)", src=src, v=block)
    assert_array_equal(src, np.tile(block, 2))
    refused_call("pl.row_expand_add(src, src, v)", "repeats 8 columns", src=src, v=Held(zeros(8, 1), (8, 8)))
    warned_call("pl.row_expand_add(src, src, v)", "steps by 32 bytes", src=src, v=Held(block, (8, 16)))


def test_a_row_expansion_warns_if_the_valid_shapes_differ():
    tiles = {"src": zeros(8, 16), "v": zeros(8, 1)}
    call("pl.row_expand_sub(out, src, v)", out=zeros(8, 16), **tiles)
    narrower = Held(zeros(8, 12), (8, 16))
    warned_call("pl.row_expand_sub(out, src, v)", "valid shapes differ", "invalid", out=narrower, **tiles)


DN = "pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, layout=pl.DN))"


@pytest.mark.parametrize(
    ("statement", "operand"),
    [
        ("row_sum(v, {}, a)", "src"),
        ("row_max({}, a, b)", "out"),
        ("col_min({}, a, b)", "out"),
        ("row_expand({}, v)", "out"),
        ("col_expand(a, {})", "src"),
        ("row_expand_mul(a, {}, v)", "src"),
    ],
)
def test_a_column_major_matrix_is_refused(statement, operand):
    tiles = {"a": zeros(8, 8), "b": zeros(8, 8), "c": zeros(8, 8), "v": zeros(8, 1)}
    call(f"pl.{statement.format('c')}", **tiles)
    refused_call(f"pl.{statement.format(DN)}", f"`{operand}` cannot be DN", **tiles)


@pytest.mark.parametrize(("name", "kind"), [("row_argmax", "u2"), ("col_argmin", "i4")])
def test_searches_that_only_the_950_has(name, kind):
    tiles = {"out": zeros(16, 16, kind="i4"), "src": zeros(16, 16, kind=kind), "tmp": zeros(16, 16, kind=kind)}
    call(f"pl.{name}(out, src, tmp)", **tiles)
    refused_call(f"pl.{name}(out, src, tmp)", "`src` does not take", arch="a3", **tiles)


@pytest.mark.parametrize("arch", ["a5", "a3"])
def test_a_transpose_needs_a_tile_of_its_own_with_room_for_each_row(arch):
    src = np.arange(256, dtype="f4").reshape(16, 16)
    tiles = {"src": src, "arch": arch}
    refused_call("pl.transpose(src[0:8, 0:8], src[4:12, 0:8])", "cannot work in place", **tiles)
    refused_call("pl.transpose(out, src)", "at least 16 columns", out=zeros(16, 8), **tiles)
    expected = src[8:, :8].T.copy()
    call("pl.transpose(src[0:8, 8:16], src[8:16, 0:8])", **tiles)
    assert_array_equal(src[:8, 8:], expected)


def test_an_expansion_warns_of_an_integer_division_by_zero():
    src, v = np.full((8, 8), 6, "i4"), np.full((8, 1), 2, "i4")
    call("pl.expand_div(src, src, v)", src=src, v=v)
    v[3] = 0
    warned_call("pl.expand_div(src, src, v)", "divided by zero", src=src, v=v)
