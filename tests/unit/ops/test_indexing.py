"""Gathers, scatter, histogram and quantisation, on ragged valid shapes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import sample
from support.tile_calls import Held, call, refused_call, warned_call

import pypto_ir.language as pl

SHAPE, RAGGED = (16, 64), (13, 37)
SIZE = 16 * 64


def ragged(array):
    return Held(array, SHAPE)


def zeros(dtype="f4", shape=SHAPE):
    return np.zeros(shape, dtype)


def bits(array):
    return array.view(f"u{array.itemsize}")


@pytest.mark.parametrize(
    ("dtype", "index", "rest"),
    [
        (pl.DT_INT8, "u2", "idx"),
        (pl.DT_FP8E4M3FN, "i2", "idx=idx, tmp=tmp"),
        (pl.DT_BF16, "i4", "idx, tmp, cmp_mode=0"),
        (pl.DT_FP32, "u4", "indices_or_k_value=idx"),
        (pl.DT_INT64, "i4", "idx, tmp"),
    ],
)
def test_gather(dtype, index, rest):
    src, idx = sample(SHAPE, dtype), np.random.default_rng(1).integers(0, SIZE, RAGGED).astype(index)
    idx[0, :2] = 0, SIZE - 1
    out, tmp = zeros(src.dtype, RAGGED), zeros(index)
    call(f"pl.gather(out, src, {rest})", out=ragged(out), src=src, idx=ragged(idx), tmp=tmp)
    assert_array_equal(bits(out), bits(src).flat[idx])
    assert not tmp.any()


def test_sync_covers_an_index_past_the_end_of_a_slice():
    src, out, idx = sample(SHAPE, pl.DT_FP32), zeros(), np.full(SHAPE, SIZE - 1, "i4")
    reload = "pl.load(src[15:16, 0:64], src_gm, [0, 0])"
    expected = src[0, -1]
    call(f"{reload}; pl.gather(out, src[0:1, 0:8], idx)", out=out, src=src, idx=idx)
    assert (out == expected).all()


def test_the_offset_of_a_gather_is_not_applied_and_draws_a_warning():
    src, out, idx = sample(SHAPE, pl.DT_FP32), zeros(), np.arange(SIZE, dtype="i4").reshape(SHAPE)
    warned_call("pl.gather(out, src, idx, offset=16)", "editions disagree", out=out, src=src, idx=idx)
    assert_array_equal(out, src)


def test_a_gather_works_in_place_only_if_it_reads_nothing_that_it_has_written():
    src, places = sample(SHAPE, pl.DT_FP32), np.arange(SIZE, dtype="i4").reshape(SHAPE)
    expected = src[:, ::-1].copy()
    call("pl.gather(src, src, idx)", src=src, idx=places[:, ::-1].copy())  # a row is one register
    assert_array_equal(src, expected)
    refused_call("pl.gather(src, src, idx)", "already overwritten", src=src, idx=places[::-1].copy())
    call("pl.gatherb(src, src, at)", src=src, at=np.full((16, 8), 15 * 256, "u4"))
    refused_call("pl.gatherb(src, src, at)", "already overwritten", src=src, at=zeros("u4", (16, 8)))


@pytest.mark.parametrize(("data", "index"), [("f4", "i2"), ("i1", "i4")])
def test_indices_of_a_width_that_pto_isa_misreads(data, index):
    tiles = {"out": zeros(data), "src": zeros(data), "idx": zeros(index)}
    warned_call("pl.gather(out, src, idx)", "`idx` does not take", "invalid", **tiles)


@pytest.mark.parametrize(
    ("arch", "kind", "mode", "cols", "pitch"),
    [
        ("a5", "i1", 4, 128, 128),
        ("a5", "u2", 0, 128, 128),
        ("a5", "i2", 4, 64, 64),
        ("a5", "u4", 4, 37, 64),
        ("a5", "f2", 4, 128, 128),
        ("a3", "f4", 4, 37, 128),
    ],
)
def test_gather_matches(arch, kind, mode, cols, pitch):
    """As in pto-isa's own test, a position is `row * pitch + column`."""
    src, keys = np.random.default_rng(0).integers(0, 12, (5, cols)).astype(kind), np.arange(16, dtype="u2")[None]
    out, counts = np.full((8, 128), -1, "i4"), zeros("u4", (8, 8))
    statement = f"pl.gather(out, src, keys, counts, tmp, cmp_mode={mode}, offset=100)"
    call(statement, arch=arch, out=out, src=Held(src, (8, 128)), keys=keys, counts=counts, tmp=zeros())
    for row, values in enumerate(src):
        found = [100 + row * pitch + col for col, value in enumerate(values) if (value > row if mode else value == row)]
        assert out[row].tolist() == found + [-1] * (128 - len(found))
        assert counts[0, row] == len(found) * (4 if arch == "a5" else 1)


def test_gather_matches_on_a_ragged_row_of_narrow_data():
    tiles = {"out": zeros("i4"), "keys": zeros("u2"), "counts": zeros("u4"), "tmp": zeros()}
    statement = "pl.gather(out, src, keys, counts, tmp, cmp_mode=0)"
    warned_call(statement, "past the 37 valid columns", src=ragged(zeros("i2", RAGGED)), **tiles)


def test_gather_matches_rounds_fp32():
    src, out = np.array([[19.4, 19.5, 20.25, 20.5, 20.6, 0, 0, 20]], "f4"), zeros("u4", (1, 8))
    tiles = {"keys": np.full((1, 8), 20, "u4"), "counts": zeros("u4", (1, 8)), "tmp": zeros()}
    call("pl.gather(out, src, keys, counts, tmp, cmp_mode=0)", out=out, src=src, **tiles)
    assert out.tolist() == [[1, 2, 3, 7, 0, 0, 0, 0]]


@pytest.mark.parametrize("dtype", [pl.DT_UINT8, pl.DT_FP16, pl.DT_FP32])
def test_gatherb(dtype):
    src = sample(SHAPE, dtype)
    blocks = src.reshape(-1, 32 // src.itemsize)
    chosen = np.random.default_rng(1).integers(0, len(blocks), (13, 8))
    chosen[0, 0] = len(blocks) - 1
    out = zeros(src.dtype, RAGGED)
    call("pl.gatherb(out, src, at)", out=ragged(out), src=src, at=Held((32 * chosen).astype("u4"), (16, 8)))
    assert_array_equal(out, blocks[chosen].reshape(13, -1)[:, :37])


PATTERNS = [np.s_[0::2], np.s_[1::2], np.s_[0::4], np.s_[1::4], np.s_[2::4], np.s_[3::4], np.s_[:]]


@pytest.mark.parametrize("mode", range(1, 8))
def test_gathermask(mode):
    src = sample(RAGGED, [pl.DT_INT8, pl.DT_FP16, pl.DT_FP32][mode % 3])
    expected = src[:, PATTERNS[mode - 1]]
    out = zeros(src.dtype)
    call(f"pl.gathermask(out, src, pattern_mode={mode})", out=out, src=ragged(src))
    assert_array_equal(out.ravel(), np.pad(expected.ravel(), (0, SIZE - expected.size)))


def test_gathermask_of_64_bits_warns_where_pto_isa_does_not_pack():
    src, out = sample(SHAPE, pl.DT_INT64), zeros("i8")
    call("pl.gathermask(out, src, pattern_mode=2)", out=out, src=src)
    assert_array_equal(out[:8].ravel(), src[:, 1::2].ravel())
    out = zeros("i8", (16, 32))
    warned_call("pl.gathermask(out, src, pattern_mode=2)", "16 elements apart", out=out, src=src)
    assert_array_equal(out, src[:, 1::2])


def test_scatter_warns_only_if_equal_indices_bring_different_values():
    src, out, idx = np.ones((1, 8), "f4"), zeros("f4", (1, 8)), np.array([[0, 1, 2, 3, 4, 5, 5, 7]], "i4")
    call("pl.scatter(out, src, idx)", out=out, src=src, idx=idx)
    src[0, 6] = 2
    warned_call("pl.scatter(out, src, idx)", "to index 5", out=out, src=src, idx=idx)
    assert out.tolist() == [[1, 1, 1, 1, 1, 2, 0, 1]]


@pytest.mark.parametrize(
    ("dtype", "index"), [(pl.DT_INT8, "i2"), (pl.DT_BF16, "u2"), (pl.DT_FP32, "i4"), (pl.DT_UINT64, "u4")]
)
def test_scatter_clears_the_rest(dtype, index):
    src, out = sample(RAGGED, dtype), sample(SHAPE, dtype, seed=1)
    idx = np.random.default_rng(2).choice(SIZE, RAGGED, replace=False).astype(index)
    expected = np.zeros_like(out)
    for place, value in zip(idx.flat, src.flat, strict=True):
        expected.flat[place] = value
    call("pl.scatter(out, src, idx)", out=out, src=ragged(src), idx=ragged(idx))
    assert_array_equal(bits(out), bits(expected))


@pytest.mark.parametrize("msb", [True, False])
@pytest.mark.parametrize("size", [2, 4])
def test_histogram(size, msb):
    rng = np.random.default_rng(0)
    octets = rng.choice(np.array([7, 255], "u1"), (*RAGGED, size))
    octets[..., 0] = rng.integers(0, 256, RAGGED)
    upper = rng.choice(np.array([7, 255], "u1"), (13, 1, 1)) if size == 2 else np.array([255, 7, 7], "u1")
    idx = Held(upper[..., 0], (32, 1)) if size == 2 else np.repeat(upper[:, None], 64, axis=1)
    out, src = zeros("u4", (13, 256)), octets.view(f"<u{size}")[..., 0]
    call(f"pl.histogram(out, src, idx, is_msb={msb})", out=Held(out, (16, 256)), src=ragged(src), idx=idx)
    counted = msb | (octets[..., :0:-1] == upper).all(axis=-1)
    assert_array_equal(out, ((octets[..., -1 if msb else 0, None] <= np.arange(256)) & counted[..., None]).sum(axis=1))


def column(values):
    return Held(np.asarray(values, "f4").reshape(-1, 1), (16, 1))


@pytest.mark.parametrize(("mode", "kind"), [("SYM", "i1"), ("ASYM", "u1")])
def test_quant_rounds_once_to_even_and_saturates(mode, kind):
    src, out = np.random.default_rng(0).integers(-400, 400, RAGGED).astype("f4") / 4, zeros(kind, RAGGED)
    src[0, :3] = np.inf, -np.inf, 1e30
    scale, offset = column(np.arange(1, 14) / 2), column(np.arange(13) * 10.5)
    statement = f"pl.quant(out, src, scale, mode=pl.QuantMode.{mode}, offset=offset)"
    call(statement, out=ragged(out), src=ragged(src), scale=scale, offset=offset)
    exact = src.astype(float) * scale.array + (offset.array if mode == "ASYM" else 0)
    assert out.ravel().tolist() == [round(it) for it in exact.clip(np.iinfo(kind).min, np.iinfo(kind).max).flat]


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_INT16])
def test_dequant(dtype):
    src, out, scale, offset = sample(RAGGED, dtype), zeros("f4", RAGGED), column(np.arange(13) / 8), column(range(13))
    call("pl.dequant(out, src, scale, offset)", out=ragged(out), src=ragged(src), scale=scale, offset=offset)
    assert_array_equal(out, (src.astype(float) - offset.array) * scale.array)


@pytest.mark.parametrize(
    ("op", "bad", "last"),
    [("gather", SIZE, 1023), ("gather", -1, 1023), ("scatter", SIZE, 1023), ("gatherb", 4065, 4064)],
)
def test_an_index_outside_the_tile_is_a_fault(op, bad, last):
    idx = zeros("i4")
    idx[2, 3] = bad
    match = rf"{bad} at \[2, 3\] of .* keep it from 0 to {last}"
    refused_call(f"pl.{op}(out, src, idx)", match, "out-of-bounds", out=zeros(), src=zeros(), idx=idx)


@pytest.mark.parametrize(
    ("statement", "match"),
    [
        ("gather(f4, i4, i4)", "dtypes differ"),
        ("gather(f4, f4, f4)", "`idx` cannot be fp32"),
        ("gather(i8, i8, u2)", "use int32 or uint32"),
        ("gather(f4, f4)", "indices are missing"),
        ("gather(f4, f4, i4, i4, cmp_mode=4)", "takes five tiles"),
        ("gather(i4, f4, u2, i4, f4)", "`cmp_mode` is missing"),
        ("gather(i4, f4, u2, i4, f4, cmp_mode=2)", "cmp_mode=2 is unknown"),
        ("gather(i4, u2, u2, i4, f4, cmp_mode=4)", "only for equality"),
        ("gatherb(i8, i8, i4)", "cannot be int64"),
        ("gathermask(f4, f4, pattern_mode=8)", "use 1 to 7"),
        ("gathermask(u2, f4, pattern_mode=1)", "dtypes differ"),
        ("scatter(f4, f4, i4)", "cannot work in place"),
        ("scatter(u2, u2, i4)", "use int16 or uint16"),
        ("histogram(u4, u2, u1, is_msb=True)", "give it 256"),
        ("quant(u1, f4, f4)", "gives int8, not uint8"),
        ("quant(u1, f4, f4, mode=pl.QuantMode.ASYM)", "pass `offset=`"),
        ("dequant(f4, u1, f4, f4)", "cannot be uint8"),
    ],
)
def test_refusals(statement, match):
    refused_call(f"pl.{statement}", match, **{kind: zeros(kind) for kind in ("f4", "i4", "i8", "u1", "u2", "u4")})


@pytest.mark.parametrize(
    ("statement", "data", "index"),
    [
        ("gather(out, src, idx)", "i1", "i4"),
        ("gather(out, src, idx)", "f2", "i2"),
        ("gathermask(out, src, pattern_mode=1)", "i1", "i4"),
        ("scatter(out, src, idx)", "i8", "i4"),
    ],
)
def test_dtypes_that_only_the_950_takes(statement, data, index):
    tiles = {"out": zeros(data), "src": zeros(data), "idx": zeros(index)}
    call(f"pl.{statement}", checks="default", **tiles)
    refused_call(f"pl.{statement}", "does not take", arch="a3", **tiles)


@pytest.mark.parametrize(("data", "shape", "match"), [("u2", (16, 32), "one column"), ("u4", (3, 32), "same columns")])
def test_the_filter_of_a_histogram_has_one_shape(data, shape, match):
    tiles = {"out": zeros("u4", (16, 256)), "src": zeros(data), "idx": zeros("u1", shape)}
    refused_call("pl.histogram(out, src, idx, is_msb=False)", match, **tiles)


def test_the_source_of_a_dequant_has_rows_as_long_as_the_result():
    tiles = {"out": zeros(), "src": zeros("i1", (16, 32)), "scale": column(range(16))}
    refused_call("pl.dequant(out, src, scale, scale)", "at least 64 columns", **tiles)
