"""Softmax along rows of up to 1024 columns, in registers: three passes over each row of a double-buffered tile."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, WIDTH, LANES = 8, 1024, 64
F32 = pl.DT_FP32
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], F32]


@pl.vector_function
def softmax_rows(src, dst, rows, cols):
    every = vf.create_mask(dtype=F32)
    for start in pl.range(0, rows * WIDTH, WIDTH):
        peaks = vf.full(-np.inf, every, dtype=F32)
        for col in pl.range(0, cols, LANES):
            live = vf.update_mask(cols - col, dtype=F32)
            peaks = vf.max(peaks, vf.load_align(src, start + col), live, mode=pl.MergeMode.MERGING)
        peak = vf.full(vf.reduce_max(peaks, every), every)
        sums = vf.full(0.0, every, dtype=F32)
        for col in pl.range(0, cols, LANES):
            live = vf.update_mask(cols - col, dtype=F32)
            powers = vf.exp_sub(vf.load_align(src, start + col), peak, live)
            sums = vf.add(sums, powers, every)
            vf.store_align(dst + start + col, powers, every)
        total = vf.full(vf.reduce_sum(sums, every), every)
        vf.mem_bar()
        for col in pl.range(0, cols, LANES):
            live = vf.update_mask(cols - col, dtype=F32)
            vf.store_align(dst + start + col, vf.div(vf.load_align(dst, start + col), total, live), live)


@pl.jit(auto_mutex=True)
def softmax(x: Matrix, out: Matrix):
    kind = pl.TileType(shape=[ROWS, WIDTH], dtype=F32, target_memory=pl.MemorySpace.Vec, valid_shape=[-1, -1])
    sources = pl.make_tile_group(type=kind, addrs=0x00000, mutex_ids=[0, 1])
    results = pl.make_tile_group(type=kind, addrs=0x10000, mutex_ids=[2, 3])
    with pl.section_vector():
        cols = pl.min(x.shape[1], WIDTH)
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            rows = pl.min(x.shape[0] - row, ROWS)
            src, dst = sources.next(), results.next()
            pl.set_validshape(src, [rows, cols])
            pl.set_validshape(dst, [rows, cols])
            pl.load(src, x, [row, 0])
            softmax_rows(src, dst, rows, cols)
            pl.store(out, dst, [row, 0])


def reference(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def main():
    for shape in [(64, WIDTH), (53, 200)]:
        x = 4 * np.random.default_rng(0).standard_normal(shape, np.float32)
        out = np.zeros_like(x)
        softmax[None, 2](x, out)
        np.testing.assert_allclose(out, reference(x), rtol=1e-5)


if __name__ == "__main__":
    main()
    print("OK")
