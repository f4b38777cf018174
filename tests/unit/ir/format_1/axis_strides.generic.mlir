"builtin.module"() ({
  "system.kernel"() <{sym_name = "axis_strides", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<2x8x16xfp32>, %out: !tile.tensor<8x8xfp32>):
    %c1 = "arith.constant"() <{value = 1 : index}> : () -> index
    %c2 = "arith.constant"() <{value = 2 : index}> : () -> index
    %c24 = "arith.constant"() <{value = 24 : index}> : () -> index
    %t = "tile.make"() <{addr = #builtin.int<0>}> : () -> !tile.buf<4x8xfp32, Vec, ND>
    "system.section"() <{core_name = "vector"}> ({
      "tile.set_stride"(%x) <{stride = [#builtin.int<100>, #builtin.int<8>, #builtin.int<1>]}> : (!tile.tensor<2x8x16xfp32>) -> ()
      "tile.load"(%t, %x) <{offsets = [#builtin.int<1>, #builtin.int<1>, #builtin.int<0>]}> : (!tile.buf<4x8xfp32, Vec, ND>, !tile.tensor<2x8x16xfp32>) -> ()
      "tile.store"(%out, %t) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x8xfp32>, !tile.buf<4x8xfp32, Vec, ND>) -> ()
      "system.for"(%c1, %c2, %c1) ({
      ^bb0(%i: index):
        %0 = "arith.muli"(%c24, %i) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        "tile.set_stride"(%x, %0) <{stride = [#builtin.int<64>, unit, #builtin.int<1>]}> : (!tile.tensor<2x8x16xfp32>, index) -> ()
        "tile.load"(%t, %x) <{offsets = [#builtin.int<1>, #builtin.int<1>, #builtin.int<0>]}> : (!tile.buf<4x8xfp32, Vec, ND>, !tile.tensor<2x8x16xfp32>) -> ()
        "tile.store"(%out, %t) <{offsets = [#builtin.int<4>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x8xfp32>, !tile.buf<4x8xfp32, Vec, ND>) -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
  }) {kind = "vector", sync = "complete", auto_mutex = #builtin.int<1>} : () -> ()
}) : () -> ()

