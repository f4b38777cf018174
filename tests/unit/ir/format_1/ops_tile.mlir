builtin.module {
  func.func @descriptors(%i: index, %ptr: !tile.ptr<fp32>) {
    %made = tile.make addr = 256 : !tile.buf<32x64xfp32, Vec, ND>
    %ring = tile.make_group addrs = [0, 8192], mutex_ids = [[0], [1]] : !tile.group<2 of 32x64xfp32, Vec, ND>
    %next = tile.next %ring
    %slot = tile.slot %ring, %i
    tile.set_validshape %next, [%i, 64]
    %part = tile.subview %made, [0, 8], [%i, 16]
    %view = tile.make_tensor %ptr, [%i, 64], stride = [128, 1] : !tile.tensor<?x64xfp32>
    %rows = tile.dim %view, 0
    func.return
  }
  func.func @copies(%x: !tile.tensor<?x64xfp32>, %x4: !tile.tensor<2x?x4x64xfp16>, %v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %nz: !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, %mat: !tile.buf<64x64xfp16, Mat, NZ>, %left: !tile.buf<64x64xfp16, Left, NZ>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %i: index) {
    tile.load %v, %x, [%i, 0]
    tile.load %mat, %x4, [1, %i, 3, 0], order = [3, 1], in_tiles = true
    tile.store %x, %v, [0, 0], atomic = AtomicAdd
    tile.store %x, %acc, [%i, 0], relu_pre_mode = NormalRelu, phase = Final
    tile.move %nz, %h
    tile.move %left, %mat, offset = [0, %i]
    tile.move %v, %acc, acc_to_vec_mode = DualModeSplitM
    tile.insert %mat, %nz, [%i, 0]
    func.return
  }
  func.func @vector(%v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %col: !tile.buf<32x1xfp32, Vec, DN>, %row: !tile.buf<1x64xfp32, Vec, ND, pad = zero>, %i: index, %s: f32) {
    tile.add %v, %v, %v
    tile.sub %v, %v, %s
    tile.mul %v, %v, %i
    tile.div %v, %v, %v
    tile.maximum %v, %v, %s
    tile.relu %v, %v
    tile.exp %h, %h
    tile.cast %h, %v, mode = CAST_ODD
    tile.reduce_sum %row, %v, %v, dim = 1
    tile.reduce_max %col, %v, %v, 0
    tile.expand_sub %v, %v, %col
    tile.expand_div %v, %v, %row, dim = 1
    func.return
  }
  func.func @cube(%left: !tile.buf<64x64xfp16, Left, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %bias: !tile.buf<1x64xfp32, Bias, ND>) {
    tile.matmul %acc, %left, %right, bias_tile = %bias, phase = Partial
    tile.matmul_acc %acc, %acc, %left, %right
    func.return
  }
  func.func @elements(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>, %i: index) {
    %element = tile.getval %x, %i
    tile.setval %v, 3, %element
    func.return
  }
}

