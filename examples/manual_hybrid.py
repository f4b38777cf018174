"""relu(a @ w) from a row that the cube core picks: it travels through SSBUF, and the products through UB.

auto_mutex orders the pipes of each core. The signals between the cores are written by hand.
"""

import numpy as np
import pypto_pro.language as pl

N, HALF, ROWS = 64, 32, 320
PLANNED, FULL, FREE = 0, 1, 2
Pipe, Space = pl.PipeType, pl.MemorySpace
Matrix = pl.Tensor[[ROWS, N], pl.DT_FP32]


def slot(rows, space, address, mutex):
    kind = pl.TileType(shape=[rows, N], dtype=pl.DT_FP32, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()


@pl.jit(auto_mutex=True)
def project(a: Matrix, w: pl.Tensor[[N, N], pl.DT_FP32], skip: pl.Tensor[[1], pl.DT_INT32], out: Matrix):
    plan = pl.struct("Plan", first_row=0)
    product = slot(HALF, Space.Vec, 0x0000, 0)
    with pl.section_cube():
        a_l1 = slot(N, Space.Mat, 0x0000, 1)
        w_l1 = slot(N, Space.Mat, 0x4000, 2)
        left = slot(N, Space.Left, 0, 3)
        right = slot(N, Space.Right, 0, 4)
        acc = slot(N, Space.Acc, 0, 5)
        plan.first_row = pl.getval(skip, 0) * N
        pl.ssbuf_store(plan, 0)
        pl.system.set_cross_core(pipe=Pipe.S, event_id=PLANNED)
        pl.load(w_l1, w, [0, 0])
        pl.move(right, w_l1)
        for row in pl.range(plan.first_row, ROWS, N):
            pl.load(a_l1, a, [row, 0])
            pl.move(left, a_l1)
            pl.matmul(acc, left, right)
            pl.system.wait_cross_core(pipe=Pipe.FIX, event_id=FREE)
            pl.move(product, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=Pipe.FIX, event_id=FULL)
        pl.system.wait_cross_core(pipe=Pipe.FIX, event_id=FREE)
    with pl.section_vector():
        result = slot(HALF, Space.Vec, 0x2000, 6)
        pl.system.set_cross_core(pipe=Pipe.V, event_id=FREE)
        pl.system.wait_cross_core(pipe=Pipe.S, event_id=PLANNED)
        pl.ssbuf_load(plan, 0)
        for row in pl.range(plan.first_row, ROWS, N):
            pl.system.wait_cross_core(pipe=Pipe.V, event_id=FULL)
            pl.relu(result, product)
            pl.system.set_cross_core(pipe=Pipe.V, event_id=FREE)
            pl.store(out, result, [row + pl.get_subblock_idx() * HALF, 0])


def main():
    rng = np.random.default_rng(0)
    a, w = rng.standard_normal((ROWS, N)).astype(np.float32), rng.standard_normal((N, N)).astype(np.float32)
    out = np.zeros_like(a)
    project(a, w, np.ones(1, np.int32), out)
    np.testing.assert_allclose(out[N:], np.maximum(a[N:] @ w, 0), atol=1e-3)
    assert not out[:N].any()


if __name__ == "__main__":
    main()
    print("OK")
