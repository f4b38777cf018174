"builtin.module"() ({
  "interp.program"() <{sym_name = "sliced", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<16x32xfp32>, %out: !tile.tensor<8x32xfp32>):
    "system.core"() <{core_name = "vector"}> ({
      %0 = "interp.address"(%x) : (!tile.tensor<16x32xfp32>) -> index
      %1 = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<4>, #builtin.int<32>], operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<4x32xfp32, Vec, ND>
      %x_1 = "interp.tensor"(%0) <{address = [unit], shape = [#builtin.int<16>, #builtin.int<32>], strides = [#builtin.int<64>, #builtin.int<1>], label = "x", operandSegmentSizes = array<i32: 1, 0, 0>}> : (index) -> !tile.tensor<16x32xfp32>
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%1, %x_1) <{offsets = [#builtin.int<2>, #builtin.int<0>]}> : (!tile.buf<4x32xfp32, Vec, ND>, !tile.tensor<16x32xfp32>) -> ()
      }) : () -> ()
      "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.sync_dst"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.store"(%out, %1) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x32xfp32>, !tile.buf<4x32xfp32, Vec, ND>) -> ()
      }) : () -> ()
    }) : () -> ()
  }) {sync = "complete", kind = "vector"} : () -> ()
}) : () -> ()

