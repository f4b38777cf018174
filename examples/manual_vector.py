"""x * x, double-buffered by hand: flags guard the input slots, and mutexes the output slots."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS, TRIPS, BLOCKS = 8, 64, 6, 2
Pipe = pl.PipeType
Matrix = pl.Tensor[[BLOCKS * TRIPS * ROWS, COLS], pl.DT_FP32]


@pl.jit(auto_mutex=False)
def square(x: Matrix, out: Matrix):
    kind = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    inputs = pl.make_tile_group(type=kind, addrs=[0x0000, 0x0800], mutex_ids=[2, 3])
    outputs = pl.make_tile_group(type=kind, addrs=[0x1000, 0x1800], mutex_ids=[0, 1])
    with pl.section_vector():
        for slot in pl.range(2):  # both input slots start free
            pl.system.sync_src(set_pipe=Pipe.V, wait_pipe=Pipe.MTE2, event_id=slot)
        for trip in pl.range(TRIPS):
            row = (pl.get_block_idx() * TRIPS + trip) * ROWS
            slot = trip % 2
            value = inputs.next()
            result = outputs.next()
            pl.system.sync_dst(set_pipe=Pipe.V, wait_pipe=Pipe.MTE2, event_id=slot)
            pl.load(value, x, [row, 0])
            pl.system.sync_src(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=slot)

            pl.system.sync_dst(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=slot)
            pl.system.mutex_lock(pipe=Pipe.V, mutex_id=slot)
            pl.mul(result, value, value)
            pl.system.mutex_unlock(pipe=Pipe.V, mutex_id=slot)
            pl.system.sync_src(set_pipe=Pipe.V, wait_pipe=Pipe.MTE2, event_id=slot)

            pl.system.mutex_lock(pipe=Pipe.MTE3, mutex_id=slot)
            pl.store(out, result, [row, 0])
            pl.system.mutex_unlock(pipe=Pipe.MTE3, mutex_id=slot)
        for slot in pl.range(2):
            pl.system.sync_dst(set_pipe=Pipe.V, wait_pipe=Pipe.MTE2, event_id=slot)


def main():
    x = np.random.default_rng(0).standard_normal((BLOCKS * TRIPS * ROWS, COLS)).astype(np.float32)
    out = np.zeros_like(x)
    square[None, BLOCKS](x, out)
    np.testing.assert_array_equal(out, x * x)


if __name__ == "__main__":
    main()
    print("OK")
