"""sort32 and the merges, against Python's own sort and merge."""

import heapq

import numpy as np
import pytest
from support.tile_calls import Held, call, refused_call, warned_call

each_float = pytest.mark.parametrize("kind", ["f2", "f4"])


def record(kind):
    return np.dtype({"names": ["value", "index"], "formats": [kind, "u4"], "offsets": [0, 4]})


def rank(pair):
    return -pair[0], pair[1]


def pairs(count, seed):
    """With ties."""
    rng = np.random.default_rng(seed)
    return list(zip(rng.integers(-9, 9, count).tolist(), rng.integers(0, 1 << 32, count).tolist(), strict=True))


def packed(items, kind):
    records = np.zeros((1, len(items)), record(kind))
    records["value"], records["index"] = zip(*items, strict=True)
    return records.view(kind)


def unpacked(array):
    return array.view(record(array.dtype)).tolist()


@each_float
@pytest.mark.parametrize("index_rows", [1, 3])
def test_sort32_with_a_tail(kind, index_rows):
    rng = np.random.default_rng(0)
    src, idx = rng.integers(-9, 9, (3, 45)).astype(kind), rng.integers(0, 1 << 32, (index_rows, 45), "u4")
    src[0, [1, 40]], src[1, 41] = np.inf, -np.inf
    dst = np.ones((3, 64 * 8 // src.itemsize), kind)
    tiles = {"src": Held(src, (4, 64)), "idx": Held(idx, (4, 64)), "tmp": np.zeros((1, 64), kind)}
    call("pl.sort32(dst, src, idx, tmp)", dst=Held(dst, (4, dst.shape[1])), **tiles)
    for row, found in enumerate(unpacked(dst)):
        given = list(zip(src[row].tolist(), idx[row % index_rows].tolist(), strict=True))
        assert found[:45] == sorted(given[:32], key=rank) + sorted(given[32:], key=rank)
        assert {value for value, _ in found[45:]} == {-np.inf}
    assert kind == "f4" or not dst[:, 1::4].view("u2").any()


@each_float
@pytest.mark.parametrize("prepare", [lambda items: sorted(items, key=rank), list], ids=["sorted", "unsorted"])
def test_mrgsort(kind, prepare):
    blocks = [prepare(pairs(6, seed)) for seed in range(8)]
    src = packed([pair for block in blocks for pair in block], kind)
    dst = np.zeros_like(src)
    statement = f"pl.mrgsort(dst, src, block_len={src.size // 8})"
    call(statement, dst=Held(dst, (1, 256)), src=Held(src, (1, 256)))
    assert unpacked(dst) == [[*heapq.merge(*blocks[:4], key=rank), *heapq.merge(*blocks[4:], key=rank)]]


@each_float
@pytest.mark.parametrize(("ways", "kept", "exhausted"), [(2, 32, False), (3, 20, False), (4, 64, True)])
def test_mrgsort2(kind, ways, kept, exhausted):
    lists = [sorted(pairs(count, count), key=rank) for count in (27, 5, 19, 13)[:ways]]
    tiles = {name: Held(packed(items, kind), (1, 128)) for name, items in zip("abcd", lists, strict=False)}
    dst, tmp = packed([(99, 0)] * kept, kind), packed([(77, 0)] * 64, kind)
    statement = f"pl.mrgsort2(a, b, dst, tmp, {''.join(f'{name}, ' for name in 'cd'[: ways - 2])}exhausted={exhausted})"
    call(statement, dst=dst, tmp=tmp, **tiles)
    merged = sorted((pair for items in lists for pair in items), key=rank)
    if exhausted:
        merged = merged[: min(merged.index(items[-1]) for items in lists) + 1]
    assert unpacked(dst) == [(merged + [(77, 0)] * kept)[:kept]]  # past the merge, what `tmp` held


def test_a_merge_runs_past_a_short_tmp():
    a, b = (packed(sorted(pairs(16, seed), key=rank), "f4") for seed in range(2))
    dst, row = np.zeros_like(a), np.zeros((1, 96), "f4")
    tmp = "pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_FP32), addr={})".format
    call(f"pl.mrgsort2(a, b, dst, {tmp(0)})", row=row, a=a, b=b, dst=dst)
    assert unpacked(row[:, :64].copy()) == [sorted(unpacked(a)[0] + unpacked(b)[0], key=rank)]
    refused_call(f"pl.mrgsort2(a, b, dst, {tmp(0x4000 - 128)})", "runs past", row=row, a=a, b=b, dst=dst)
    dst[...] = 0
    call(f"pl.mrgsort2(a, b, dst, {tmp(None)})", a=a, b=b, dst=dst)  # the planner leaves room
    assert unpacked(dst) == [sorted(unpacked(a)[0] + unpacked(b)[0], key=rank)[:16]]


def test_the_filling_of_sort32_runs_past_a_short_dst():
    src, idx, row = np.arange(16, dtype="f4")[None], np.arange(16, dtype="u4")[None], np.zeros((1, 72), "f4")
    dst = "pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_FP32), addr=0)"
    call(f"pl.sort32({dst}, src, idx, tmp)", row=row, src=src, idx=idx, tmp=np.zeros((1, 32), "f4"))
    assert row[0, ::2].tolist() == [*range(15, -1, -1), *[-np.inf] * 16, *[0] * 4]
    planned = dst.replace("addr=0", "addr=None")
    call(f"pl.sort32({planned}, src, idx, tmp)", src=src, idx=idx, tmp=np.zeros((1, 32), "f4"))


def test_a_nan_draws_a_warning_unless_it_is_undefined():
    src = np.ones((1, 32), "f4")
    tiles = {"dst": np.zeros((1, 64), "f4"), "src": src, "idx": np.zeros((1, 32), "u4")}
    unwritten = "pl.sort32(tile([1, 64], pl.DT_FP32, 8), tile([1, 32], pl.DT_FP32, 9), idx)"
    assert not call(unwritten, **tiles).findings
    src[0, 3] = np.nan
    warned_call("pl.sort32(dst, src, idx)", "holds a NaN", **tiles)


@pytest.mark.parametrize(
    ("statement", "match", "kind"),
    [
        ("sort32(long, odd, idx)", "pass `tmp`", "invalid"),
        ("sort32(short, short, idx)", "give it 2 for each", "out-of-bounds"),
        ("sort32(long, idx, idx)", "cannot be uint32", "invalid"),
        ("mrgsort(long, long, block_len=3)", "multiple of 2", "invalid"),
        ("mrgsort(long, short, block_len=48)", "4 blocks of 48", "invalid"),
        ("mrgsort(long, long, block_len=64)", "cannot work in place", "invalid"),
        ("sort32(long, odd, idx, tiny)", "at least 1x32 fp32", "invalid"),
        ("sort32(long, long[0:1, 2:34], idx)", "multiple of 32 bytes", "invalid"),
        ("mrgsort(tall, tall, block_len=8)", "tiles of one row", "invalid"),
        ("mrgsort2(short, odd, tiny, long)", "whole records", "invalid"),
        ("mrgsort2(short, short, long, short)", "`tmp` has 32 columns", "invalid"),
        ("mrgsort2(short, short, long, long, short, short, short)", "but is a tile", "invalid"),
    ],
)
def test_refusals(statement, match, kind):
    shapes = {"short": (1, 32), "long": (1, 256), "tall": (2, 32), "tiny": (1, 24)}
    tiles = {name: np.zeros(shape, "f4") for name, shape in shapes.items()}
    odd = Held(np.zeros((1, 21), "f4"), (1, 32))
    refused_call(f"pl.{statement}", match, kind, odd=odd, idx=np.zeros((1, 32), "u4"), **tiles)
