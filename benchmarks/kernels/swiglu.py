"""Two matmuls with a SwiGLU epilogue: `silu(x @ gates) * (x @ ups)`, in tiles of 128x128."""

import numpy as np

import pypto_ir.language as pl
from kernels.common import COSTS, F16, F32, LANES, Case, Halves, store_narrowed, tile
from pypto_ir.language import Vf as vf

T, HALF, STEP, DEPTH, WIDTH = 128, 64, 64, 1024, 512
Space, SPLIT = pl.MemorySpace, pl.AccToVecMode.DualModeSplitM


def kind(rows, cols, space, dtype=F16):
    return pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=space)


X_L1, W_L1, PRODUCT = kind(T, STEP, Space.Mat), kind(STEP, T, Space.Mat), kind(T, T, Space.Acc, F32)
LEFT, RIGHT = kind(T, STEP, Space.Left), kind(STEP, T, Space.Right)


def stage(factor, staged, source, row, col):
    pl.load(staged, source, [row, col])
    pl.move(factor, staged)
    return factor


def accumulate(product, left, right, k):
    if k == 0:
        pl.matmul(product, left, right)
    else:
        pl.matmul_acc(product, product, left, right)


def plain(x: Halves, gates: Halves, ups: Halves, out: Halves):
    for row in pl.range(pl.get_block_idx() // pl.get_subblock_num() * T, x.shape[0], pl.get_block_num() * T):
        for col in pl.range(0, out.shape[1], T):
            gate, up = tile(HALF, T), tile(HALF, T)
            with pl.section_cube():
                gate_sum, up_sum = pl.make_tile(PRODUCT), pl.make_tile(PRODUCT)
                for k in pl.range(0, x.shape[1], STEP):
                    left = stage(pl.make_tile(LEFT), pl.make_tile(X_L1), x, row, k)
                    accumulate(gate_sum, left, stage(pl.make_tile(RIGHT), pl.make_tile(W_L1), gates, k, col), k)
                    accumulate(up_sum, left, stage(pl.make_tile(RIGHT), pl.make_tile(W_L1), ups, k, col), k)
                pl.move(gate, gate_sum, acc_to_vec_mode=SPLIT)
                pl.move(up, up_sum, acc_to_vec_mode=SPLIT)
            with pl.section_vector():
                power, result = tile(HALF, T), tile(HALF, T, F16)
                pl.neg(power, gate)
                pl.exp(power, power)
                pl.add(power, power, 1.0)
                pl.div(power, gate, power)
                pl.mul(power, power, up)
                pl.cast(result, power)
                pl.store(out, result, [row + pl.get_subblock_idx() * HALF, col])


@pl.vector_function
def swiglu(gate, up, result):
    every = vf.create_mask(dtype=F32)
    zero = vf.full(0.0, every, dtype=F32)
    for at in pl.range(0, HALF * T, LANES):
        value = vf.load_align(gate, at)
        silu = vf.div(value, vf.adds(vf.exp_sub(zero, value, every), 1.0, every), every)
        store_narrowed(result + at, vf.mul(silu, vf.load_align(up, at), every), every)


def ring(kind, address, first, depth):
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=list(range(first, first + depth)))


@pl.jit(auto_sync=True)
def by_hand(x: Halves, gates: Halves, ups: Halves, out: Halves):
    """Rings with mutexes, and an epilogue in registers. Only the signals between the cores are the compiler's."""
    x_l1, w_l1 = ring(X_L1, 0, 0, 4), ring(W_L1, 0x10000, 4, 8)
    lefts, rights, sums = ring(LEFT, 0, 12, 2), ring(RIGHT, 0, 14, 4), ring(PRODUCT, 0, 18, 4)
    gate_ring = pl.make_tile_group(type=kind(HALF, T, Space.Vec, F32), addrs=0, depth=2)
    up_ring = pl.make_tile_group(type=kind(HALF, T, Space.Vec, F32), addrs=0x10000, depth=2)
    results = ring(kind(HALF, T, Space.Vec), 0x20000, 0, 2)
    for row in pl.range(pl.get_block_idx() // pl.get_subblock_num() * T, x.shape[0], pl.get_block_num() * T):
        for col in pl.range(0, out.shape[1], T):
            gate, up = gate_ring.next(), up_ring.next()
            with pl.section_cube():
                gate_sum, up_sum = sums.next(), sums.next()
                for k in pl.range(0, x.shape[1], STEP):
                    left = stage(lefts.next(), x_l1.next(), x, row, k)
                    accumulate(gate_sum, left, stage(rights.next(), w_l1.next(), gates, k, col), k)
                    accumulate(up_sum, left, stage(rights.next(), w_l1.next(), ups, k, col), k)
                pl.move(gate, gate_sum, acc_to_vec_mode=SPLIT)
                pl.move(up, up_sum, acc_to_vec_mode=SPLIT)
            with pl.section_vector():
                swiglu(gate, up, results.next())
                pl.store(out, results.current(), [row + pl.get_subblock_idx() * HALF, col])


def inputs(rng, blocks):
    gates, ups = (rng.standard_normal((2, DEPTH, WIDTH), np.float32) * DEPTH**-0.5).astype(np.float16)
    return rng.standard_normal((blocks * T, DEPTH), np.float32).astype(np.float16), gates, ups


def reference(x, gates, ups):
    gate, up = (x.astype(np.float32) @ weights.astype(np.float32) for weights in (gates, ups))
    return (gate / (1 + np.exp(-gate)) * up).astype(np.float16)


def floors(blocks, x, gates, *_):
    return {"M": len(x) // T / blocks * 2 * gates.size / (STEP * T) * COSTS.matmul(T, STEP, T, F16)}


CASE = Case(plain, lambda: [by_hand], inputs, reference, floors, rtol=3e-3, atol=2e-3, buffers=4)
