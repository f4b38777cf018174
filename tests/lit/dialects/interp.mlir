// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

interp.program @copy(%x: !tile.tensor<64x64xfp32>, %out: !tile.ptr<fp32>, %rows: index) kind = vector {
  system.core vector {
    %t = interp.tile 256, [%rows, 64], label = "t" : !tile.buf<8x64xfp32, Vec, ND>
    %base = interp.address %out
    %view = interp.tensor %base, [%rows, 64], [128, 1] : !tile.tensor<?x64xfp32>
    interp.issue MTE2 tile.load %t, %x, [0, 0]
    interp.issue MTE3 tile.store %view, %t, [0, 0]
  }
}

// CHECK:      interp.program @copy(%x: !tile.tensor<64x64xfp32>, %out: !tile.ptr<fp32>, %rows: index) kind = vector {
// CHECK-NEXT:   system.core vector {
// CHECK-NEXT:     %t = interp.tile 256, [%rows, 64], label = "t" : !tile.buf<8x64xfp32, Vec, ND>
// CHECK-NEXT:     %base = interp.address %out
// CHECK-NEXT:     %view = interp.tensor %base, [%rows, 64], [128, 1] : !tile.tensor<?x64xfp32>
// CHECK-NEXT:     interp.issue MTE2 tile.load %t, %x, [0, 0]
// CHECK-NEXT:     interp.issue MTE3 tile.store %view, %t, [0, 0]
// CHECK-NEXT:   }
// CHECK-NEXT: }
