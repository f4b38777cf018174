"""Hello rank, in the value-style language: each of four devices adds its rank to its own row of a tensor."""

import numpy as np

import pypto_ir.language.value as pl
import pypto_ir.language.value.distributed as pld
from pypto_ir.language.value.runtime import DistributedConfig, RunConfig

RANKS = pl.dynamic("RANKS")
BLOCK = [16, 64]


@pl.jit.incore
def shift(source: pl.Tensor[BLOCK, pl.FP32], result: pl.Out[pl.Tensor[BLOCK, pl.FP32]], amount: pl.Scalar[pl.INT32]):
    pl.store(pl.load(source, [0, 0], BLOCK) + pl.cast(amount, pl.FP32), [0, 0], result)


@pl.jit
def on_device(source: pl.Tensor, result: pl.Out[pl.Tensor], rank: pl.Scalar[pl.INT32]):
    shift(source, result, rank)


@pl.jit.host
def on_host(sources: pl.Tensor[[RANKS, *BLOCK], pl.FP32], results: pl.Out[pl.Tensor[[RANKS, *BLOCK], pl.FP32]]):
    for rank in pl.range(pld.world_size()):
        on_device(sources[rank], results[rank], rank, device=rank)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((4, *BLOCK), np.float32)
    y = np.zeros_like(x)
    on_host(x, y, config=RunConfig("a5sim", distributed_config=DistributedConfig([0, 1, 2, 3])))
    np.testing.assert_array_equal(y, x + np.arange(4, dtype=np.float32)[:, None, None])
    print("OK")
