// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

system.kernel @descriptors(%x: !tile.tensor<?x64xfp32>, %p: !tile.ptr<uint8>, %n: index) {
  %t = tile.make addr = 0, size = 4096 : !tile.buf<8x64xfp32, Vec, ND>
  %left = tile.make : !tile.buf<16x32xfp16, Left, NZ, valid = [8, -1], pad = zero, compact = 1>
  %g = tile.make_group addrs = [4096, 8192], mutex_ids = [[0, 1], [2, 3]] : !tile.group<2 of 8x64xfp32, Vec, ND>
  %next = tile.next %g
  %current = tile.current %g
  %previous = tile.previous %g
  %slot = tile.slot %g, %n
  %part = tile.subview %t, [2, 0], [%n, 32]
  %copy = tile.snapshot %part
  %bytes = tile.reinterpret %t : !tile.buf<8x256xuint8, Vec, ND>
  tile.set_validshape %g, [%n, 64]
  %valid = tile.valid_dim %next, 0
  %id = tile.mutex_id %next, 1
  %rows = tile.dim %x, 0
  tile.set_stride %x, [%n, 1], of_tile = true
  %floats = tile.make_ptr %p : !tile.ptr<fp32>
  %moved = tile.addptr %floats, %n
  %absent = tile.is_null %p
  %view = tile.make_tensor %moved, [%rows, 16], stride = [32, 1] : !tile.tensor<?x16xfp32>
}

// CHECK:      system.kernel @descriptors(%x: !tile.tensor<?x64xfp32>, %p: !tile.ptr<uint8>, %n: index) {
// CHECK-NEXT:   %t = tile.make addr = 0, size = 4096 : !tile.buf<8x64xfp32, Vec, ND>
// CHECK-NEXT:   %left = tile.make : !tile.buf<16x32xfp16, Left, NZ, valid = [8, -1], pad = zero, compact = 1>
// CHECK-NEXT:   %g = tile.make_group addrs = [4096, 8192], mutex_ids = {{\[}}[0, 1], [2, 3]] : !tile.group<2 of 8x64xfp32, Vec, ND>
// CHECK-NEXT:   %next = tile.next %g
// CHECK-NEXT:   %current = tile.current %g
// CHECK-NEXT:   %previous = tile.previous %g
// CHECK-NEXT:   %slot = tile.slot %g, %n
// CHECK-NEXT:   %part = tile.subview %t, [2, 0], [%n, 32]
// CHECK-NEXT:   %copy = tile.snapshot %part
// CHECK-NEXT:   %bytes = tile.reinterpret %t : !tile.buf<8x256xuint8, Vec, ND>
// CHECK-NEXT:   tile.set_validshape %g, [%n, 64]
// CHECK-NEXT:   %valid = tile.valid_dim %next, 0
// CHECK-NEXT:   %id = tile.mutex_id %next, 1
// CHECK-NEXT:   %rows = tile.dim %x, 0
// CHECK-NEXT:   tile.set_stride %x, [%n, 1], of_tile = true
// CHECK-NEXT:   %floats = tile.make_ptr %p : !tile.ptr<fp32>
// CHECK-NEXT:   %moved = tile.addptr %floats, %n
// CHECK-NEXT:   %absent = tile.is_null %p
// CHECK-NEXT:   %view = tile.make_tensor %moved, [%rows, 16], stride = [32, 1] : !tile.tensor<?x16xfp32>
// CHECK-NEXT: }
