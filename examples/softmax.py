"""Softmax over rows of any length, in two sweeps: a running maximum and sum, then the quotients."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS = 16, 256
VEC = pl.MemorySpace.Vec
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
BLOCK = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32, target_memory=VEC, valid_shape=[-1, -1])
COLUMN = pl.TileType(shape=[ROWS, 1], dtype=pl.DT_FP32, target_memory=VEC, layout=pl.DN)
ROW = pl.TileType(shape=[1, ROWS], dtype=pl.DT_FP32, target_memory=VEC)


def per_row(address):
    """Make a tile of one value for each row. Reductions need it as a column, and elementwise ops as a row."""
    return pl.make_tuple(column=pl.make_tile(COLUMN, addr=address), row=pl.make_tile(ROW, addr=address))


def load_block(blocks, x, row, col):
    block = blocks.next()
    pl.set_validshape(block, [pl.min(ROWS, x.shape[0] - row), pl.min(COLS, x.shape[1] - col)])
    pl.load(block, x, [row, col])
    return block


@pl.jit(auto_mutex=True)
def softmax(x: Matrix, out: Matrix):
    blocks = pl.make_tile_group(type=BLOCK, addrs=0x0000, mutex_ids=[0, 1])
    scratch = pl.make_tile(BLOCK, addr=0x8000)
    peak, total, part, decay = per_row(0xC000), per_row(0xC040), per_row(0xC080), per_row(0xC0C0)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            pl.expands(peak.row, -3e38)
            pl.expands(total.row, 0.0)
            for col in pl.range(0, x.shape[1], COLS):
                block = load_block(blocks, x, row, col)
                pl.maximum(part.column, block, scratch, dim=0)
                pl.maximum(part.row, part.row, peak.row)
                # What was summed under the old maximum shrinks under the new one.
                pl.sub(decay.row, peak.row, part.row)
                pl.exp(decay.row, decay.row)
                pl.move(peak.row, part.row)
                pl.expand_sub(block, block, peak.column)
                pl.exp(block, block)
                pl.sum(part.column, block, scratch)
                pl.fused_mul_add(total.row, decay.row, part.row)
            for col in pl.range(0, x.shape[1], COLS):
                block = load_block(blocks, x, row, col)
                pl.expand_sub(block, block, peak.column)
                pl.exp(block, block)
                pl.expand_div(block, block, total.column)
                pl.store(out, block, [row, col])


rng = np.random.default_rng(0)
for shape, cores in (((1, 1), 1), ((16, 256), 2), ((37, 100), 2), ((203, 777), 5)):
    x = (30 * rng.standard_normal(shape)).astype(np.float32)
    out = np.full_like(x, np.nan)
    softmax[None, cores](x, out)
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-4, atol=1e-30)
print("OK")
