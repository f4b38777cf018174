"""`a @ b + bias` for any M, K and N: blocks share the output tiles, and valid shapes cut each tail."""

import numpy as np
import pypto_pro.language as pl

T = 64
Space = pl.MemorySpace
Halves = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]


def double_buffer(rows, dtype, space, address, first_id):
    # The cube unit packs the fractals of a tail, and compact=1 makes the copies around it do the same.
    kind = pl.TileType(shape=[rows, T], dtype=dtype, target_memory=space, compact=1)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[first_id, first_id + 1])


def take(group, shape):
    tile = group.next()
    pl.set_validshape(tile, shape)
    return tile


def fetch(in_l0, in_l1, tensor, corner, shape):
    staged, tile = take(in_l1, shape), take(in_l0, shape)
    pl.load(staged, tensor, corner)
    pl.move(tile, staged)
    return tile


@pl.jit(auto_mutex=True)
def tiled_matmul(a: Halves, b: Halves, bias: Halves, out: Floats):
    a_l1 = double_buffer(T, pl.DT_FP16, Space.Mat, 0x0000, 0)
    b_l1 = double_buffer(T, pl.DT_FP16, Space.Mat, 0x4000, 2)
    bias_l1 = double_buffer(1, pl.DT_FP16, Space.Mat, 0x8000, 4)
    lefts = double_buffer(T, pl.DT_FP16, Space.Left, 0, 6)
    rights = double_buffer(T, pl.DT_FP16, Space.Right, 0, 8)
    biases = double_buffer(1, pl.DT_FP32, Space.Bias, 0, 10)
    accs = double_buffer(T, pl.DT_FP32, Space.Acc, 0, 12)
    with pl.section_cube():
        height, depth = a.shape
        width = b.shape[1]
        across = (width + T - 1) // T
        for job in pl.range(pl.get_block_idx(), (height + T - 1) // T * across, pl.get_block_num()):
            row, col = job // across * T, job % across * T
            m, n = min(T, height - row), min(T, width - col)
            acc = take(accs, [m, n])
            for start in pl.range(0, depth, T):
                k = min(T, depth - start)
                left = fetch(lefts, a_l1, a, [row, start], [m, k])
                right = fetch(rights, b_l1, b, [start, col], [k, n])
                if start == 0:
                    pl.matmul(acc, left, right, fetch(biases, bias_l1, bias, [0, col], [1, n]))
                else:
                    pl.matmul_acc(acc, acc, left, right)
            pl.store(out, acc, [row, col])


rng = np.random.default_rng(0)
for m, k, n in (128, 128, 128), (200, 150, 77), (1, 5, 3):
    a, b, bias = (rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n), (1, n)))
    out = np.zeros((m, n), np.float32)
    tiled_matmul[None, 3](a, b, bias, out)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b + bias, atol=1e-4)
print("OK")
