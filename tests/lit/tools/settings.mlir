// RUN: pypto-opt - --kernel copy --sync complete -p lower-kernel --print-between-passes < %s | filecheck %s

// CHECK:     IR after legalize-kernel:
// CHECK-NOT: @other
// CHECK:     system.kernel @copy({{.*}} sync = complete
// CHECK:     IR after split-sections:
// CHECK:     system.core vector
// CHECK:     interp.program @copy
// CHECK:     interp.issue MTE2 tile.load
// CHECK:     pipe.sync_dst MTE2 -> MTE3
// CHECK:     interp.issue MTE3 tile.store

system.kernel @other() {
}

system.kernel @copy(%x: !tile.tensor<8x64xfp32>, %out: !tile.tensor<8x64xfp32>) {
  %t = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  system.section vector {
    tile.load %t, %x, [0, 0]
    tile.store %out, %t, [0, 0]
  }
}
