# RUN: pypto-opt %s -t pto-isa | filecheck %s

import pypto_ir.language as pl


@pl.jit(auto_sync=True)
def stepped(x: pl.Tensor[[4, 16, 8], pl.DT_FP32], out: pl.Tensor[[9, 8], pl.DT_FP32], n: pl.DT_INT64):
    with pl.section_vector():
        rows = pl.make_tile(pl.TileType(shape=[3, 8], dtype=pl.DT_FP32), addr=0)
        # CHECK: _window{{.*}} + 128 + 16, {{.*}}, {8});
        pl.load(rows, x, [1, 2, 0])
        pl.store(out, rows, [0, 0])
        if n > 0:
            pl.set_stride(x, [24, 1])
            # CHECK: _window{{.*}} + 128 + 16, {{.*}}, {24});
            pl.load(rows, x, [1, 2, 0])
            pl.store(out, rows, [3, 0])
        # CHECK: _window{{.*}} + 128 + 16, {{.*}} ? 24 : 8});
        pl.load(rows, x, [1, 2, 0])
        pl.store(out, rows, [6, 0])
