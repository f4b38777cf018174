# RUN: not pypto-opt %s 2>&1 | filecheck %s

import pypto_ir.language as pl


def place(address):
    return pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addr=address)


@pl.jit
def kernel(n: pl.DT_INT64):
    place(n * 256)


# CHECK:      refused.py:7: error: make_tile: `addr` must be known at compile time, but is a run-time int64 scalar;
# CHECK-NEXT:   7 | return pl.make_tile(
# CHECK-NEXT:     called from {{.*}}refused.py:12: place(n * 256)
# CHECK-NOT:  Traceback
