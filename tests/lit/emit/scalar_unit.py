# RUN: pypto-opt %s -t pto-isa | filecheck %s

import pypto_ir.language as pl


@pl.jit(auto_sync=True)
def patch(x: pl.Tensor[[8, 64], pl.DT_FP32], at: pl.DT_INT64):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec))
    with pl.section_vector():
        # CHECK: KERNEL_TRAP();
        if at < 0:
            pl.trap()
        # CHECK: x[at] =
        # CHECK-NEXT: dcci(static_cast<__gm__ void*>(x + at), cache_line_t::SINGLE_CACHE_LINE);
        # CHECK-NEXT: dsb(DSB_DDR);
        # CHECK: TLOAD(
        pl.setval(x, at, 1.0)
        pl.load(tile, x, [0, 0])
        # CHECK: dcci(static_cast<__gm__ void*>(x + 128 + 3), cache_line_t::ENTIRE_DATA_CACHE);
        pl.system.dcci(x, [2, 3])
