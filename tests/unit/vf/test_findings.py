"""What a vector function draws a finding for, each beside its nearest right neighbour."""

import textwrap

import numpy as np
import pytest
from support.sources import define

import pypto_ir
import pypto_ir.language as pl

SOURCE = """
@pl.vector_function
def body(x, out, n):
    every, halves = vf.create_mask(), vf.create_mask(dtype=pl.DT_FP16)
    a = vf.load_align(x)
{body}

@pl.jit(auto_sync=True)
def kernel(x: pl.Tensor[[1, {width}], F32], out: pl.Tensor[[1, {out_width}], F32], n: pl.DT_INT32):
    with pl.section_vector():
        source = pl.make_tile(pl.TileType([1, {width}], F32), addr={addresses[0]})
        sink = pl.make_tile(pl.TileType([1, {out_width}], F32), addr={addresses[1]})
        pl.load(source, x, [0, 0])
        pl.load(sink, out, [0, 0])
        body(source, sink, n)
        pl.store(out, sink, [0, 0])
"""
NAMES = {
    "F32": pl.DT_FP32,
    "F16": pl.DT_FP16,
    "BF16": pl.DT_BF16,
    "I8": pl.DT_INT8,
    "I16": pl.DT_INT16,
    "I32": pl.DT_INT32,
    "U32": pl.DT_UINT32,
    "I64": pl.DT_INT64,
    **pl.MergeMode.__members__,
    **pl.SaturateMode.__members__,
    **pl.VFRoundMode.__members__,
}
RAMP = np.arange(1, 257, dtype=np.float32)


class Launches:
    """A kernel around `body`. A call gives each finding as text, and keeps the output in `out`."""

    def __init__(self, body, width=256, out_width=256, planned=False):
        addresses = (None, None) if planned else (0, 4 * width)
        body = textwrap.indent(textwrap.dedent(body), "    ")
        source = SOURCE.format(body=body, width=width, out_width=out_width, addresses=addresses)
        self._kernel, self._widths = define(source, **NAMES)["kernel"], (width, out_width)

    def __call__(self, n=0, x=RAMP):
        self.out = np.zeros(self._widths[1], np.float32)
        try:
            findings = self._kernel(np.resize(np.float32(x), (1, self._widths[0])), self.out[None], n).findings
        except pypto_ir.KernelError as error:
            findings = error.findings
        return [f"{it.severity} {it.kind}: {it.message}" for it in findings]


def assert_one(findings, start, words):
    assert len(findings) == 1 and findings[0].startswith(start) and words in findings[0], findings


@pytest.mark.parametrize(
    ("call", "severity", "words"),
    [
        ("vf.exp(a, every, dtype=BF16)", "error", "no bf16 form"),
        ("vf.mul(a, a, every, dtype=I8)", "error", "no int8 form"),
        ("vf.abs(a, every, dtype=U32)", "error", "no uint32 form"),
        ("vf.relu(a, every, dtype=I16)", "error", "no int16 form"),
        ("vf.axpy(a, 2, every, dtype=I32)", "error", "no int32 form with a scalar"),
        ("vf.reduce_max(vf.bit_cast(a, BF16), every)", "error", "no bf16 form"),
        ("vf.mul(a, a, every, mode=MERGING)", "warning", "no documented merging form"),
        ("vf.adds(a, 1.0, every, mode=MERGING)", "warning", "merging form with a scalar"),
        ("vf.move(a, every, mode=ZEROING)", "warning", "no documented zeroing form"),
        ("vf.astype(a, every, dtype=BF16, round_mode=CAST_ODD)", "warning", "CAST_ODD from fp32 to bf16"),
        ("vf.astype(a, every, dtype=U32)", "warning", "from fp32 to uint32"),
        ("vf.muls(a, 2.0, every, dtype=BF16)", "warning", "no documented bf16 form with a scalar"),
    ],
)
def test_forms_that_the_device_lacks(call, severity, words):
    assert_one(Launches(f"b = {call}")(), f"{severity} invalid", words)


def test_forms_that_either_edition_documents():
    launch = Launches("""
        b = vf.exp(a, every, dtype=F16)
        c = vf.mul(a, a, every, dtype=BF16)
        d = vf.sub(a, a, every, dtype=I64)
        e = vf.mul_add_dst(a, a, every, dtype=I32)
        f = vf.astype(a, every, dtype=F16, round_mode=CAST_ODD)
        a = vf.max(a, a, every, mode=MERGING)
        a = vf.move(a, every)
    """)
    assert launch() == []


@pytest.mark.parametrize(
    ("call", "right", "doubtful", "words"),
    [
        ("vf.astype(a, every, dtype=F16)", 65504, 7e4, "saturates by default"),
        ("vf.astype(a, every, dtype=I16)", -32768, 32768, "saturates by default"),
        ("vf.muls_cast(a, 2.0, every, dtype=F16)", 3e4, 4e4, "saturates by default"),
        ("vf.astype(a, every, dtype=pl.DT_HF8, round_mode=CAST_HYBRID)", 1.5, 1.1, "rounds"),
        ("vf.astype(vf.bit_cast(a, F16), every, F32, pl.CastLayout.ONE)", 0, 1, "source's dtype"),
        ("vf.div(a, a, every, dtype=I32)", 1, 0, "divided by zero"),
        ("vf.shift_left(a, a, every, dtype=I32)", 0, -1, "negative count"),
        ("vf.full(x[0], dtype=I8)", -128.5, 128, "does not fit int8"),
        ("vf.ln(a, every)", 1e-37, 1e-39, "subnormal"),
        ("vf.reduce_sum(vf.astype(a, every, dtype=F16), halves)", [1, 1, 2], [2048, 1, 1, *[0] * 61], "summed in fp32"),
    ],
)
def test_a_guess_warns_only_where_the_data_depend_on_it(call, right, doubtful, words):
    launch = Launches(f"b = {call}")
    assert launch(x=right) == []
    assert_one(launch(x=doubtful), "warning unsettled", words)


def test_saturation_is_no_matter_in_stated_inactive_or_undefined_lanes():
    launch = Launches("""
        b = vf.astype(a, every, dtype=F16, saturate=OFF)
        c = vf.astype(a, vf.update_mask(n), dtype=F16)
    """)
    assert launch(1, [1, np.inf]) == launch(64, np.uint32([0xFFFFFFFF]).view(np.float32)) == []
    assert_one(launch(2, [1, np.nan]), "warning unsettled", "saturates by default")


@pytest.mark.parametrize(
    ("body", "right", "doubtful", "words"),
    [
        ("vf.scatter(out, a, vf.full(0, dtype=U32), vf.update_mask(n))", 1, 2, "share an index"),
        ("b = vf.gather(x + n, vf.arange(0, dtype=U32), every)", 8, 1, "aligned to 32 bytes"),
        ("vf.store_align(out, a, a, vf.update_mask(n), dist=pl.StoreDist.INTLV)", 64, 63, "obeys its mask"),
        ("b = vf.load(x, count=n)", 64, 2, "past `count`"),
        ("vf.store(out, a, n)", 64, 65, "not between 0 and"),
        ("b = vf.astype(vf.bit_cast(a, F16), every if n else halves, F32, pl.CastLayout.ONE)", 0, 1, "source's dtype"),
    ],
)
def test_a_guess_warns_only_where_the_operands_depend_on_it(body, right, doubtful, words):
    launch = Launches(body)
    assert launch(right) == []
    assert_one(launch(doubtful), "warning unsettled", words)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for i in pl.range(n):\n    b = vf.load(x, post_update=True)", "how far"),
        ("b = vf.load(x, post_update=True)\nb = vf.load(x, 64)", "how far"),
        (
            "for i in pl.range(n):\n    for j in pl.range(n):\n        r = vf.create_addr_reg(64)",
            "which of the 2 loops",
        ),
        ("b, c = vf.interleave(a, a, dtype=F16)", "sets the lanes"),
    ],
)
def test_a_spelling_that_no_source_defines(body, words):
    assert_one(Launches(body)(), "warning unsettled", words)


def test_stores_append_unless_their_pointer_is_new():
    launch = Launches("""
        vf.store(out, a, 3)
        vf.store(out, a, 2)
        place = out + 8
        for i in pl.range(n):
            vf.store(place, a, 2)
            vf.store(out + 16 + 4 * i, a, 1)
        place = out + 24
        vf.store(place, a, 1)
    """)
    assert launch(2) == []
    expected = np.zeros(256)
    expected[:5], expected[8:12], expected[[16, 20, 24]] = [1, 2, 3, 1, 2], [1, 2, 1, 2], 1
    np.testing.assert_array_equal(launch.out, expected)


def test_the_offsets_of_masks_count_bytes():
    launch = Launches("""
        bits = vf.create_mask()
        bits = vf.load_align(x, n)
        vf.store_align(out, bits)
        for i in pl.range(2):
            bits = vf.load_align(x, 64, post_update=True)
            vf.store_align(out + 8, bits, 32, post_update=True)
    """)
    assert launch(32) == []
    np.testing.assert_array_equal(launch.out[:24], [*RAMP[8:16], *RAMP[:8], *RAMP[16:24]])
    assert_one(launch(8), "error out-of-bounds", "not a multiple of 32")


def test_a_mask_store_drops_its_offset():
    launch = Launches("bits = vf.create_mask()\nbits = vf.load_align(x)\nvf.store_align(out, bits, 32)")
    assert_one(launch(), "warning invalid", "drops its offset")
    np.testing.assert_array_equal(launch.out, np.pad(RAMP[:8], (0, 248)))


def test_an_unaligned_load_needs_its_staging_register_filled():
    launch = Launches("""
        staging = vf.load_unalign_init()
        if n < 100:
            vf.load_unalign_pre(staging, x + 3)
        b = vf.load_unalign(staging, x + n % 100)
        b = vf.load_unalign(staging, x + n % 100 + 64)
    """)
    assert launch(3) == []
    assert_one(launch(11), "warning unsettled", "another address")
    assert_one(launch(103), "error invalid", "empty staging register")
    assert_one(launch(108), "warning unsettled", "empty staging register")


def test_an_unaligned_store_needs_its_post_op():
    launch = Launches("""
        staging = vf.unalign_reg_for_store()
        vf.store_unalign(out, a, staging, n, post_update=True)
        if n == 4:
            vf.store_unalign(out + 64, a, staging, n, post_update=True)
        if n < 5:
            vf.store_unalign_post(out, staging, 0, post_update=True)
    """)
    assert launch(3) == []
    assert_one(launch(4), "error invalid", "does not start where")
    assert_one(launch(5), "error invalid", "never reaches UB")
    assert_one(launch(8), "warning unsettled", "is complete")


def test_each_squeezed_store_needs_a_squeeze():
    launch = Launches("""
        staging = vf.unalign_reg_for_store()
        kept = vf.squeeze(a, every, gather_mode=pl.SqueezeMode.STORE_REG)
        for i in pl.range(n):
            vf.squeeze_store_unalign(out, kept, staging)
        vf.squeeze_store_unalign_post(out, staging)
    """)
    assert launch(1) == []
    assert_one(launch(2), "error invalid", "no squeeze counts")


@pytest.mark.parametrize(
    ("limit", "start", "use"),
    [
        (4, "r{0} = vf.load_unalign_init()\nvf.load_unalign_pre(r{0}, x)", "b = vf.load_unalign(r{0}, x)"),
        (
            4,
            "r{0} = vf.unalign_reg_for_store()\nvf.store_unalign(out + {0}, a, r{0}, 1, post_update=True)",
            "vf.store_unalign_post(out + {0}, r{0}, 0, post_update=True)",
        ),
        (8, "r{0} = vf.create_addr_reg({0}, 8)", "b = vf.load_align(x, r{0})"),
    ],
)
def test_only_registers_that_are_live_together_count_to_a_limit(limit, start, use):
    def together(count):
        return "\n".join(line.format(place) for line in (start, use) for place in range(count))

    assert Launches(f"{together(limit)}\n{start.format(limit)}\n{use.format(limit)}")() == []
    found = Launches(together(limit + 1))()
    assert found and all(it.startswith("warning invalid") and "in use" in it for it in found)


@pytest.mark.parametrize(
    ("access", "inside", "outside"),
    [
        ("vf.store_align(out, ones, vf.update_mask(n))", 40, 41),
        ("vf.store_align(out + n, ones, vf.update_mask(1))", 32, -8),
        ("vf.store_align(out, ones, vf.update_mask(n), data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)", 40, 41),
        ("vf.store(out + 1, ones, n)", 39, 40),
        ("vf.scatter(out, ones, vf.arange(n, dtype=U32), vf.update_mask(2))", 38, 39),
        ("b = vf.gather(x, vf.arange(n, dtype=U32), vf.update_mask(2))", 38, 39),
        ("out[n] = 1.0", 39, 40),
        ("b = x[n]", 39, 40),
        ("every = vf.load_align(x, n)", 128, 160),
    ],
)
def test_an_access_stays_in_a_tile_with_no_address(access, inside, outside):
    launch = Launches(f"ones = vf.full(1.0)\n{access}", 40, 40, planned=True)
    assert launch(inside) == []
    assert_one(launch(outside), "error out-of-bounds", "which has 160 and no address")


def test_a_tile_at_the_authors_address_may_be_overrun():
    launch = Launches("vf.store_align(out, a, every)", 40, 40)
    assert launch() == []
    np.testing.assert_array_equal(launch.out, RAMP[:40])


@pytest.mark.parametrize(("trips", "fits"), [(2, True), (3, False)])
def test_constants_show_an_overrun_without_a_call(trips, fits):
    body = f"for i in pl.range({trips}):\n    vf.store_align(out + 64 * i, a, vf.update_mask(40))"
    found = Launches(body, out_width=104, planned=True)()
    assert found == [] if fits else "writes bytes 512 to 672 of a tile that has 416" in found[0]


def test_surplus_lanes_are_harmless_until_they_are_reduced():
    launch = Launches(
        """
        total = vf.full(0.0)
        for i in pl.range(3):
            live = vf.update_mask(pl.max(n - 64 * i, 0))
            total = vf.add(total, vf.abs(vf.load_align(x + 64 * i), every), live, mode=MERGING)
        vf.store_align(out, vf.reduce_sum(total, every), vf.update_mask(1))
        """,
        width=104,
        planned=True,
    )
    assert launch(104) == [] and launch.out[0] == RAMP[:104].sum()
    assert_one(launch(105), "error out-of-bounds", "reduces lanes that were loaded from outside")


def test_stored_surplus_lanes_are_poison():
    launch = Launches("vf.store_align(out, vf.load_align(x + n), every)", width=64, planned=True)
    assert launch(0) == []
    assert_one(launch(24), "warning out-of-bounds", "stores some lanes")
    np.testing.assert_array_equal(launch.out[:64], [*RAMP[24:64], *[np.nan] * 24])
    assert_one(launch(64), "error out-of-bounds", "stores only lanes")


def test_both_halves_of_a_double_load_end_at_the_tile():
    body = "even, odd = vf.load_align(x, dist=pl.LoadDist.DINTLV_B32)\nvf.store_align(out, odd, vf.update_mask(n))"
    launch = Launches(body, width=80, planned=True)
    assert launch(40) == []
    np.testing.assert_array_equal(launch.out[:40], RAMP[1:80:2])
    assert_one(launch(41), "warning out-of-bounds", "stores some lanes")
