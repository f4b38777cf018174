"""A kernel around one call, for tests of vector functions as they are written."""

from math import isinf

import numpy as np

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.analysis.effects import Effects
from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.vf.function import CallOp

ROWS = 8
Rows = pl.Tensor[[ROWS, 64], pl.DT_FP32]
ROW_TILE = pl.TileType(shape=[ROWS, 64], dtype=pl.DT_FP32)
X = np.random.default_rng(0).integers(-9, 9, (ROWS, 64)).astype(np.float32)


def kernel_of(function):
    @pl.jit
    def kernel(x: Rows, out: Rows, n: pl.DT_INT32):
        tiles = pl.make_tile_group(type=ROW_TILE, addrs=0, mutex_ids=[0, 1])
        with pl.section_vector():
            pl.load(tiles[0], x, [0, 0])
            pl.load(tiles[1], out, [0, 0])
            function(tiles[0], tiles[1], n)
            pl.store(out, tiles[1], [0, 0])

    return kernel


def run(function, n=0):
    out = np.zeros_like(X)
    with pypto_ir.options(checks="strict"):
        kernel_of(function)(X, out, n)
    return out


def effects(kernel):
    """For each call, {(operand position, "r" or "w"): (start, stop)}, with None for an end that has no bound."""
    found = []
    for call in (op for op in kernel.to_ir().walk() if isinstance(op, CallOp)):
        hulls = {}
        for place, role, span in Effects().spans(call):
            key = place, "rw"[role is Role.WRITE]
            hulls[key] = span.hull(hulls.get(key, span))
        found.append({key: tuple(None if isinf(it) else it for it in (a, b + 1)) for key, (a, b) in hulls.items()})
    return found
