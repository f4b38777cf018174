"builtin.module"() ({
  "func.func"() <{sym_name = "descriptors", function_type = (index, !tile.ptr<fp32>) -> ()}> ({
  ^bb0(%i: index, %ptr: !tile.ptr<fp32>):
    %made = "tile.make"() <{addr = #builtin.int<256>}> : () -> !tile.buf<32x64xfp32, Vec, ND>
    %ring = "tile.make_group"() <{addrs = [#builtin.int<0>, #builtin.int<8192>], mutex_ids = [[#builtin.int<0>], [#builtin.int<1>]]}> : () -> !tile.group<2 of 32x64xfp32, Vec, ND>
    %next = "tile.next"(%ring) : (!tile.group<2 of 32x64xfp32, Vec, ND>) -> !tile.buf<32x64xfp32, Vec, ND>
    %slot = "tile.slot"(%ring, %i) <{position = [unit]}> : (!tile.group<2 of 32x64xfp32, Vec, ND>, index) -> !tile.buf<32x64xfp32, Vec, ND>
    "tile.set_validshape"(%next, %i) <{shape = [unit, #builtin.int<64>]}> : (!tile.buf<32x64xfp32, Vec, ND>, index) -> ()
    %part = "tile.subview"(%made, %i) <{starts = [#builtin.int<0>, #builtin.int<8>], stops = [unit, #builtin.int<16>], operandSegmentSizes = array<i32: 1, 0, 1>}> : (!tile.buf<32x64xfp32, Vec, ND>, index) -> !tile.buf<32x64xfp32, Vec, ND>
    %view = "tile.make_tensor"(%ptr, %i) <{shape = [unit, #builtin.int<64>], stride = [#builtin.int<128>, #builtin.int<1>], operandSegmentSizes = array<i32: 1, 1, 0>}> : (!tile.ptr<fp32>, index) -> !tile.tensor<?x64xfp32>
    %rows = "tile.dim"(%view) <{axis = #builtin.int<0>}> : (!tile.tensor<?x64xfp32>) -> index
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "copies", function_type = (!tile.tensor<?x64xfp32>, !tile.tensor<2x?x4x64xfp16>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp16, Vec, ND>, !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, !tile.buf<64x64xfp16, Mat, NZ>, !tile.buf<64x64xfp16, Left, NZ>, !tile.buf<64x64xfp32, Acc, NZ>, index) -> ()}> ({
  ^bb0(%x: !tile.tensor<?x64xfp32>, %x4: !tile.tensor<2x?x4x64xfp16>, %v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %nz: !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, %mat: !tile.buf<64x64xfp16, Mat, NZ>, %left: !tile.buf<64x64xfp16, Left, NZ>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %i: index):
    "tile.load"(%v, %x, %i) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.tensor<?x64xfp32>, index) -> ()
    "tile.load"(%mat, %x4, %i) <{offsets = [#builtin.int<1>, unit, #builtin.int<3>, #builtin.int<0>], order = [#builtin.int<3>, #builtin.int<1>], in_tiles = #builtin.int<1>}> : (!tile.buf<64x64xfp16, Mat, NZ>, !tile.tensor<2x?x4x64xfp16>, index) -> ()
    "tile.store"(%x, %v) <{offsets = [#builtin.int<0>, #builtin.int<0>], atomic = "AtomicAdd", operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<?x64xfp32>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.store"(%x, %acc, %i) <{offsets = [unit, #builtin.int<0>], relu_pre_mode = "NormalRelu", phase = "Final", operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<?x64xfp32>, !tile.buf<64x64xfp32, Acc, NZ>, index) -> ()
    "tile.move"(%nz, %h) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, !tile.buf<32x64xfp16, Vec, ND>) -> ()
    "tile.move"(%left, %mat, %i) <{offset = [#builtin.int<0>, unit], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.buf<64x64xfp16, Left, NZ>, !tile.buf<64x64xfp16, Mat, NZ>, index) -> ()
    "tile.move"(%v, %acc) <{acc_to_vec_mode = "DualModeSplitM", operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<64x64xfp32, Acc, NZ>) -> ()
    "tile.insert"(%mat, %nz, %i) <{offset = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.buf<64x64xfp16, Mat, NZ>, !tile.buf<33x64xfp16, Vec, NZ, valid = [32, -1], compact = 2>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "vector", function_type = (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp16, Vec, ND>, !tile.buf<32x1xfp32, Vec, DN>, !tile.buf<1x64xfp32, Vec, ND, pad = zero>, index, f32) -> ()}> ({
  ^bb0(%v: !tile.buf<32x64xfp32, Vec, ND>, %h: !tile.buf<32x64xfp16, Vec, ND>, %col: !tile.buf<32x1xfp32, Vec, DN>, %row: !tile.buf<1x64xfp32, Vec, ND, pad = zero>, %i: index, %s: f32):
    "tile.add"(%v, %v, %v) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.sub"(%v, %v, %s) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, f32) -> ()
    "tile.mul"(%v, %v, %i) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, index) -> ()
    "tile.div"(%v, %v, %v) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.maximum"(%v, %v, %s) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, f32) -> ()
    "tile.relu"(%v, %v) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.exp"(%h, %h) : (!tile.buf<32x64xfp16, Vec, ND>, !tile.buf<32x64xfp16, Vec, ND>) -> ()
    "tile.cast"(%h, %v) <{mode = "CAST_ODD"}> : (!tile.buf<32x64xfp16, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.reduce_sum"(%row, %v, %v) <{dim = #builtin.int<1>}> : (!tile.buf<1x64xfp32, Vec, ND, pad = zero>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.reduce_max"(%col, %v, %v) <{dim = #builtin.int<0>}> : (!tile.buf<32x1xfp32, Vec, DN>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
    "tile.expand_sub"(%v, %v, %col) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x1xfp32, Vec, DN>) -> ()
    "tile.expand_div"(%v, %v, %row) <{dim = #builtin.int<1>}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<1x64xfp32, Vec, ND, pad = zero>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "cube", function_type = (!tile.buf<64x64xfp16, Left, NZ>, !tile.buf<64x64xfp16, Right, ZN>, !tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<1x64xfp32, Bias, ND>) -> ()}> ({
  ^bb0(%left: !tile.buf<64x64xfp16, Left, NZ>, %right: !tile.buf<64x64xfp16, Right, ZN>, %acc: !tile.buf<64x64xfp32, Acc, NZ>, %bias: !tile.buf<1x64xfp32, Bias, ND>):
    "tile.matmul"(%acc, %left, %right, %bias) <{phase = "Partial"}> : (!tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<64x64xfp16, Left, NZ>, !tile.buf<64x64xfp16, Right, ZN>, !tile.buf<1x64xfp32, Bias, ND>) -> ()
    "tile.matmul_acc"(%acc, %acc, %left, %right) : (!tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<64x64xfp16, Left, NZ>, !tile.buf<64x64xfp16, Right, ZN>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "elements", function_type = (!tile.tensor<?x64xfp32>, !tile.buf<32x64xfp32, Vec, ND>, index) -> ()}> ({
  ^bb0(%x: !tile.tensor<?x64xfp32>, %v: !tile.buf<32x64xfp32, Vec, ND>, %i: index):
    %element = "tile.getval"(%x, %i) <{offset = [unit]}> : (!tile.tensor<?x64xfp32>, index) -> f32
    "tile.setval"(%v, %element) <{offset = [#builtin.int<3>]}> : (!tile.buf<32x64xfp32, Vec, ND>, f32) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
