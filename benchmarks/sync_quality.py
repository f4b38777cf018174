"""Modelled cycles of hand-synchronised kernels, as written, under `--sync=replace`, and as plain loops."""

import sys
from itertools import product

import numpy as np

import pypto_ir
import pypto_ir.language as pl

LIMIT = 1.05
T, HALF = 128, 64
FULL, FREE = 0, 1
Pipe, Space = pl.PipeType, pl.MemorySpace
Halves = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]


def pair(rows, dtype, space, address, first_mutex):
    kind = pl.TileType(shape=[rows, T], dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[first_mutex, first_mutex + 1])


def give(source, target, event):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event)


def take(source, target, event):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event)


def hand_over(source, target, event):
    give(source, target, event)
    take(source, target, event)


@pl.jit(auto_mutex=False)
def add(x: Floats, y: Floats, out: Floats):
    with pl.section_vector():
        xs = pair(HALF, pl.DT_FP32, Space.Vec, 0x00000, 0)
        ys = pair(HALF, pl.DT_FP32, Space.Vec, 0x10000, 2)
        sums = pair(HALF, pl.DT_FP32, Space.Vec, 0x20000, 4)
        for slot in pl.range(2):
            give(Pipe.V, Pipe.MTE2, slot)
            give(Pipe.MTE3, Pipe.V, slot)
        for i in pl.range(x.shape[0] // HALF):
            slot = i % 2
            take(Pipe.V, Pipe.MTE2, slot)
            pl.load(xs[slot], x, [i * HALF, 0])
            pl.load(ys[slot], y, [i * HALF, 0])
            hand_over(Pipe.MTE2, Pipe.V, slot)
            take(Pipe.MTE3, Pipe.V, slot)
            pl.add(sums[slot], xs[slot], ys[slot])
            give(Pipe.V, Pipe.MTE2, slot)
            hand_over(Pipe.V, Pipe.MTE3, slot)
            pl.store(out, sums[slot], [i * HALF, 0])
            give(Pipe.MTE3, Pipe.V, slot)
        for slot in pl.range(2):
            take(Pipe.V, Pipe.MTE2, slot)
            take(Pipe.MTE3, Pipe.V, slot)


def cube_rings():
    return (
        pair(T, pl.DT_FP16, Space.Mat, 0x00000, 2),
        pair(T, pl.DT_FP16, Space.Mat, 0x10000, 4),
        pair(T, pl.DT_FP16, Space.Left, 0, 6),
        pair(T, pl.DT_FP16, Space.Right, 0, 8),
    )


def free_slots(act):
    """Prime or drain the flags that say that a slot of L1, L0 or Acc is free."""
    for slot in pl.range(2):
        act(Pipe.MTE1, Pipe.MTE2, slot)
        act(Pipe.MTE1, Pipe.MTE2, slot + 2)
        act(Pipe.M, Pipe.MTE1, slot)
        act(Pipe.FIX, Pipe.M, slot)


def multiply(acc, turn, rings, a, b, row, column):
    """Compute the `turn`-th block of the product. The rings go on rotating from one block to the next."""
    a_slots, b_slots, lefts, rights = rings
    depth = a.shape[1] // T
    take(Pipe.FIX, Pipe.M, turn % 2)
    for k in pl.range(depth):
        a_l1, b_l1, left, right = a_slots.next(), b_slots.next(), lefts.next(), rights.next()
        slot = (turn * depth + k) % 2
        take(Pipe.MTE1, Pipe.MTE2, slot)
        pl.load(a_l1, a, [row, k * T])
        give(Pipe.MTE2, Pipe.MTE1, slot)
        take(Pipe.MTE1, Pipe.MTE2, slot + 2)
        pl.load(b_l1, b, [k * T, column])
        give(Pipe.MTE2, Pipe.MTE1, slot + 2)
        take(Pipe.M, Pipe.MTE1, slot)
        take(Pipe.MTE2, Pipe.MTE1, slot)
        pl.move(left, a_l1)
        give(Pipe.MTE1, Pipe.MTE2, slot)
        take(Pipe.MTE2, Pipe.MTE1, slot + 2)
        pl.move(right, b_l1)
        give(Pipe.MTE1, Pipe.MTE2, slot + 2)
        hand_over(Pipe.MTE1, Pipe.M, slot)
        if k == 0:
            pl.matmul(acc, left, right)
        else:
            pl.matmul_acc(acc, acc, left, right)
        give(Pipe.M, Pipe.MTE1, slot)
    hand_over(Pipe.M, Pipe.FIX, turn % 2)


@pl.jit(auto_mutex=False)
def matmul(a: Halves, b: Halves, out: Floats):
    with pl.section_cube():
        rings, sums = cube_rings(), pair(T, pl.DT_FP32, Space.Acc, 0, 10)
        free_slots(give)
        columns = b.shape[1] // T
        for m in pl.range(a.shape[0] // T):
            for n in pl.range(columns):
                acc, turn = sums.next(), m * columns + n
                multiply(acc, turn, rings, a, b, m * T, n * T)
                pl.store(out, acc, [m * T, n * T])
                give(Pipe.FIX, Pipe.M, turn % 2)
        free_slots(take)


@pl.jit(auto_mutex=False)
def matmul_relu(a: Halves, b: Halves, out: Floats):
    products = pair(HALF, pl.DT_FP32, Space.Vec, 0x00000, 0)
    blocks = a.shape[0] // T
    with pl.section_cube():
        rings, sums = cube_rings(), pair(T, pl.DT_FP32, Space.Acc, 0, 10)
        free_slots(give)
        for m in pl.range(blocks):
            acc = sums.next()
            multiply(acc, m, rings, a, b, m * T, 0)
            if m >= 2:
                pl.system.wait_cross_core(pipe=Pipe.FIX, event_id=FREE)
            pl.move(products[m % 2], acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=Pipe.FIX, event_id=FULL)
            give(Pipe.FIX, Pipe.M, m % 2)
        free_slots(take)
    with pl.section_vector():
        results = pair(HALF, pl.DT_FP32, Space.Vec, 0x10000, 12)
        for slot in pl.range(2):
            give(Pipe.MTE3, Pipe.V, slot)
        for m in pl.range(blocks):
            slot = m % 2
            pl.system.wait_cross_core(pipe=Pipe.V, event_id=FULL)
            take(Pipe.MTE3, Pipe.V, slot)
            pl.relu(results[slot], products[slot])
            if m + 2 < blocks:
                pl.system.set_cross_core(pipe=Pipe.V, event_id=FREE)
            hand_over(Pipe.V, Pipe.MTE3, slot)
            pl.store(out, results[slot], [m * T + pl.get_subblock_idx() * HALF, 0])
            give(Pipe.MTE3, Pipe.V, slot)
        for slot in pl.range(2):
            take(Pipe.MTE3, Pipe.V, slot)


def single(rows, dtype, space):
    return pl.make_tile(pl.TileType(shape=[rows, T], dtype=dtype, target_memory=space))


@pl.jit(multi_buffer=2)
def plain_add(x: Floats, y: Floats, out: Floats):
    with pl.section_vector():
        a = single(HALF, pl.DT_FP32, Space.Vec)
        b = single(HALF, pl.DT_FP32, Space.Vec)
        total = single(HALF, pl.DT_FP32, Space.Vec)
        for i in pl.range(x.shape[0] // HALF):
            pl.load(a, x, [i * HALF, 0])
            pl.load(b, y, [i * HALF, 0])
            pl.add(total, a, b)
            pl.store(out, total, [i * HALF, 0])


@pl.jit(multi_buffer=2)
def plain_matmul(a: Halves, b: Halves, out: Floats):
    with pl.section_cube():
        a_l1, b_l1 = single(T, pl.DT_FP16, Space.Mat), single(T, pl.DT_FP16, Space.Mat)
        left, right = single(T, pl.DT_FP16, Space.Left), single(T, pl.DT_FP16, Space.Right)
        acc = single(T, pl.DT_FP32, Space.Acc)
        for m in pl.range(a.shape[0] // T):
            for n in pl.range(b.shape[1] // T):
                for k in pl.range(a.shape[1] // T):
                    pl.load(a_l1, a, [m * T, k * T])
                    pl.load(b_l1, b, [k * T, n * T])
                    pl.move(left, a_l1)
                    pl.move(right, b_l1)
                    if k == 0:
                        pl.matmul(acc, left, right)
                    else:
                        pl.matmul_acc(acc, acc, left, right)
                pl.store(out, acc, [m * T, n * T])


PLAIN = {"add": plain_add, "matmul": plain_matmul, "matmul, odd K": plain_matmul}
"""The same work with no addresses, buffers or sync."""

CASES = {
    "add": (add, np.float32, (32 * HALF, T), (32 * HALF, T), np.add),
    "matmul": (matmul, np.float16, (3 * T, 4 * T), (4 * T, 3 * T), np.matmul),
    "matmul, odd K": (matmul, np.float16, (3 * T, 3 * T), (3 * T, 3 * T), np.matmul),
    "matmul + relu": (matmul_relu, np.float16, (8 * T, 4 * T), (4 * T, T), lambda a, b: np.maximum(a @ b, 0)),
}


def cycles(name, sync, plain=False, arch="ascend950"):
    """Return the cycles of one block, after checking its result against NumPy and its sync under `strict`."""
    kernel, dtype, *shapes, formula = CASES[name]
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]
    expected = formula(*(each.astype(np.float32) for each in inputs))
    out = np.zeros_like(expected)
    with pypto_ir.options(sync=sync, arch=arch, checks="strict"):
        report = (PLAIN[name] if plain else kernel)(*inputs, out)
    np.testing.assert_array_equal(out, expected)
    return report.cycles


def main():
    print("| Kernel | By hand | `--sync=replace` | Ratio |\n|---|---|---|---|")
    ratios = []
    for name in CASES:
        by_hand, replaced = cycles(name, "keep"), cycles(name, "replace")
        ratios.append(replaced / by_hand)
        print(f"| {name} | {by_hand:,} | {replaced:,} | {ratios[-1]:.3f} |")
    print("\n| Kernel | Target | By hand | Plain loop, `multi_buffer=2` | Ratio |\n|---|---|---|---|---|")
    for name, arch in product(PLAIN, ("ascend950", "a2a3")):
        by_hand, plain = cycles(name, "keep", arch=arch), cycles(name, "complete", plain=True, arch=arch)
        ratios.append(plain / by_hand)
        print(f"| {name} | {arch} | {by_hand:,} | {plain:,} | {ratios[-1]:.3f} |")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
