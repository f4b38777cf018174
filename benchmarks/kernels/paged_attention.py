"""Attention for one new token of each sequence, whose keys and values lie in pages. 32 query heads share them."""

import numpy as np

import pypto_ir.language as pl
from kernels.common import COSTS, F16, F32, Case, tile
from pypto_ir.language import Vf as vf

HEADS, HALF, DIM, PAGE, PAGES = 32, 16, 128, 128, 32
SCALE, LOWEST = DIM**-0.5, -1e30
Space = pl.MemorySpace
Heads, Cache = (pl.Tensor[[pl.DYNAMIC, rows, DIM], F16] for rows in (HEADS, PAGE))
Table, Lengths = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT32], pl.Tensor[[pl.DYNAMIC], pl.DT_INT32]


def kind(rows, cols, dtype, space=Space.Vec, layout=None):
    return pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=space, layout=layout)


def multiply(result, left, staged, right, product):
    pl.move(right, staged)
    pl.matmul(product, left, right)
    pl.move(result, product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)


RIGHT, PRODUCT = kind(PAGE, DIM, F16, Space.Right), kind(HEADS, DIM, F32, Space.Acc)
KEYS, VALUES = kind(DIM, PAGE, F16, Space.Mat, pl.ZN), kind(PAGE, DIM, F16, Space.Mat)
STAGED, LEFT = kind(HEADS, DIM, F16, Space.Mat), kind(HEADS, DIM, F16, Space.Left)


def begin(q, sequence):
    staged, left = pl.make_tile(STAGED), pl.make_tile(LEFT)
    peak, norm, total = tile(HALF, 1), tile(HALF, 1), tile(HALF, DIM)
    with pl.section_cube():
        pl.load(staged, q, [sequence, 0, 0])
        pl.move(left, staged)
    with pl.section_vector():
        pl.expands(peak, LOWEST)
        pl.expands(norm, 0.0)
        pl.expands(total, 0.0)
    return left, peak, norm, total


def plain(q: Heads, keys: Cache, values: Cache, table: Table, lengths: Lengths, out: Heads):
    half = pl.get_subblock_idx() * HALF
    for sequence in pl.range(pl.get_block_idx() // pl.get_subblock_num(), q.shape[0], pl.get_block_num()):
        length = lengths[sequence]
        q_left, peak, norm, total = begin(q, sequence)
        for step in pl.range((length + PAGE - 1) // PAGE):
            page, scores, share = table[sequence, step], tile(HALF, PAGE), tile(HALF, DIM)
            weights = pl.make_tile(STAGED)
            with pl.section_cube():
                k_l1 = pl.make_tile(KEYS)
                pl.load(k_l1, keys, [page, 0, 0], order=[2, 1])
                multiply(scores, q_left, k_l1, pl.make_tile(RIGHT), pl.make_tile(PRODUCT))
            with pl.section_vector():
                powers, tmp = tile(HALF, PAGE, pad=pl.TilePad.min), tile(HALF, PAGE)
                new_peak, decay, part = tile(HALF, 1), tile(HALF, 1), tile(HALF, 1)
                halves, fractals = tile(HALF, PAGE, F16), tile(HALF, PAGE, F16, layout=pl.NZ)
                pl.fillpad(powers, scores[:, 0 : pl.min(PAGE, length - step * PAGE)])
                pl.mul(powers, powers, SCALE)
                pl.row_max(new_peak, powers, tmp)
                pl.maximum(new_peak, new_peak, peak)
                pl.sub(decay, peak, new_peak)
                pl.exp(decay, decay)
                pl.move(peak, new_peak)
                pl.row_expand_sub(powers, powers, new_peak)
                pl.exp(powers, powers)
                pl.row_sum(part, powers, tmp)
                pl.mul(norm, norm, decay)
                pl.add(norm, norm, part)
                pl.cast(halves, powers)
                pl.move(fractals, halves)
                pl.insert(weights, fractals, [half, 0])
            with pl.section_cube():
                v_l1, weights_left = pl.make_tile(VALUES), pl.make_tile(LEFT)
                pl.load(v_l1, values, [page, 0, 0])
                pl.move(weights_left, weights)
                multiply(share, weights_left, v_l1, pl.make_tile(RIGHT), pl.make_tile(PRODUCT))
            with pl.section_vector():
                pl.row_expand_mul(total, total, decay)
                pl.add(total, total, share)
        with pl.section_vector():
            result = tile(HALF, DIM, F16)
            pl.row_expand_div(total, total, norm)
            pl.cast(result, total)
            pl.store(out, result, [sequence, half, 0])


@pl.vector_function
def online_softmax(scores, halves, peak, norm, decay, live):
    every, first = vf.create_mask(dtype=F32), pl.StoreDist.FIRST_ELEMENT_B32
    hidden = vf.full(LOWEST, every, dtype=F32)
    low_mask, high_mask = vf.update_mask(live, dtype=F32), vf.update_mask(pl.max(live - 64, 0), dtype=F32)
    for row in pl.range(HALF):
        low = vf.select(vf.muls(vf.load_align(scores, row * PAGE), SCALE, every), hidden, low_mask)
        high = vf.select(vf.muls(vf.load_align(scores, row * PAGE + 64), SCALE, every), hidden, high_mask)
        old = vf.load_align(peak, row, dist=pl.LoadDist.BRC_B32)
        new = vf.max(old, vf.full(vf.reduce_max(vf.max(low, high, every), every), every), every)
        low, high, factor = vf.exp_sub(low, new, every), vf.exp_sub(high, new, every), vf.exp_sub(old, new, every)
        kept = vf.mul(vf.load_align(norm, row, dist=pl.LoadDist.BRC_B32), factor, every)
        vf.store_align(
            norm + row, vf.add(kept, vf.reduce_sum(vf.add(low, high, every), every), every), every, dist=first
        )
        vf.store_align(peak + row, new, every, dist=first)
        vf.store_align(decay + row, factor, every, dist=first)
        vf.store_align(halves + row * PAGE, vf.astype(low, every, dtype=F16), every, dist=pl.StoreDist.PACK_B32)
        vf.store_align(halves + row * PAGE + 64, vf.astype(high, every, dtype=F16), every, dist=pl.StoreDist.PACK_B32)


def by_hand(lag):
    """Rings, a softmax in registers, and the second product `lag` trips behind the first."""
    depth = lag + 1

    @pl.jit(auto_sync=True)
    def paged(q: Heads, keys: Cache, values: Cache, table: Table, lengths: Lengths, out: Heads):
        half = pl.get_subblock_idx() * HALF
        scores = pl.make_tile_group(type=kind(HALF, PAGE, F32), depth=2)
        shares = pl.make_tile_group(type=kind(HALF, DIM, F32), depth=2)
        weights = pl.make_tile_group(type=STAGED, depth=depth)
        decays = pl.make_tile_group(type=kind(HALF, 1, F32), depth=depth)
        k_l1, v_l1 = pl.make_tile_group(type=KEYS, depth=3), pl.make_tile_group(type=VALUES, depth=3)
        k_right, v_right, weights_left = pl.make_tile(RIGHT), pl.make_tile(RIGHT), pl.make_tile(LEFT)
        first, second = pl.make_tile(PRODUCT), pl.make_tile(PRODUCT)
        halves, fractals = tile(HALF, PAGE, F16), tile(HALF, PAGE, F16, layout=pl.NZ)
        for sequence in pl.range(pl.get_block_idx() // pl.get_subblock_num(), q.shape[0], pl.get_block_num()):
            length = lengths[sequence]
            q_left, peak, norm, total = begin(q, sequence)
            steps = (length + PAGE - 1) // PAGE
            for step in pl.range(steps + lag):
                if step < steps:
                    with pl.section_cube():
                        pl.load(k_l1[step % 3], keys, [table[sequence, step], 0, 0], order=[2, 1])
                        multiply(scores[step % 2], q_left, k_l1[step % 3], k_right, first)
                    with pl.section_vector():
                        live = pl.min(PAGE, length - step * PAGE)
                        online_softmax(scores[step % 2], halves, peak, norm, decays[step % depth], live)
                        pl.move(fractals, halves)
                        pl.insert(weights[step % depth], fractals, [half, 0])
                if step >= lag:
                    late = step - lag
                    with pl.section_cube():
                        pl.load(v_l1[late % 3], values, [table[sequence, late], 0, 0])
                        pl.move(weights_left, weights[late % depth])
                        multiply(shares[late % 2], weights_left, v_l1[late % 3], v_right, second)
                    with pl.section_vector():
                        pl.row_expand_mul(total, total, decays[late % depth])
                        pl.add(total, total, shares[late % 2])
            with pl.section_vector():
                result = tile(HALF, DIM, F16)
                pl.row_expand_div(total, total, norm)
                pl.cast(result, total)
                pl.store(out, result, [sequence, half, 0])

    return paged


def inputs(rng, blocks):
    """One sequence for each block, each of which ends somewhere in its last page."""
    q = rng.standard_normal((blocks, HEADS, DIM), np.float32).astype(np.float16)
    keys, values = rng.standard_normal((2, blocks * PAGES, PAGE, DIM), np.float32).astype(np.float16)
    table = rng.permutation(blocks * PAGES).astype(np.int32).reshape(blocks, PAGES)
    return q, keys, values, table, (PAGES * PAGE - rng.integers(0, PAGE, blocks)).astype(np.int32)


def reference(q, keys, values, table, lengths):
    out = np.empty_like(q)
    for sequence, length in enumerate(lengths):
        k, v = (cache[table[sequence]].reshape(-1, DIM)[:length].astype(np.float32) for cache in (keys, values))
        scores = q[sequence].astype(np.float32) @ k.T * SCALE
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[sequence] = weights @ v / weights.sum(axis=1, keepdims=True)
    return out


def floors(blocks, q, keys, values, *_):
    read = keys.nbytes + values.nbytes
    return {"MTE2": read / blocks / COSTS.dram.pipe_bandwidth, "DRAM": read / COSTS.dram.chip_bandwidth}


CASE = Case(plain, lambda: [by_hand(lag) for lag in (1, 2)], inputs, reference, floors, atol=3e-3, buffers=3)
