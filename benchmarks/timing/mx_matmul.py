"""The measured MXFP8 kernel: `a @ b.T` in steps of 128 x 128 x 256, with double buffers for data and scales."""

from matmuls import BASE_N, accumulator, corner, each_free_flag, own_tiles
from streaming import Pipe, Space, hand_over, signal, slots, wait

import pypto_ir.language as pl

ROWS, BASE_K, GROUP = 128, 128, 32
CHUNK = 4 * BASE_K
"""The depth of one load of data into L1."""
FP8, SCALE, KIB = pl.DT_FP8E5M2, pl.DT_FP8E8M0, 1024
Data = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], FP8]
Scales = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], SCALE]
SCALE_CHUNK = 8 * CHUNK


def double_buffer(shape, dtype, space, start=0, layout=None, pitch=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return slots(kind, start, pitch or shape[0] * shape[1], 2)


def multiply(acc, a, b, scale_a, scale_b, row, column):
    a_l1 = double_buffer([ROWS, CHUNK], FP8, Space.Mat)
    b_l1 = double_buffer([CHUNK, BASE_N], FP8, Space.Mat, 128 * KIB, pl.ZN)
    sa_l1 = double_buffer([ROWS, SCALE_CHUNK // GROUP], SCALE, Space.Mat, 384 * KIB, pl.ZZ)
    sb_l1 = double_buffer([SCALE_CHUNK // GROUP, BASE_N], SCALE, Space.Mat, 416 * KIB, pl.NN)
    left, right = double_buffer([ROWS, BASE_K], FP8, Space.Left), double_buffer([BASE_K, BASE_N], FP8, Space.Right)
    sa = double_buffer([ROWS, BASE_K // GROUP], SCALE, Space.ScaleLeft, 0, None, ROWS * BASE_K >> 4)
    sb = double_buffer([BASE_K // GROUP, BASE_N], SCALE, Space.ScaleRight, 0, None, BASE_K * BASE_N >> 4)
    wait(Pipe.FIX, Pipe.M)
    for start in pl.range(0, a.shape[1], SCALE_CHUNK):
        stop, held = min(start + SCALE_CHUNK, a.shape[1]), start // SCALE_CHUNK % 2
        sa_held, sb_held = sa_l1[held], sb_l1[held]
        pl.set_validshape(sa_held, [ROWS, (stop - start) // GROUP])
        pl.set_validshape(sb_held, [(stop - start) // GROUP, BASE_N])
        wait(Pipe.MTE1, Pipe.MTE2, 2 + held)
        pl.load(sa_held, scale_a, [row, start // (2 * GROUP), 0])
        pl.load(sb_held, scale_b, [column, start // (2 * GROUP), 0], order=[1, 0])
        for depth in pl.range(start, stop, CHUNK):
            outer = depth // CHUNK % 2
            wait(Pipe.MTE1, Pipe.MTE2, outer)
            pl.load(a_l1[outer], a, [row, depth])
            pl.load(b_l1[outer], b, [column, depth], order=[1, 0])
            hand_over(Pipe.MTE2, Pipe.MTE1)
            for k in pl.range(0, CHUNK, BASE_K):
                inner, group = k // BASE_K % 2, (depth - start + k) // GROUP
                wait(Pipe.M, Pipe.MTE1, inner)
                pl.move(left[inner], a_l1[outer], offset=[0, k])
                pl.move(right[inner], b_l1[outer], offset=[k, 0])
                pl.move(sa[inner], sa_held, offset=[0, group])
                pl.move(sb[inner], sb_held, offset=[group, 0])
                hand_over(Pipe.MTE1, Pipe.M)
                if depth + k == 0:
                    pl.matmul_mx(acc, left[inner], right[inner], sa[inner], sb[inner])
                else:
                    pl.matmul_mx_acc(acc, acc, left[inner], right[inner], sa[inner], sb[inner])
                signal(Pipe.M, Pipe.MTE1, inner)
            signal(Pipe.MTE1, Pipe.MTE2, outer)
        signal(Pipe.MTE1, Pipe.MTE2, 2 + held)
    hand_over(Pipe.M, Pipe.FIX)


def each_flag(action):
    each_free_flag(action)
    for slot in pl.range(2):
        action(Pipe.MTE1, Pipe.MTE2, 2 + slot)


def mx_matmul_kernel(across):
    @pl.jit(auto_mutex=False)
    def mx_matmul(
        a: Data, b: Data, scale_a: Scales, scale_b: Scales, out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_BF16]
    ):
        with pl.section_cube():
            acc = accumulator(ROWS)
            each_flag(signal)
            first, stop = own_tiles(out, ROWS, pl.get_block_idx())
            for tile in pl.range(first, stop):
                row, column = corner(out, ROWS, across, tile)
                multiply(acc, a, b, scale_a, scale_b, row, column)
                pl.store(out, acc, [row, column])
                signal(Pipe.FIX, Pipe.M)
            each_flag(wait)

    return mx_matmul
