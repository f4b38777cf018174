"""The measured vector kernels, add and GELU, synchronised by hand. Each core streams one row of its tensors."""

import pypto_ir.language as pl

Pipe, Space = pl.PipeType, pl.MemorySpace
FP32_LANES = 64
CUBIC, SLOPE = 0.044715, -1.595769
"""GELU(x) is about x / (1 + exp(SLOPE * (x + CUBIC * x**3)))."""


def signal(source, target, event=0):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event)


def wait(source, target, event=0):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event)


def hand_over(source, target):
    signal(source, target)
    wait(source, target)


def slots(kind, start, size, count):
    return [pl.make_tile(kind, addr=start + slot * size) for slot in range(count)]


def gelu_by_tile_ops(y, x, length):
    pl.mul(y, x, x)
    pl.mul(y, y, x)
    pl.muls(y, y, CUBIC)
    pl.add(y, x, y)
    pl.muls(y, y, SLOPE)
    pl.exp(y, y)
    pl.adds(y, y, 1.0)
    pl.div(y, x, y)


@pl.vector_function
def gelu_in_registers(y, x, length):
    lanes = vf.create_mask()
    zero = vf.full(0.0, lanes, dtype=pl.DT_FP32)
    for at in pl.range(0, length, FP32_LANES):
        value = vf.load_align(x, at)
        cube = vf.mul(vf.mul(value, value, lanes), value, lanes)
        exponent = vf.muls(vf.add(value, vf.muls(cube, CUBIC, lanes), lanes), SLOPE, lanes)
        divisor = vf.adds(vf.exp_sub(exponent, zero, lanes), 1.0, lanes)
        vf.store_align(y + at, vf.div(value, divisor, lanes), lanes)


def free_buffers(depth):
    for slot in pl.range(depth):
        signal(Pipe.V, Pipe.MTE2, slot)
        signal(Pipe.MTE3, Pipe.V, slot)


def await_buffers(depth):
    for slot in pl.range(depth):
        wait(Pipe.V, Pipe.MTE2, slot)
        wait(Pipe.MTE3, Pipe.V, slot)


def before_compute(slot):
    hand_over(Pipe.MTE2, Pipe.V)
    wait(Pipe.MTE3, Pipe.V, slot)


def store_result(out, tile, offsets, slot):
    signal(Pipe.V, Pipe.MTE2, slot)
    hand_over(Pipe.V, Pipe.MTE3)
    pl.store(out, tile, offsets)
    signal(Pipe.MTE3, Pipe.V, slot)


def add_kernel(length, depth):
    """Tiles of `length` elements, in `depth` sets of buffers."""
    Rows = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]

    @pl.jit(auto_mutex=False)
    def add(x: Rows, y: Rows, out: Rows):
        kind = pl.TileType(shape=[1, length], dtype=pl.DT_FP16, target_memory=Space.Vec, valid_shape=[-1, -1])
        tiles = slots(kind, 0, 2 * length, 3 * depth)
        with pl.section_vector():
            row = pl.get_block_idx()
            free_buffers(depth)
            for column in pl.range(0, x.shape[1], length):
                slot = column // length % depth
                left, right, total = tiles[3 * slot], tiles[3 * slot + 1], tiles[3 * slot + 2]
                valid = [1, min(length, x.shape[1] - column)]
                pl.set_validshape(left, valid)
                pl.set_validshape(right, valid)
                pl.set_validshape(total, valid)
                wait(Pipe.V, Pipe.MTE2, slot)
                pl.load(left, x, [row, column])
                pl.load(right, y, [row, column])
                before_compute(slot)
                pl.add(total, left, right)
                store_result(out, total, [row, column], slot)
            await_buffers(depth)

    return add


def gelu_kernel(compute, length=8192):
    Rows = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]

    @pl.jit(auto_mutex=False)
    def gelu(x: Rows, out: Rows):
        tiles = slots(pl.TileType(shape=[1, length], dtype=pl.DT_FP32, target_memory=Space.Vec), 0, 4 * length, 4)
        with pl.section_vector():
            row = pl.get_block_idx()
            free_buffers(2)
            for column in pl.range(0, x.shape[1], length):
                slot = column // length % 2
                source, result = tiles[slot], tiles[2 + slot]
                wait(Pipe.V, Pipe.MTE2, slot)
                pl.load(source, x, [row, column])
                before_compute(slot)
                compute(result, source, length)
                store_result(out, result, [row, column], slot)
            await_buffers(2)

    return gelu
