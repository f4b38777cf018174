// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: !tile.tensor<?x64xfp32>, %left: !tile.buf<64x64xfp16, Left, NZ>) {
  // expected-error @+1 {{`dst_tile` is in Left; use a tile in Vec or Mat}}
  tile.load %left, %x, [0, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %h: !tile.buf<32x64xfp16, Vec, ND>) {
  // expected-error @+1 {{a copy cannot turn fp32 into fp16}}
  tile.load %h, %x, [0, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{1 offsets for a 2-D tensor}}
  tile.load %v, %x, [0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{offset -1 is negative}}
  tile.load %v, %x, [-1, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{order=[1, 1] is not two axes}}
  tile.load %v, %x, [0, 0], order = [1, 1]
  func.return
}

// -----

func.func @f(%v: !tile.buf<32x64xfp32, Vec, ND>, %fractals: !tile.tensor<64x64xfp32, NZ>) {
  // expected-error @+1 {{an NZ tensor cannot be copied to or from a tile that is ND}}
  tile.load %v, %fractals, [0, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %mat: !tile.buf<64x64xfp16, Mat, NZ>) {
  // expected-error @+1 {{`src_tile` is in Mat}}
  tile.store %x, %mat, [0, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{a store cannot transpose}}
  tile.store %x, %v, [0, 0], order = [1, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %counts: !tile.buf<64x64xint32, Acc, NZ>) {
  // expected-error @+1 {{a copy out of Acc cannot turn int32 into fp32}}
  tile.store %x, %counts, [0, 0]
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{relu_pre_mode acts on data that leaves Acc}}
  tile.store %x, %v, [0, 0], relu_pre_mode = NormalRelu
  func.return
}

// -----

func.func @f(%bytes: !tile.buf<32x64xint8, Vec, ND>, %fp8: !tile.tensor<64xfp8e5m2>) {
  // expected-error @+1 {{an atomic add has no fp8e5m2 form}}
  tile.store %fp8, %bytes, [0], atomic = AtomicAdd
  func.return
}

// -----

func.func @f(%h: !tile.buf<32x64xfp16, Vec, ND>, %mat: !tile.buf<64x64xfp16, Mat, NZ>) {
  // expected-error @+1 {{no data path leads from Mat to Vec; fill Vec from Vec or Acc}}
  tile.move %h, %mat
  func.return
}

// -----

func.func @f(%h: !tile.buf<32x64xfp16, Vec, ND>, %left: !tile.buf<64x64xfp16, Left, NZ>) {
  // expected-error @+1 {{no data path leads from Vec to Left; fill Left from Mat}}
  tile.move %left, %h
  func.return
}

// -----

func.func @f(%mat: !tile.buf<64x64xfp16, Mat, NZ>, %left: !tile.buf<64x64xfp16, Left, NZ>) {
  // expected-error @+1 {{offset 64 is outside a 64x64 tile}}
  tile.move %left, %mat, offset = [0, 64]
  func.return
}

// -----

func.func @f(%nz: !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, %mat: !tile.buf<64x64xfp16, Mat, NZ>) {
  // expected-error @+1 {{1 offsets for a tile}}
  tile.insert %mat, %nz, [0]
  func.return
}

// -----

func.func @f(%v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>) {
  // expected-error @+1 {{the dtypes differ}}
  tile.add %v, %v, %h
  func.return
}

// -----

func.func @f(%v: !tile.buf<32x64xfp32, Vec, ND>, %acc: !tile.buf<64x64xfp32, Acc, NZ>) {
  // expected-error @+1 {{`lhs` is in Acc}}
  tile.sub %v, %acc, %v
  func.return
}

// -----

func.func @f(%i: index, %bytes: !tile.buf<32x64xint8, Vec, ND>) {
  // expected-error @+1 {{tile.mul has no int8 form}}
  tile.mul %bytes, %bytes, %i
  func.return
}

// -----

func.func @f(%s: f32, %brain: !tile.buf<32x64xbf16, Vec, ND>) {
  // expected-error @+1 {{tile.div has no bf16 form}}
  tile.div %brain, %brain, %s
  func.return
}

// -----

func.func @f(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{`rhs` must be a tile or a scalar}}
  tile.maximum %v, %v, %x
  func.return
}

// -----

func.func @f(%bytes: !tile.buf<32x64xint8, Vec, ND>) {
  // expected-error @+1 {{tile.relu has no int8 form}}
  tile.relu %bytes, %bytes
  func.return
}

// -----

func.func @f(%brain: !tile.buf<32x64xbf16, Vec, ND>) {
  // expected-error @+1 {{tile.exp has no bf16 form}}
  tile.exp %brain, %brain
  func.return
}

// -----

func.func @f(%v: !tile.buf<32x64xfp32, Vec, ND>, %col: !tile.buf<32x1xfp32, Vec, DN>) {
  // expected-error @+1 {{dim=2 is not a direction}}
  tile.reduce_sum %col, %v, %v, dim = 2
  func.return
}

// -----

func.func @f(%brain: !tile.buf<32x64xbf16, Vec, ND>) {
  // expected-error @+1 {{tile.reduce_max with dim=0 has no bf16 form}}
  tile.reduce_max %brain, %brain, %brain, 0
  func.return
}

// -----

func.func @f(%longs: !tile.buf<32x64xint64, Vec, ND>) {
  // expected-error @+1 {{tile.expand_sub has no int64 form}}
  tile.expand_sub %longs, %longs, %longs
  func.return
}

// -----

func.func @f(%h: !tile.buf<32x64xfp16, Vec, ND>, %col: !tile.buf<32x1xfp32, Vec, DN>) {
  // expected-error @+1 {{the dtypes differ}}
  tile.expand_div %h, %h, %col
  func.return
}

// -----

func.func @f(%mat: !tile.buf<64x64xfp16, Mat, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %acc: !tile.buf<64x64xfp32, Acc, NZ>) {
  // expected-error @+1 {{`lhs_tile` is in Mat}}
  tile.matmul %acc, %mat, %right
  func.return
}

// -----

func.func @f(%left: !tile.buf<64x64xfp16, Left, NZ>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %wide: !tile.buf<64x64xfp32, Right, ZN>) {
  // expected-error @+1 {{the dtypes differ}}
  tile.matmul %acc, %left, %wide
  func.return
}

// -----

func.func @f(%left: !tile.buf<64x64xfp16, Left, NZ>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %nz_right: !tile.buf<64x64xfp16, Right, NZ>) {
  // expected-error @+1 {{`rhs_tile` cannot have layout NZ}}
  tile.matmul %acc, %left, %nz_right
  func.return
}

// -----

func.func @f(%left: !tile.buf<64x64xfp16, Left, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %counts: !tile.buf<64x64xint32, Acc, NZ>) {
  // expected-error @+1 {{a product of fp16 cannot accumulate in int32}}
  tile.matmul %counts, %left, %right
  func.return
}

// -----

func.func @f(%left: !tile.buf<64x64xfp16, Left, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %counts: !tile.buf<64x64xint32, Acc, NZ>) {
  // expected-error @+1 {{the dtypes differ}}
  tile.matmul_acc %acc, %counts, %left, %right
  func.return
}

// -----

func.func @f(%fp8: !tile.tensor<64xfp8e5m2>) {
  // expected-error @+1 {{`container` holds fp8e5m2, which has no scalar form}}
  %element = tile.getval %fp8, 0
  func.return
}

// -----

func.func @f(%mat: !tile.buf<64x64xfp16, Mat, NZ>, %s: f32) {
  // expected-error @+1 {{`container` is in Mat}}
  tile.setval %mat, 0, %s
  func.return
}

// -----

func.func @f(%v: !tile.buf<32x64xfp32, Vec, ND>) {
  // expected-error @+1 {{valid size 33 does not fit a 32x64 tile}}
  tile.set_validshape %v, [33, 64]
  func.return
}
