"""Layer norm of fp16 rows, computed in fp32 registers: loads unpack the halves, and stores pack them again."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLS, WIDTH, LANES = 8, 400, 448, 64
EPSILON = 1e-5
F16, F32 = pl.DT_FP16, pl.DT_FP32
Matrix, Row = pl.Tensor[[pl.DYNAMIC, COLS], F16], pl.Tensor[[1, COLS], F16]


def widened(tile, offset, live):
    return vf.astype(vf.load_align(tile, offset, dist=pl.LoadDist.UNPK_B16), live, dtype=F32)


def mean_of(sums, every):
    return vf.full(vf.muls(vf.reduce_sum(sums, every), 1 / COLS, every), every)


@pl.vector_function
def normalise_rows(src, gain, bias, dst):
    every = vf.create_mask(dtype=F32)
    for start in pl.range(0, ROWS * WIDTH, WIDTH):
        sums = vf.full(0.0, every, dtype=F32)
        for col in pl.range(0, COLS, LANES):
            sums = vf.add(sums, widened(src, start + col, vf.update_mask(COLS - col, dtype=F32)), every)
        mean = mean_of(sums, every)
        squares = vf.full(0.0, every, dtype=F32)
        for col in pl.range(0, COLS, LANES):
            live = vf.update_mask(COLS - col, dtype=F32)
            centred = vf.sub(widened(src, start + col, live), mean, live)
            squares = vf.add(squares, vf.mul(centred, centred, every), every)
        deviation = vf.sqrt(vf.adds(mean_of(squares, every), EPSILON, every), every)
        for col in pl.range(0, COLS, LANES):
            live = vf.update_mask(COLS - col, dtype=F32)
            unit = vf.div(vf.sub(widened(src, start + col, live), mean, live), deviation, live)
            result = vf.add(vf.mul(unit, widened(gain, col, live), live), widened(bias, col, live), live)
            vf.store_align(dst + start + col, vf.astype(result, live, dtype=F16), live, dist=pl.StoreDist.PACK_B32)


def buffers(rows, address, mutex_ids):
    kind = pl.TileType(shape=[rows, WIDTH], dtype=F16, target_memory=pl.MemorySpace.Vec, valid_shape=[rows, COLS])
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=mutex_ids)


@pl.jit(auto_mutex=True)
def layer_norm(x: Matrix, gain: Row, bias: Row, out: Matrix):
    sources, results, parameters = buffers(ROWS, 0, [0, 1]), buffers(ROWS, 0x4000, [2, 3]), buffers(1, 0x8000, [4, 5])
    with pl.section_vector():
        pl.load(parameters[0], gain, [0, 0])
        pl.load(parameters[1], bias, [0, 0])
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            src, dst = sources.next(), results.next()
            pl.load(src, x, [row, 0])
            normalise_rows(src, parameters[0], parameters[1], dst)
            pl.store(out, dst, [row, 0])


rng = np.random.default_rng(0)
x = rng.normal(3, 2, (7 * ROWS, COLS)).astype(np.float16)
gain, bias = rng.standard_normal((2, 1, COLS)).astype(np.float16)
out = np.zeros_like(x)
layer_norm[None, 2](x, gain, bias, out)
wide = x.astype(np.float64)
unit = (wide - wide.mean(axis=1, keepdims=True)) / np.sqrt(wide.var(axis=1, keepdims=True) + EPSILON)
np.testing.assert_allclose(out, unit * gain + bias, rtol=1e-3, atol=1e-5)
print("OK")
