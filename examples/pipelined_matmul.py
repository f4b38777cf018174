"""relu(a @ b), double-buffered: the cube core multiplies while the vector cores finish the previous block of rows."""

import numpy as np
import pypto_pro.language as pl

T, K, HALF = 128, 512, 64
FULL, FREE = 0, 1
Pipe, Space = pl.PipeType, pl.MemorySpace


def pair(rows, dtype, space, address, first_mutex):
    kind = pl.TileType(shape=[rows, T], dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[first_mutex, first_mutex + 1])


@pl.jit()
def matmul_relu(
    a: pl.Tensor[[pl.DYNAMIC, K], pl.DT_FP16],
    b: pl.Tensor[[K, T], pl.DT_FP16],
    out: pl.Tensor[[pl.DYNAMIC, T], pl.DT_FP32],
):
    products = pair(HALF, pl.DT_FP32, Space.Vec, 0x00000, 0)
    with pl.section_cube():
        a_slots = pair(T, pl.DT_FP16, Space.Mat, 0x00000, 2)
        b_slots = pair(T, pl.DT_FP16, Space.Mat, 0x10000, 4)
        lefts = pair(T, pl.DT_FP16, Space.Left, 0, 6)
        rights = pair(T, pl.DT_FP16, Space.Right, 0, 8)
        sums = pair(T, pl.DT_FP32, Space.Acc, 0, 10)
        for row in pl.range(0, a.shape[0], T):
            acc = sums.next()
            for k in pl.range(0, K, T):
                a_l1, b_l1, left, right = a_slots.next(), b_slots.next(), lefts.next(), rights.next()
                pl.load(a_l1, a, [row, k])
                pl.load(b_l1, b, [k, 0])
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                if k == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
            if row >= 2 * T:
                pl.system.wait_cross_core(pipe=Pipe.FIX, event_id=FREE)
            pl.move(products.next(), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=Pipe.FIX, event_id=FULL)
    with pl.section_vector():
        results = pair(HALF, pl.DT_FP32, Space.Vec, 0x10000, 12)
        for row in pl.range(0, a.shape[0], T):
            product, result = products.next(), results.next()
            pl.system.wait_cross_core(pipe=Pipe.V, event_id=FULL)
            pl.relu(result, product)
            if row + 2 * T < a.shape[0]:
                pl.system.set_cross_core(pipe=Pipe.V, event_id=FREE)
            pl.store(out, result, [row + pl.get_subblock_idx() * HALF, 0])


rng = np.random.default_rng(0)
a, b = rng.standard_normal((3 * T, K)).astype(np.float16), rng.standard_normal((K, T)).astype(np.float16)
out = np.zeros((3 * T, T), np.float32)
matmul_relu(a, b, out)
np.testing.assert_allclose(out, np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0), atol=1e-2)
print("OK")
