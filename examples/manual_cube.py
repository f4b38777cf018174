"""a @ b, synchronised by hand: a mutex guards L1, flags guard L0A and L0B, and phases guard the accumulator."""

import numpy as np
import pypto_pro.language as pl

T, M, K = 64, 192, 128
Pipe, Space = pl.PipeType, pl.MemorySpace


def square_tile(space, address, dtype=pl.DT_FP16):
    return pl.make_tile(pl.TileType(shape=[T, T], dtype=dtype, target_memory=space), addr=address)


@pl.jit(auto_mutex=False)
def matmul(a: pl.Tensor[[M, K], pl.DT_FP16], b: pl.Tensor[[K, T], pl.DT_FP16], out: pl.Tensor[[M, T], pl.DT_FP32]):
    a_l1 = square_tile(Space.Mat, 0x0000)
    b_l1 = square_tile(Space.Mat, 0x2000)
    left = square_tile(Space.Left, 0)
    right = square_tile(Space.Right, 0)
    acc = square_tile(Space.Acc, 0, pl.DT_FP32)
    with pl.section_cube():
        pl.system.sync_src(set_pipe=Pipe.M, wait_pipe=Pipe.MTE1, event_id=0)  # L0A and L0B start free
        for row in pl.range(0, M, T):
            for k in pl.range(0, K, T):
                pl.system.mutex_lock(pipe=Pipe.MTE2, mutex_id=0)
                pl.load(a_l1, a, [row, k])
                pl.load(b_l1, b, [k, 0])
                pl.system.mutex_unlock(pipe=Pipe.MTE2, mutex_id=0)

                pl.system.sync_dst(set_pipe=Pipe.M, wait_pipe=Pipe.MTE1, event_id=0)
                pl.system.mutex_lock(pipe=Pipe.MTE1, mutex_id=0)
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                pl.system.mutex_unlock(pipe=Pipe.MTE1, mutex_id=0)
                pl.system.sync_src(set_pipe=Pipe.MTE1, wait_pipe=Pipe.M, event_id=0)

                pl.system.sync_dst(set_pipe=Pipe.MTE1, wait_pipe=Pipe.M, event_id=0)
                if k == 0:
                    pl.matmul(acc, left, right, phase=pl.AccPhase.Partial)
                else:
                    pl.matmul_acc(acc, acc, left, right, phase=pl.AccPhase.Final)
                pl.system.sync_src(set_pipe=Pipe.M, wait_pipe=Pipe.MTE1, event_id=0)
            pl.store(out, acc, [row, 0], phase=pl.STPhase.Final)
        pl.system.sync_dst(set_pipe=Pipe.M, wait_pipe=Pipe.MTE1, event_id=0)


def main():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((M, K)).astype(np.float16), rng.standard_normal((K, T)).astype(np.float16)
    out = np.zeros((M, T), np.float32)
    matmul(a, b, out)
    np.testing.assert_allclose(out, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)


if __name__ == "__main__":
    main()
    print("OK")
