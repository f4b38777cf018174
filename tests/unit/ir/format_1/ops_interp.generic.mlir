"builtin.module"() ({
  "interp.program"() <{sym_name = "copy", arg_names = ["x", "out", "rows"]}> ({
  ^bb0(%x: !tile.tensor<64x64xfp32>, %out: !tile.ptr<fp32>, %rows: index):
    "system.core"() <{core_name = "vector"}> ({
      %t = "interp.tile"(%rows) <{address = [#builtin.int<256>], valid = [unit, #builtin.int<64>], label = "t", operandSegmentSizes = array<i32: 0, 1>}> : (index) -> !tile.buf<8x64xfp32, Vec, ND>
      %base = "interp.address"(%out) : (!tile.ptr<fp32>) -> index
      %view = "interp.tensor"(%base, %rows) <{address = [unit], shape = [unit, #builtin.int<64>], strides = [#builtin.int<128>, #builtin.int<1>], operandSegmentSizes = array<i32: 1, 1, 0>}> : (index, index) -> !tile.tensor<?x64xfp32>
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%t, %x) <{offsets = [#builtin.int<0>, #builtin.int<0>]}> : (!tile.buf<8x64xfp32, Vec, ND>, !tile.tensor<64x64xfp32>) -> ()
      }) : () -> ()
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.store"(%view, %t) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<?x64xfp32>, !tile.buf<8x64xfp32, Vec, ND>) -> ()
      }) : () -> ()
    }) : () -> ()
  }) {kind = "vector"} : () -> ()
}) : () -> ()
