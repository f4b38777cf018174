# RUN: pypto-opt %s -t pto-isa > %t.cpp && filecheck %s --check-prefixes CHECK,A5 < %t.cpp
# RUN: pypto-opt %s -t pto-isa --arch a2a3 | filecheck %s --check-prefixes CHECK,A3
# IR at any stage gives the same file.
# RUN: pypto-opt %s --print-debuginfo | pypto-opt -t pto-isa | diff - %t.cpp
# RUN: pypto-opt %s --print-debuginfo -p lower-kernel | pypto-opt -t pto-isa | diff - %t.cpp

import pypto_ir.language as pl

Matrix = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
BLOCK = pl.TileType(shape=[16, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
COLUMN = pl.TileType(shape=[16, 1], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec, layout=pl.DN)

# CHECK: has not run on a device
# CHECK-DAG: using VecFp32_16x64 = Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, DYNAMIC, DYNAMIC>;
# CHECK-DAG: using VecFp32_16x1 = Tile<TileType::Vec, float, 16, 1, BLayout::ColMajor, DYNAMIC, DYNAMIC>;
# CHECK: extern "C" __global__ AICORE void centre_kernel(
# CHECK-NEXT: __gm__ float* x, int64_t x_dim0,
# CHECK-NEXT: __gm__ float* out, int64_t out_dim0)
# CHECK-NOT: __DAV_CUBE__
# CHECK: #if defined(__DAV_VEC__)


@pl.jit(auto_sync=True)
def centre(x: Matrix, out: Matrix):
    block, scratch = pl.make_tile(BLOCK, addr=0), pl.make_tile(BLOCK, addr=0x1000)
    peak = pl.make_tile(COLUMN, addr=0x2000)
    with pl.section_vector():
        # CHECK: for (int64_t row = 0; row < x_dim0; row += 16) {
        for row in pl.range(0, x.shape[0], 16):
            pl.set_validshape(block, [min(16, x.shape[0] - row), 64])
            # CHECK: // vector.py:{{[0-9]+}}: pl.load(block, x, [row, 0])
            # CHECK: VecFp32_16x64 block(larger(smaller(16, x_dim0 - row), 0), 64);
            # CHECK-NEXT: TASSIGN(block, 0x0);
            # CHECK-NEXT: GmFp32_ND x_window(x + row * 64, {block.GetValidRow(), block.GetValidCol()}, {64});
            # CHECK-NEXT: TLOAD(block, x_window);
            # CHECK: set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
            # CHECK: wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
            pl.load(block, x, [row, 0])
            # The library wants as many valid rows in `peak` as in `block`.
            # CHECK: VecFp32_16x1 peak_part(block.GetValidRow(), 1);
            # CHECK-NEXT: TASSIGN(peak_part, 0x2000);
            # CHECK-NEXT: TROWMAX(peak_part, block, scratch);
            pl.maximum(peak, block, scratch, dim=0)
            # A5-NOT: pipe_barrier
            # A3: pipe_barrier(PIPE_V);
            # CHECK: TROWEXPANDSUB(block, block, peak_part_1);
            pl.expand_sub(block, block, peak)
            # CHECK: TMULS(block, block, 0.1f);
            pl.mul(block, block, 0.1)
            # CHECK: TSTORE(out_window, block);
            pl.store(out, block, [row, 0])
