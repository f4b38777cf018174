# RUN: pypto-opt %s -p legalize-kernel,insert-cross-sync > %t.mlir
# RUN: filecheck %s < %t.mlir
# A second run finds signals, and adds none.
# RUN: pypto-opt %t.mlir -p insert-cross-sync | filecheck %s

import pypto_ir.language as pl


def kind(rows, space):
    return pl.TileType(shape=[rows, 64], dtype=pl.DT_FP32, target_memory=space)


@pl.jit(auto_sync=True)
def ring(out: pl.Tensor[[512, 64], pl.DT_FP32], n: pl.DT_INT64):
    halves = pl.make_tile_group(type=kind(32, pl.MemorySpace.Vec), addrs=0, depth=2)
    for i in pl.range(n):
        with pl.section_cube():
            acc = pl.make_tile(kind(64, pl.MemorySpace.Acc), addr=0)
            pl.move(halves.next(), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
        with pl.section_vector():
            pl.store(out, halves.next(), [i * 64 + pl.get_subblock_idx() * 32, 0])


# Both slots start free.
# CHECK:      system.section vector
# CHECK-NEXT:   pipe.set_cross_core
# CHECK-SAME:     MTE3, 0, automatic = true
# CHECK-NEXT:   pipe.set_cross_core MTE3, 0
# CHECK-NEXT: }
# CHECK-NEXT: system.for
# CHECK:        pipe.wait_cross_core FIX, 0
# CHECK-NEXT:   tile.move
# CHECK:        pipe.wait_cross_core MTE3, 1
# CHECK-NEXT:   tile.store
# CHECK:        system.section cube
# CHECK-NEXT:     pipe.set_cross_core FIX, 1
# CHECK:        system.section vector
# CHECK-NEXT:     pipe.set_cross_core MTE3, 0
# CHECK:      system.section cube
# CHECK-NEXT:   pipe.wait_cross_core FIX, 0
# CHECK-NEXT:   pipe.wait_cross_core FIX, 0
# CHECK-NOT:  pipe.
