"""Four ranks pass their rows around a ring, so that each ends with the sum of all. An allreduce checks the result."""

import numpy as np
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig

RANKS, WIDTH = 4, 256


@pl.jit.incore
def circulate(
    x: pl.Tensor[[1, WIDTH], pl.FP32],
    y: pl.Out[pl.Tensor[[1, WIDTH], pl.FP32]],
    inbox: pld.DistributedTensor[[RANKS, WIDTH], pl.FP32],
    arrived: pld.DistributedTensor[[1, 1], pl.INT32],
):
    right = (pld.rank(pld.get_comm_ctx(inbox)) + 1) % RANKS
    passing = pl.load(x, [0, 0], [1, WIDTH])
    total = pl.load(x, [0, 0], [1, WIDTH])
    for hop in pl.range(1, RANKS):
        # Each hop has a row of its own. With one row, a fast rank could overwrite what its neighbour has yet to read.
        pld.tile.remote_store(passing, inbox, peer=right, offsets=[hop, 0])
        pld.system.notify(arrived, peer=right, offsets=[0, 0], value=1, op=pld.NotifyOp.AtomicAdd)
        pld.system.wait(arrived, offsets=[0, 0], expected=hop, cmp=pld.WaitCmp.Ge)
        passing = pl.load(inbox, [hop, 0], [1, WIDTH])
        total = pl.add(total, passing)
    return pl.store(total, [0, 0], y)


@pl.jit.incore
def reduce_at_once(
    x: pl.Tensor[[1, WIDTH], pl.FP32],
    z: pl.Out[pl.Tensor[[1, WIDTH], pl.FP32]],
    pool: pld.DistributedTensor[[1, WIDTH], pl.FP32],
    signal: pld.DistributedTensor[[RANKS, 1], pl.INT32],
):
    pool = pl.store(pl.load(x, [0, 0], [1, WIDTH]), [0, 0], pool)
    pool = pld.tensor.allreduce(pool, signal, op=pld.ReduceOp.Sum)
    return pl.store(pl.load(pool, [0, 0], [1, WIDTH]), [0, 0], z)


@pl.jit
def on_device(
    x: pl.Tensor[[1, WIDTH], pl.FP32],
    y: pl.Out[pl.Tensor[[1, WIDTH], pl.FP32]],
    z: pl.Out[pl.Tensor[[1, WIDTH], pl.FP32]],
    inbox: pld.DistributedTensor[[RANKS, WIDTH], pl.FP32],
    arrived: pld.DistributedTensor[[1, 1], pl.INT32],
    pool: pld.DistributedTensor[[1, WIDTH], pl.FP32],
    signal: pld.DistributedTensor[[RANKS, 1], pl.INT32],
):
    circulate(x, y, inbox, arrived)
    reduce_at_once(x, z, pool, signal)


@pl.jit.host
def sum_both_ways(
    x: pl.Tensor[[RANKS, 1, WIDTH], pl.FP32],
    y: pl.Out[pl.Tensor[[RANKS, 1, WIDTH], pl.FP32]],
    z: pl.Out[pl.Tensor[[RANKS, 1, WIDTH], pl.FP32]],
):
    inbox_memory = pld.alloc_window_buffer([RANKS, WIDTH], dtype=pl.FP32)
    arrived_memory = pld.alloc_window_buffer([1, 1], dtype=pl.INT32)
    pool_memory = pld.alloc_window_buffer([1, WIDTH], dtype=pl.FP32)
    signal_memory = pld.alloc_window_buffer([RANKS, 1], dtype=pl.INT32)
    for rank in pl.range(pld.world_size()):
        inbox = pld.window(inbox_memory, [RANKS, WIDTH], dtype=pl.FP32)
        arrived = pld.window(arrived_memory, [1, 1], dtype=pl.INT32)
        pool = pld.window(pool_memory, [1, WIDTH], dtype=pl.FP32)
        signal = pld.window(signal_memory, [RANKS, 1], dtype=pl.INT32)
        on_device(x[rank], y[rank], z[rank], inbox, arrived, pool, signal, device=rank)


x = np.random.default_rng(0).integers(-99, 99, (RANKS, 1, WIDTH)).astype(np.float32)
y, z = np.zeros_like(x), np.zeros_like(x)
config = RunConfig(platform="a5sim", distributed_config=DistributedConfig(device_ids=list(range(RANKS))))
sum_both_ways(x, y, z, config=config)
for result in (y, z):
    np.testing.assert_array_equal(result, np.broadcast_to(x.sum(axis=0), x.shape))
print("OK")
