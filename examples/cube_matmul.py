"""One K-loop matmul three ways: flags by hand, flags by the compiler, and no flags (a race)."""

import numpy as np
import pypto_pro.language as pl

import pypto_ir

T = 64
Pipe, Space = pl.PipeType, pl.MemorySpace


def build(by_hand, **jit_options):
    @pl.jit(**jit_options)
    def matmul(
        a: pl.Tensor[[T, pl.DYNAMIC], pl.DT_FP16],
        b: pl.Tensor[[pl.DYNAMIC, T], pl.DT_FP16],
        out: pl.Tensor[[T, T], pl.DT_FP32],
    ):
        staged = pl.TileType(shape=[T, T], dtype=pl.DT_FP16, target_memory=Space.Mat)
        a_l1 = pl.make_tile(staged, addr=0x0000)
        b_l1 = pl.make_tile(staged, addr=0x2000)
        left = pl.make_tile(pl.TileType(shape=[T, T], dtype=pl.DT_FP16, target_memory=Space.Left), addr=0)
        right = pl.make_tile(pl.TileType(shape=[T, T], dtype=pl.DT_FP16, target_memory=Space.Right), addr=0)
        acc = pl.make_tile(pl.TileType(shape=[T, T], dtype=pl.DT_FP32, target_memory=Space.Acc), addr=0)
        with pl.section_cube():
            for k in pl.range(0, a.shape[1], T):
                pl.load(a_l1, a, [0, k])
                pl.load(b_l1, b, [k, 0])
                if by_hand:
                    hand_over(Pipe.MTE2, Pipe.MTE1)
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                if by_hand:
                    hand_over(Pipe.MTE1, Pipe.M)
                if k == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
                if by_hand:
                    hand_over(Pipe.M, Pipe.MTE2)
            if by_hand:
                hand_over(Pipe.M, Pipe.FIX)
            pl.store(out, acc, [0, 0])

    return matmul


def hand_over(source, target):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=0)


rng = np.random.default_rng(0)
for depth in (T, 2 * T, 5 * T):
    a = rng.standard_normal((T, depth)).astype(np.float16)
    b = rng.standard_normal((depth, T)).astype(np.float16)
    for kernel in (build(by_hand=True), build(by_hand=False, auto_sync=True)):
        out = np.zeros((T, T), np.float32)
        kernel(a, b, out)
        np.testing.assert_allclose(out, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)

try:
    with pypto_ir.options(sync="keep", checks="default"):  # whatever the command line says
        build(by_hand=False)(a, b, out)
except pypto_ir.KernelError as error:
    races = [finding for finding in error.findings if finding.kind == "race"]
    assert races and all(len(race.locations) == 2 for race in races)
else:
    raise AssertionError("the kernel without flags must be reported")
print("OK")
