"""Whole vector functions that combine ops as attention, normalisation, quantisation and top-k kernels do."""

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.language import Vf as vf

F32, F16, U8, U16, U32, I32 = pl.DT_FP32, pl.DT_FP16, pl.DT_UINT8, pl.DT_UINT16, pl.DT_UINT32, pl.DT_INT32
EVEN, ODD, BLOCKS = pl.CastLayout.ZERO, pl.CastLayout.ONE, pl.DataCopyMode.DATA_BLOCK_COPY


def call(function, x, y, z, n=0):
    """Run `function` on tiles that hold the three arrays, and copy the last two back."""
    dtypes = [getattr(pl, "DT_" + it.dtype.name.upper().replace("FLOAT", "FP")) for it in (x, y, z)]
    X, Y, Z = (pl.Tensor[list(it.shape), dtype] for it, dtype in zip((x, y, z), dtypes, strict=True))
    TX, TY, TZ = (pl.TileType(shape=list(it.shape), dtype=dtype) for it, dtype in zip((x, y, z), dtypes, strict=True))

    @pl.jit
    def kernel(x: X, y: Y, z: Z, n: pl.DT_INT32):
        a = pl.make_tile_group(type=TX, addrs=0, mutex_ids=[0]).current()
        b = pl.make_tile_group(type=TY, addrs=0x10000, mutex_ids=[1]).current()
        c = pl.make_tile_group(type=TZ, addrs=0x20000, mutex_ids=[2]).current()
        with pl.section_vector():
            pl.load(a, x, [0, 0])
            pl.load(b, y, [0, 0])
            pl.load(c, z, [0, 0])
            function(a, b, c, n)
            pl.store(y, b, [0, 0])
            pl.store(z, c, [0, 0])

    with pypto_ir.options(checks="strict"):
        kernel(x, y, z, n)
    return y, z


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def test_row_softmax_goes_to_nz_by_even_and_odd_lanes():
    @pl.vector_function
    def softmax(scores, nz, stats, rows):
        words, halves = vf.create_mask(dtype=F32), vf.create_mask(dtype=F16)
        maxima, sums = vf.unalign_reg_for_store(), vf.unalign_reg_for_store()
        for row in pl.range(rows):
            left = vf.load_align(scores, row * 128)
            right = vf.load_align(scores, row * 128 + 64)
            left = vf.muls(left, 0.5, words)
            right = vf.muls(right, 0.5, words)
            vf.store_align(scores + row * 128, left, words)
            vf.store_align(scores + row * 128 + 64, right, words)
            top = vf.reduce_max(vf.max(left, right, words), words, merge_mode=pl.MergeMode.ZEROING)
            vf.store_unalign(stats, top, maxima, 1, post_update=True)
        vf.store_unalign_post(stats, maxima, 0, post_update=True)
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        totals = stats + 64
        for row in pl.range(rows):
            top = vf.load_align(stats, row, dist=pl.LoadDist.BRC_B32)
            even, odd = vf.load_align(scores, row * 128, dist=pl.LoadDist.DINTLV_B32)
            even = vf.exp_sub(even, top, words)
            odd = vf.exp_sub(odd, top, words)
            vf.store_unalign(totals, vf.reduce_sum(vf.add(even, odd, words), words), sums, 1, post_update=True)
            low = vf.astype(even, words, dtype=F16, layout=EVEN)
            high = vf.astype(odd, words, dtype=F16, layout=ODD)
            both = vf.or_(low, high, halves)
            vf.store_align(nz, both, halves, data_copy_mode=BLOCKS, block_stride=65, repeat_stride=1, post_update=True)
        vf.store_unalign_post(totals, sums, 0, post_update=True)

    x = normal(64, 128)
    nz, stats = call(softmax, x, np.zeros((65, 128), np.float16), np.zeros((2, 64), np.float32), 61)
    powers = np.exp((x - x.max(1, keepdims=True)) / 2)[:61]
    rows = nz.reshape(8, 65, 16).transpose(1, 0, 2).reshape(65, 128)
    np.testing.assert_allclose(rows[:61], powers, rtol=1e-3)
    np.testing.assert_allclose(stats[:, :61], [x.max(1)[:61] / 2, powers.sum(1)], rtol=1e-5)
    assert not rows[61:].any()
    assert not stats[:, 61:].any()


def test_column_softmax_goes_to_nz_by_de_interleaving():
    @pl.vector_function
    def softmax(scores, nz, stats, n):
        halves, octets = vf.update_mask(128, dtype=F16), vf.create_mask(dtype=U8)
        top = vf.full(-3.0e38, halves, dtype=F32)
        total = vf.full(0, dtype=F32)
        for row in pl.range(128):
            top = vf.max(top, vf.load_align(scores, [row, 0]), halves)
        vf.store_align(stats, top, halves, dist=pl.StoreDist.NORM_B16)
        for row in pl.range(64):
            upper = vf.exp_sub(vf.load_align(scores + row * 64), top, octets)
            lower = vf.exp_sub(vf.load_align(scores + 64 * 64, row * 64), top, octets)
            total = vf.add(total, vf.add(upper, lower, octets), octets)
            first = vf.astype(upper, octets, layout=EVEN, dtype=F16)
            second = vf.astype(lower, octets, layout=EVEN, dtype=F16)
            packed, _ = vf.de_interleave(first, second)
            vf.store_align(nz, packed, block_stride=65, repeat_stride=1, data_copy_mode=BLOCKS, post_update=True)
        vf.store_align(stats, total, octets, 64)

    x = normal(128, 64)
    nz, stats = call(softmax, x, np.zeros((65, 128), np.float16), np.zeros((2, 64), np.float32))
    powers = np.exp(x - x.max(0))
    np.testing.assert_allclose(nz.reshape(2, 4, 65, 16)[:, :, :64].swapaxes(1, 2).reshape(128, 64), powers, rtol=1e-3)
    np.testing.assert_allclose(stats, [x.max(0), powers.sum(0)], rtol=1e-5)


def test_a_mask_of_bytes_or_of_positions_hides_scores():
    @pl.vector_function
    def hide(flags, by_flags, causal, shift):
        every = vf.create_mask(dtype=F32)
        hidden = vf.create_mask(dtype=F32)
        lowest = vf.full(-1e30, every, dtype=F32)
        columns = vf.arange(0, dtype=I32)
        for row in pl.range(4):
            hidden = vf.load_align(flags + row * 64, dist=pl.LoadDist.DS)
            scores = vf.load_align(causal, row * 64)
            vf.store_align(by_flags + row * 64, vf.select(lowest, scores, hidden), every)
            seen = vf.lt(columns, row + shift, every)
            vf.store_align(causal + row * 64, vf.select(scores, lowest, seen), every)

    flags, x = np.random.default_rng(6).integers(0, 2, (4, 64)).astype(np.uint8), normal(4, 64)
    by_flags, causal = call(hide, flags, np.zeros_like(x), x.copy(), 7)
    np.testing.assert_array_equal(by_flags, np.where(flags, np.float32(-1e30), x))
    np.testing.assert_array_equal(causal, np.where(np.tri(4, 64, 6), x, np.float32(-1e30)))


def test_layer_norm_of_halves_with_a_tail_and_nested_calls():
    @pl.vector_function
    def moments(x, stats, row, n):
        every = vf.create_mask()
        total, squares = vf.full(0.0), vf.full(0.0)
        for start in pl.range(0, n, 64):
            live = vf.update_mask(pl.min(n - start, 64), dtype=F32)
            wide = vf.astype(vf.load_align(x, [row, start], dist=pl.LoadDist.UNPK_B16), live, dtype=F32)
            total = vf.add(total, wide, live, mode=pl.MergeMode.MERGING)
            squares = vf.mul_add_dst(wide, wide, every)
        count = vf.full(n, every, dtype=F32)
        mean = vf.div(vf.reduce_sum(total, every), count, every)
        spread = vf.sub(vf.div(vf.reduce_sum(squares, every), count, every), vf.mul(mean, mean, every), every)
        vf.store_align(stats + row, mean, every, dist=pl.StoreDist.FIRST_ELEMENT)
        vf.store(stats + 8 + row, vf.sqrt(vf.adds(spread, 1e-5, every), every), 1)

    @pl.vector_function
    def norm(x, y, stats, n):
        for row in pl.range(3):
            moments(x, stats, row, n)
        vf.mem_bar()
        for row in pl.range(3):
            mean = vf.load_align(stats + row, dist=pl.LoadDist.BRC)
            deviation = vf.load_align(stats, 8 + row, dist=pl.LoadDist.BRC)
            left = n
            for part in pl.range((n + 63) // 64):
                live = vf.update_mask(left)
                left = left - 64
                at = vf.create_addr_reg(row, 256, part, 64, dtype=F16)
                wide = vf.astype(vf.load_align(x, at, dist=pl.LoadDist.UNPK), live, dtype=F32)
                wide = vf.div(vf.sub(wide, mean, live), deviation, live)
                vf.store_align(y, vf.astype(wide, live, dtype=F16), live, at, dist=pl.StoreDist.PACK)

    x = normal(3, 256, dtype=np.float16)
    y, _ = call(norm, x, np.zeros_like(x), np.zeros((1, 16), np.float32), 150)
    wide = x[:, :150].astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y[:, :150], expected, atol=3e-3)
    assert not y[:, 150:].any()


def test_quantising_each_block_to_int8():
    @pl.vector_function
    def quantise(x, codes, scales, n):
        every, eight = vf.create_mask(), vf.create_mask(pattern=pl.MaskPattern.VL8)
        for _ in pl.range(n):
            peaks = vf.reduce_max(vf.abs(vf.load_align(x, 64, post_update=True), every), every, datablock=True)
            vf.store_align(scales, vf.muls(peaks, 1 / 128, eight), eight, 8, post_update=True)
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        for row in pl.range(n):
            scale = vf.load_align(scales, row * 8, dist=pl.LoadDist.E2B_B32)
            whole = vf.astype(vf.div(vf.load_align(x, row * 64), scale, every), every, dtype=pl.DT_INT16)
            code = vf.astype(vf.astype(whole, every, dtype=F16), every, dtype=pl.DT_INT8, saturate=pl.SaturateMode.ON)
            vf.store_align(codes + row * 64, code, every, dist=pl.StoreDist.PACK4)

    x = normal(4, 64)
    codes, scales = call(quantise, x, np.zeros((4, 64), np.int8), np.zeros((4, 8), np.float32), 4)
    np.testing.assert_array_equal(scales, abs(x).reshape(4, 8, 8).max(2) / 128)
    np.testing.assert_array_equal(codes, np.rint(x / scales.repeat(8, 1)).clip(-128, 127))


def test_a_radix_pass_finds_the_bin_of_the_kth_key():
    @pl.vector_function
    def radix(keys, counts, found, k):
        octets, halves, words = vf.create_mask(dtype=U8), vf.create_mask(dtype=U16), vf.create_mask(dtype=U32)
        lower, upper = vf.full(0, dtype=U16), vf.full(0, dtype=U16)
        for part in pl.range(4):
            _, high = vf.load_align(keys, part * 256, dist=pl.LoadDist.DINTLV_B8)
            lower = vf.histograms(high, octets, bin_type=pl.BinType.BIN0, hist_type=pl.HistType.ACCUMULATE)
            upper = vf.histograms(high, octets, bin_type=pl.BinType.BIN1, hist_type=pl.HistType.ACCUMULATE)
        even, odd = vf.astype(lower, halves, dtype=U32), vf.astype(lower, halves, dtype=U32, layout=ODD)
        vf.store_align(counts, even, odd, words, dist=pl.StoreDist.INTLV_B32)
        even, odd = vf.astype(upper, halves, dtype=U32), vf.astype(upper, halves, dtype=U32, layout=ODD)
        vf.store_align(counts + 128, even, odd, words, dist=pl.StoreDist.INTLV_B32)
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        vf.clear_spr()
        staging, wanted = vf.unalign_reg_for_store(), vf.full(k, dtype=I32)
        for part in pl.range(4):
            reached = vf.ge(vf.load_align(counts, part * 64), wanted, words)
            bins = vf.squeeze(vf.arange(part * 64, dtype=I32), reached, gather_mode="STORE_REG", dtype=U32)
            vf.store_unalign(found, bins, staging, post_update=True)
        vf.store_unalign_post(found, staging)
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        first = vf.load_align(found, 0, dist=pl.LoadDist.BRC_B8)
        before = vf.shift_right(vf.sub(first, vf.full(1, dtype=U8), words), 24, words)
        below = vf.select(vf.full(0, dtype=I32), vf.gather(counts, before, words), vf.eq(first, 0, words))
        vf.store_align(found + 256, vf.sub(wanted, below, words), words)

    keys = np.random.default_rng(6).integers(0, 2**16, (4, 256)).astype(np.uint16)
    counts, found = call(radix, keys, np.zeros((1, 256), np.uint32), np.zeros((5, 64), np.uint32), 700)
    digit = np.sort(keys, None)[699] >> 8
    np.testing.assert_array_equal(counts[0], np.bincount(keys.ravel() >> 8, minlength=256).cumsum())
    assert (found[0, 0], found[4, 0]) == (digit, 700 - (keys >> 8 < digit).sum())


def test_floats_become_keys_that_sort_as_integers():
    @pl.vector_function
    def sortable(x, keys, back, n):
        every = vf.create_mask(dtype=U32)
        sign, ones = vf.full(0x80000000, dtype=U32), vf.full(0xFFFFFFFF, dtype=I32)
        value = vf.load_align(x, 0)
        negative = vf.eq(vf.and_(sign, value, every), sign, every)
        key = vf.xor(value, vf.select(ones, sign, negative), every, dtype=U32)
        vf.store_align(keys, key, every)
        vf.store_align(back, vf.select(value, sign, negative), every)

    x = normal(1, 64)
    keys, back = call(sortable, x, np.zeros((1, 64), np.uint32), np.ones_like(x))
    np.testing.assert_array_equal(keys.argsort(), x.argsort())
    np.testing.assert_array_equal(back, np.minimum(x, 0))


def test_dtype_names_the_lanes_that_an_op_computes_with():
    @pl.vector_function
    def unsigned(x, wide, narrow, n):
        every = vf.create_mask(dtype=U32)
        a, b = vf.load_align(x, 0), vf.load_align(x, 64)
        low, high = vf.mull(a, b, every, dtype=U32)
        vf.store_align(wide, low, vf.bit_cast(high, I32), every, dist=pl.StoreDist.INTLV)
        vf.store_align(narrow, vf.max(a, b, every, dtype=U32), every)
        _, total = vf.addc(a, b, vf.create_mask(pattern=pl.MaskPattern.ALLF), every, dtype=U32)
        vf.store_align(narrow + 64, vf.shift_right(total, 1, every), every)

    x = np.random.default_rng(6).integers(-(2**31), 2**31, (2, 64)).astype(np.int32)
    wide, narrow = call(unsigned, x, np.zeros((1, 128), np.uint32), np.zeros((2, 64), np.uint32))
    a, b = x.view(np.uint32)
    np.testing.assert_array_equal(wide.view(np.uint64)[0], a.astype(np.uint64) * b)
    np.testing.assert_array_equal(narrow, [np.maximum(a, b), (a + b) >> 1])


def test_floats_of_two_widths_are_not_mixed():
    @pl.vector_function
    def mixed(x, y, z, n):
        vf.store_align(z, vf.add(vf.load_align(x, 0), vf.load_align(y, 0), vf.create_mask()), vf.create_mask())

    with pytest.raises(pypto_ir.KernelError, match="the dtypes differ"):
        call(mixed, normal(1, 64), normal(1, 128, dtype=np.float16), normal(1, 64))


def test_rotary_embedding_and_a_gate_on_interleaved_pairs():
    @pl.vector_function
    def gated(out, value, live):
        power = vf.exp_sub(vf.full(0.0), value, live, mode=pl.MergeMode.ZEROING)
        vf.store_align(out, vf.div(value, vf.adds(power, 1, live, merge_mode=pl.MergeMode.ZEROING), live), live)

    @pl.vector_function
    def rotate(x, angles, out, n):
        every = vf.create_mask()
        real, imaginary = vf.load_align(x, 0)
        cos, sin = vf.load_align(angles, 0), vf.load_align(angles, 64)
        first = vf.neg(vf.mul(imaginary, sin, every), every)
        first = vf.mul_add_dst(real, cos, every)
        real = vf.mul_dst_add(sin, vf.mul(imaginary, cos, every), every)
        left, right = vf.interleave(first, real)
        gated(out, left, every)
        gated(out + 64, right, every)

    x, angles = normal(1, 128), normal(2, 64)
    _, out = call(rotate, x, angles, np.zeros_like(x))
    turned = (x.view(np.complex64) * (angles[0] + 1j * angles[1])).view(np.float32)
    np.testing.assert_allclose(out, turned / (1 + np.exp(-turned)), atol=1e-5)


def test_unaligned_loads_stream_only_with_post_update():
    @pl.vector_function
    def stream(x, moving, fixed, n):
        staging = vf.load_unalign_init()
        vf.load_unalign_pre(staging, x + 3)
        for _ in pl.range(n):
            vf.store(moving, vf.load_unalign(staging, x + 3, 64, post_update=True), post_update=True)
            vf.store(fixed, vf.load(x, repeat_stride=64), post_update=True)

    x = normal(3, 64)
    moving, fixed = call(stream, x, normal(2, 64), normal(2, 64), 2)
    np.testing.assert_array_equal(moving.ravel(), x.ravel()[3:131])
    np.testing.assert_array_equal(fixed, x[[0, 0]])
