// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: func.func @descriptors(
func.func @descriptors(%i: index, %ptr: !tile.ptr<fp32>) {
  // CHECK-NEXT: %made = tile.make addr = 256 : !tile.buf<32x64xfp32, Vec, ND>
  %made = tile.make addr = 256 : !tile.buf<32x64xfp32, Vec, ND>
  // CHECK-NEXT: %ring = tile.make_group addrs = [0, 8192], mutex_ids = [[0], [1]] : !tile.group<2 of 32x64xfp32, Vec, ND>
  %ring = tile.make_group addrs = [0, 8192], mutex_ids = [[0], [1]] : !tile.group<2 of 32x64xfp32, Vec, ND>
  // CHECK-NEXT: %next = tile.next %ring
  %next = tile.next %ring
  // CHECK-NEXT: %slot = tile.slot %ring, %i
  %slot = tile.slot %ring, %i
  // CHECK-NEXT: tile.set_validshape %next, [%i, 64]
  tile.set_validshape %next, [%i, 64]
  // CHECK-NEXT: %part = tile.subview %made, [0, 8], [%i, 16]
  %part = tile.subview %made, [0, 8], [%i, 16]
  // CHECK-NEXT: %view = tile.make_tensor %ptr, [%i, 64], stride = [128, 1] : !tile.tensor<?x64xfp32>
  %view = tile.make_tensor %ptr, [%i, 64], stride = [128, 1] : !tile.tensor<?x64xfp32>
  // CHECK-NEXT: %rows = tile.dim %view, 0
  %rows = tile.dim %view, 0
  func.return
}

// CHECK-LABEL: func.func @copies(
func.func @copies(%x: !tile.tensor<?x64xfp32>, %x4: !tile.tensor<2x?x4x64xfp16>, %v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %nz: !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, %mat: !tile.buf<64x64xfp16, Mat, NZ>, %left: !tile.buf<64x64xfp16, Left, NZ>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %i: index) {
  // CHECK-NEXT: tile.load %v, %x, [%i, 0]
  tile.load %v, %x, [%i, 0]
  // CHECK-NEXT: tile.load %mat, %x4, [1, %i, 3, 0], order = [3, 1], in_tiles = true
  tile.load %mat, %x4, [1, %i, 3, 0], order = [3, 1], in_tiles = true
  // CHECK-NEXT: tile.store %x, %v, [0, 0], atomic = AtomicAdd
  tile.store %x, %v, [0, 0], atomic = AtomicAdd
  // CHECK-NEXT: tile.store %x, %acc, [%i, 0], relu_pre_mode = NormalRelu, phase = Final
  tile.store %x, %acc, [%i, 0], relu_pre_mode = NormalRelu, phase = Final
  // CHECK-NEXT: tile.move %nz, %h
  tile.move %nz, %h
  // CHECK-NEXT: tile.move %left, %mat, offset = [0, %i]
  tile.move %left, %mat, offset = [0, %i]
  // CHECK-NEXT: tile.move %v, %acc, acc_to_vec_mode = DualModeSplitM
  tile.move %v, %acc, acc_to_vec_mode = DualModeSplitM
  // CHECK-NEXT: tile.insert %mat, %nz, [%i, 0]
  tile.insert %mat, %nz, [%i, 0]
  func.return
}

// CHECK-LABEL: func.func @vector(
func.func @vector(%v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %col: !tile.buf<32x1xfp32, Vec, DN>, %row: !tile.buf<1x64xfp32, Vec, ND, pad = zero>, %i: index, %s: f32) {
  // CHECK-NEXT: tile.add %v, %v, %v
  tile.add %v, %v, %v
  // CHECK-NEXT: tile.sub %v, %v, %s
  tile.sub %v, %v, %s
  // CHECK-NEXT: tile.mul %v, %v, %i
  tile.mul %v, %v, %i
  // CHECK-NEXT: tile.div %v, %v, %v
  tile.div %v, %v, %v
  // CHECK-NEXT: tile.maximum %v, %v, %s
  tile.maximum %v, %v, %s
  // CHECK-NEXT: tile.relu %v, %v
  tile.relu %v, %v
  // CHECK-NEXT: tile.exp %h, %h
  tile.exp %h, %h
  // CHECK-NEXT: tile.cast %h, %v, mode = CAST_ODD
  tile.cast %h, %v, mode = CAST_ODD
  // CHECK-NEXT: tile.reduce_sum %row, %v, %v, dim = 1
  tile.reduce_sum %row, %v, %v, dim = 1
  // CHECK-NEXT: tile.reduce_max %col, %v, %v, 0
  tile.reduce_max %col, %v, %v, 0
  // CHECK-NEXT: tile.expand_sub %v, %v, %col
  tile.expand_sub %v, %v, %col
  // CHECK-NEXT: tile.expand_div %v, %v, %row, dim = 1
  tile.expand_div %v, %v, %row, dim = 1
  func.return
}

// CHECK-LABEL: func.func @cube(
func.func @cube(%left: !tile.buf<64x64xfp16, Left, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %bias: !tile.buf<1x64xfp32, Bias, ND>) {
  // CHECK-NEXT: tile.matmul %acc, %left, %right, bias_tile = %bias, phase = Partial
  tile.matmul %acc, %left, %right, bias_tile = %bias, phase = Partial
  // CHECK-NEXT: tile.matmul_acc %acc, %acc, %left, %right
  tile.matmul_acc %acc, %acc, %left, %right
  func.return
}

// CHECK-LABEL: func.func @elements(
func.func @elements(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>, %i: index) {
  // CHECK-NEXT: %element = tile.getval %x, %i
  %element = tile.getval %x, %i
  // CHECK-NEXT: tile.setval %v, 3, %element
  tile.setval %v, 3, %element
  func.return
}
