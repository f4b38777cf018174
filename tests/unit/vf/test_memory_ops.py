"""Loads and stores: the bytes that they move, the bytes that they announce, and their faults."""

import numpy as np
import pytest
from support.vf_ir import CAPACITY, Core, Tile, bytes_of, call

from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.memory import Region
from pypto_ir.sim.semantics import Fault

SOURCE, MASK, OUT = Tile(1024, "source"), Tile(2048, "mask"), Tile(4096, "out")


def function(body, dtype="uint8"):
    return f"vf.func @f(%src: !vf.ptr<{dtype}>, %mask: !vf.ptr<uint8>, %out: !vf.ptr<uint8>, %n: index) {{\n{body}\n}}"


@pytest.fixture
def core(rng):
    core = Core()
    core.ub[:8192] = rng.integers(0, 256, 8192)
    return core


def bits_at(core, address, count=256):
    return np.unpackbits(core.ub[address : address + count // 8], bitorder="little").astype(bool)


@pytest.mark.parametrize(
    ("dist", "width", "size", "formula"),
    [
        ("NORM", 8, 256, lambda x: x),
        ("BRC", 4, 4, lambda x: x.repeat(64)),
        ("BRC_B8", 1, 1, lambda x: x.repeat(256)),
        ("US_B16", 2, 128, lambda x: x.repeat(2)),
        ("DS_B8", 1, 512, lambda x: x[::2]),
        ("UNPK_B16", 2, 128, lambda x: x.astype(np.uint32)),
        ("UNPK", 4, 128, lambda x: x.astype(np.uint64)),
        ("UNPK4", 1, 64, lambda x: x.astype(np.uint32)),
        ("BLK", 4, 32, lambda x: np.tile(x, 8)),
        ("E2B_B16", 2, 16, lambda x: x.repeat(16)),
        ("E2B", 4, 32, lambda x: x.repeat(8)),
    ],
)
def test_load(core, dist, width, size, formula):
    source = Tile(1024 + 3 * min(size, 32), "source")
    call(
        function(f"%r = vf.load_align %src, dist = {dist}\nvf.store_align %out, %r", "int64" if width == 8 else "fp32"),
        source,
        MASK,
        OUT,
        0,
        core=core,
    )
    loaded = core.ub[source.address :][:size].view(f"u{width}")
    np.testing.assert_array_equal(core.ub[4096:4352], formula(loaded).copy().view(np.uint8))
    assert core.reads == [("source", Region(source.address, size))]


def test_deinterleave_then_interleave_swapped(core):
    body = (
        "%even, %odd = vf.load_align %src, dist = DINTLV_B16\nvf.store_align %out, %odd, second = %even, dist = INTLV"
    )
    call(function(body, "fp16"), SOURCE, MASK, OUT, 0, core=core)
    pairs = core.ub[1024:1536].view(np.uint16).reshape(-1, 2)
    np.testing.assert_array_equal(core.ub[4096:4608].view(np.uint16), pairs[:, ::-1].ravel())


@pytest.mark.parametrize(
    ("dist", "width", "kept"), [("NORM", 4, 4), ("NORM_B16", 2, 2), ("PACK", 4, 2), ("PACK_B64", 8, 4), ("PACK4", 4, 1)]
)
def test_store_touches_only_active_lanes(core, dist, width, kept):
    active = bits_at(core, 2048)[::width].repeat(kept)
    moved = core.ub[1024:1280].reshape(-1, width)[:, :kept].ravel()
    expected = core.ub.copy()
    expected[4096:][: len(moved)][active] = moved[active]
    body = f"%r = vf.load_align %src\n%m = vf.load_mask %mask\nvf.store_align %out, %r, preg = %m, dist = {dist}"
    call(function(body, "fp32"), SOURCE, MASK, OUT, 0, core=core)
    np.testing.assert_array_equal(core.ub, expected)
    assert bytes_of(core.writes) == set(4096 + np.flatnonzero(active))


def test_first_element_ignores_the_mask(core):
    body = "%r = vf.load_align %src\n%m = vf.update_mask 0\nvf.store_align %out, %r, preg = %m, dist = FIRST_ELEMENT"
    expected = core.ub.copy()
    expected[4102:4104] = core.ub[1024:1026]
    call(function(body, "fp16"), SOURCE, MASK, Tile(4102, "out"), 0, core=core)
    np.testing.assert_array_equal(core.ub, expected)
    assert core.writes == [("out", Region(4102, 2))]


def test_blocks(core):
    core.ub[2048:2080].view(np.uint32)[:] = [1, 0, 1 << 31, 6, 0, 0, 0, 16]
    before, enabled = core.ub.reshape(-1, 32).copy(), np.array([0, 2, 3, 7])
    body = """
      %m = vf.load_mask %mask
      %r = vf.load_blocks %src, %m, 2
      vf.store_blocks %out, %r, %m, %n
      vf.store_align %mask, %r"""
    call(function(body), SOURCE, MASK, OUT, 5, core=core)
    expected = before.copy()
    expected[64:72] = 0
    expected[64 + enabled] = expected[128 + 5 * enabled] = before[32 + 2 * enabled]
    np.testing.assert_array_equal(core.ub.reshape(-1, 32), expected)
    assert {address // 32 for address in bytes_of(core.reads)} == {64, *(32 + 2 * enabled)}


@pytest.mark.parametrize(
    ("load", "store", "formula"),
    [
        ("US", "NORM", lambda bits: bits[:128].repeat(2)),
        ("DS", "NORM", lambda bits: bits[::2]),
        ("NORM", "PACK", lambda bits: bits[:256:2]),
    ],
)
def test_masks_in_memory(core, load, store, formula):
    body = f"%m = vf.load_mask %mask, dist = {load}\nvf.store_mask %out, %m, dist = {store}"
    call(function(body), SOURCE, MASK, OUT, 0, core=core)
    expected = formula(bits_at(core, 2048, 512))
    np.testing.assert_array_equal(bits_at(core, 4096, len(expected)), expected)
    assert core.writes == [("out", Region(4096, len(expected) // 8))]


COPY = function("%m = vf.update_mask %n\n%r = vf.load_align %src\nvf.store_align %out, %r, preg = %m", "fp32")


@pytest.mark.parametrize(
    ("source", "out", "lanes", "line", "words"),
    [
        (CAPACITY, 0, 64, 3, "but UB holds"),
        (-32, 0, 64, 3, "at address -32 through `source`"),
        (2**63 - 32, 0, 64, 3, "but UB holds"),
        (4, 0, 64, 3, "not a multiple of 32"),
        (0, 16, 1, 4, "not a multiple of 32"),
        (0, CAPACITY - 32, 9, 4, "vf.store_align writes"),
        (0, -256, 64, 4, "through `out`"),
    ],
)
def test_faults(core, source, out, lanes, line, words):
    before = core.ub.base.copy()
    with pytest.raises(Fault, match=words) as caught:
        call(COPY, Tile(source, "source"), MASK, Tile(out, "out"), lanes, core=core)
    assert (caught.value.kind, source_of(caught.value.where).line) == ("out-of-bounds", line)
    np.testing.assert_array_equal(core.ub.base, before)
    assert call(COPY, SOURCE, MASK, OUT, 1).reads == [("source", Region(1024, 256))]


@pytest.mark.parametrize("ub", [None, np.zeros(CAPACITY, np.uint8)], ids=["with slack", "without"])
def test_a_small_tile_at_the_end_of_ub(ub):
    core = Core() if ub is None else Core(ub)
    core.ub[-64:-32] = np.arange(32)
    call(COPY, Tile(CAPACITY - 64, "source"), MASK, Tile(CAPACITY - 32, "out"), 8, core=core)
    np.testing.assert_array_equal(core.ub[-32:], np.arange(32))
    assert core.reads == [("source", Region(CAPACITY - 64, 64))]


def test_an_empty_mask_goes_nowhere(core):
    before = core.ub.copy()
    assert call(COPY, SOURCE, MASK, Tile(2**40, "out"), 0, core=core).writes == []
    np.testing.assert_array_equal(core.ub, before)


def test_loops_are_announced_as_one_region():
    body = """
      %c0 = arith.constant 0 : index
      %c512 = arith.constant 512 : index
      %c4096 = arith.constant 4096 : index
      %c1024 = arith.constant 1024 : index
      %m = vf.update_mask 5
      %r = vf.full %n, dtype = fp32
      system.for %i = %c0 to %n step %c4096 {
        system.for %j = %c0 to %c1024 step %c512 {
          %at = arith.addi %i, %j : index
          %p = vf.addptr %out, %at
          vf.store_align %p, %r, preg = %m
        }
      }"""
    assert call(function(body), SOURCE, MASK, OUT, 3 * 4096).writes == [
        ("out", Region(4096, 20, ((3, 4096), (2, 512))))
    ]


def test_reading_back_its_own_write_is_not_an_input():
    body = """
      %r = vf.full %n, dtype = fp32
      %m = vf.update_mask 8
      vf.store_align %out, %r, preg = %m
      %x = vf.load_align %out"""
    (inputs,) = call(function(body), SOURCE, MASK, OUT, 0).reads
    assert inputs == ("out", Region(4096 + 32, 224))
