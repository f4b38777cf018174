# RUN: pypto-opt %s -t pto-isa | filecheck %s --check-prefixes CHECK,A5
# RUN: pypto-opt %s -t pto-isa --arch a2a3 | filecheck %s --check-prefixes CHECK,A3

import pypto_ir.language as pl

Space = pl.MemorySpace
Halves, Floats = pl.Tensor[[64, 64], pl.DT_FP16], pl.Tensor[[64, 64], pl.DT_FP32]


def tile(space, address, dtype=pl.DT_FP16):
    return pl.make_tile(pl.TileType(shape=[64, 64], dtype=dtype, target_memory=space), addr=address)


# A5: Tile<TileType::Left, half, 64, 64, BLayout::ColMajor, DYNAMIC, DYNAMIC, SLayout::RowMajor>;
# A3: Tile<TileType::Left, half, 64, 64, BLayout::RowMajor, DYNAMIC, DYNAMIC, SLayout::RowMajor>;
# CHECK: SLayout::RowMajor, TileConfig::fractalCSize>;
# CHECK: void square_kernel(
# A3: set_ffts_base_addr(ffts_address);
@pl.jit(auto_mutex=True)
def square(a: Halves, out: Floats):
    kind = pl.TileType(shape=[64, 64], dtype=pl.DT_FP16, target_memory=Space.Mat)
    stages = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[5])
    left = tile(Space.Left, 0)
    right = tile(Space.Right, 0)
    acc = tile(Space.Acc, 0, pl.DT_FP32)
    # CHECK: #if defined(__DAV_CUBE__)
    with pl.section_cube():
        staged = stages.next()
        # A5: get_buf(PIPE_MTE2, 5, 0);
        # A3-NOT: get_buf
        # CHECK: TLOAD(
        # A5-NEXT: rls_buf(PIPE_MTE2, 5, 0);
        pl.load(staged, a, [0, 0])
        # CHECK: TMOV(left, staged);
        pl.move(left, staged)
        pl.move(right, staged)
        pl.system.bar_all()
        # CHECK: pipe_barrier(PIPE_ALL);
        # CHECK: TMATMUL<AccPhase::Final>(acc, left, right);
        pl.matmul(acc, left, right, phase=pl.AccPhase.Final)
        # CHECK: TSTORE<STPhase::Final, decltype(acc), decltype(out_window), AtomicType::AtomicAdd>(out_window, acc);
        pl.store(out, acc, [0, 0], phase=pl.STPhase.Final, atomic=pl.AtomicType.AtomicAdd)
        # A5: set_intra_block(PIPE_FIX, 3);
        # A5-NEXT: set_intra_block(PIPE_FIX, 19);
        # A3: ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(2, 3));
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=3)
    # CHECK: #endif
    # CHECK-NEXT: #if defined(__DAV_VEC__)
    with pl.section_vector():
        # A5: wait_intra_block(PIPE_MTE2, 3);
        # A3: wait_flag_dev(3);
        pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=3)
