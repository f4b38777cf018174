"""An int8 layer: an int32 product and bias, turned back into int8 with a scale and a zero point for each column."""

import numpy as np
import pypto_pro.language as pl

ROWS, K, N = 64, 128, 96
Space = pl.MemorySpace


def buffers(shape, dtype, space, address, ids, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)


def fetch(tile, staged, tensor, row):
    pl.load(staged, tensor, [row, 0])
    pl.move(tile, staged)


@pl.jit(auto_mutex=True)
def quantised_matmul(
    x: pl.Tensor[[pl.DYNAMIC, K], pl.DT_INT8],
    weights: pl.Tensor[[K, N], pl.DT_INT8],
    bias: pl.Tensor[[1, N], pl.DT_INT32],
    parameters: pl.Tensor[[1, N], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC, N], pl.DT_INT8],
):
    x_l1 = buffers([ROWS, K], pl.DT_INT8, Space.Mat, 0x0000, [0, 1])
    weights_l1 = buffers([K, N], pl.DT_INT8, Space.Mat, 0x4000, [2]).current()
    bias_l1 = buffers([1, N], pl.DT_INT32, Space.Mat, 0x8000, [3]).current()
    parameters_l1 = buffers([1, N], pl.DT_INT64, Space.Mat, 0x9000, [4], pl.ND).current()
    lefts = buffers([ROWS, K], pl.DT_INT8, Space.Left, 0, [5, 6])
    right = buffers([K, N], pl.DT_INT8, Space.Right, 0, [7]).current()
    bias_row = buffers([1, N], pl.DT_INT32, Space.Bias, 0, [8]).current()
    scales = buffers([1, N], pl.DT_INT64, Space.Scaling, 0, [9]).current()
    accs = buffers([ROWS, N], pl.DT_INT32, Space.Acc, 0, [10, 11])
    with pl.section_cube():
        fetch(right, weights_l1, weights, 0)
        fetch(bias_row, bias_l1, bias, 0)
        fetch(scales, parameters_l1, parameters, 0)
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            staged, left, acc = x_l1.next(), lefts.next(), accs.next()
            rows = min(ROWS, x.shape[0] - row)
            pl.set_validshape(staged, [rows, K])
            pl.set_validshape(left, [rows, K])
            pl.set_validshape(acc, [rows, N])
            fetch(left, staged, x, row)
            pl.matmul(acc, left, right, bias_row)
            pl.store(out, acc, [row, 0], scale=scales)


def packed(scales, zero_points):
    """Pack the scale's bits, the zero point and a sign flag, as `torch_npu.npu_trans_quant_param` does."""
    return scales.view(np.uint32) | (zero_points & 0x1FF) << 37 | 1 << 46


rng = np.random.default_rng(0)
x, weights = rng.integers(-128, 128, (300, K), np.int8), rng.integers(-128, 128, (K, N), np.int8)
bias, zero_points = rng.integers(-5000, 5000, (1, N), np.int32), rng.integers(-20, 20, (1, N))
# FIX keeps ten bits of a scale's mantissa, as many as fp16 has.
scales = rng.uniform(2e-4, 2e-3, (1, N)).astype(np.float16).astype(np.float32)
out = np.zeros((300, N), np.int8)
quantised_matmul[None, 2](x, weights, bias, packed(scales, zero_points), out)
scaled = (x.astype(np.int32) @ weights + bias).astype(np.float32) * scales
np.testing.assert_array_equal(out, np.clip(np.rint(scaled) + zero_points, -128, 127))
print("OK")
