# RUN: pypto-opt %s -t pto-isa --arch a2a3 -o %t.cpp 2>&1 | filecheck %s

import pypto_ir.language as pl

Matrix = pl.Tensor[[pl.DYNAMIC, 256], pl.DT_FP32]


def tile(rows, cols, **placement):
    return pl.make_tile(pl.TileType(shape=[rows, cols], dtype=pl.DT_FP32), **placement)


def centre(x, **placement):
    with pl.section_vector():
        mean = tile(96, 1)
        block = tile(94, 256, **placement)
        pl.expands(mean, 1.0)
        for row in pl.range(0, x.shape[0], 94):
            pl.load(block, x, [row, 0])
            pl.expand_sub(block, block, mean)
            pl.store(x, block, [row, 0])


# CHECK: warning: unsettled: pto-isa overwrites UB from 0x2e000 on for this op, and `block` lies there
@pl.jit(multi_buffer=2)
def placed_there(x: Matrix):
    centre(x, addr=96 * 1024)


# CHECK-NOT: overwrites UB
@pl.jit(multi_buffer=2)
def planned(x: Matrix):
    centre(x)
