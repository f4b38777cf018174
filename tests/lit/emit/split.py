# RUN: pypto-opt %s -t pto-isa | filecheck %s

import pypto_ir.language as pl

Space, Mode = pl.MemorySpace, pl.AccToVecMode


def tile(dtype, space):
    return pl.make_tile(pl.TileType(shape=[64, 64], dtype=dtype, target_memory=space))


# A tail of rows makes Left and Acc compact.
# CHECK-DAG: Tile<TileType::Left, {{.*}}CompactMode::Normal>
# CHECK-DAG: Tile<TileType::Acc, {{.*}}CompactMode::Normal>
@pl.jit(auto_sync=True)
def split(rows: pl.DT_INT64):
    half = tile(pl.DT_FP32, Space.Vec)
    with pl.section_cube():
        left, right, acc = tile(pl.DT_FP16, Space.Left), tile(pl.DT_FP16, Space.Right), tile(pl.DT_FP32, Space.Acc)
        pl.set_validshape(left, [rows, 64])
        pl.set_validshape(acc, [rows, 33])
        pl.matmul(acc, left, right)
        # CHECK: [[EVEN:acc\w*_part\w*]](({{.*}}GetValidRow() + 1) / 2 * 2, 33);
        # CHECK: DualModeSplitM>({{.*}}, [[EVEN]]);
        pl.move(half, acc, acc_to_vec_mode=Mode.DualModeSplitM)
        # CHECK: [[WIDE:acc\w*_part\w*]]({{.*}}GetValidRow(), 64);
        # CHECK: DualModeSplitN>({{.*}}, [[WIDE]]);
        pl.move(half, acc, acc_to_vec_mode=Mode.DualModeSplitN)
    with pl.section_vector():
        pl.neg(half, half)
