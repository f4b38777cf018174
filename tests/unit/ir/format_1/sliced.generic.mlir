"builtin.module"() ({
  "system.kernel"() <{sym_name = "sliced", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<16x32xfp32>, %out: !tile.tensor<8x32xfp32>):
    "tile.set_stride"(%x) <{stride = [#builtin.int<64>, #builtin.int<1>]}> : (!tile.tensor<16x32xfp32>) -> ()
    %0 = "tile.make"() : () -> !tile.buf<4x32xfp32, Vec, ND>
    "tile.load"(%0, %x) <{offsets = [#builtin.int<2>, #builtin.int<0>]}> : (!tile.buf<4x32xfp32, Vec, ND>, !tile.tensor<16x32xfp32>) -> ()
    "tile.store"(%out, %0) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x32xfp32>, !tile.buf<4x32xfp32, Vec, ND>) -> ()
  }) {kind = "vector", sync = "complete"} : () -> ()
}) : () -> ()

