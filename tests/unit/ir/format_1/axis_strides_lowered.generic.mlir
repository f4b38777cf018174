"builtin.module"() ({
  "interp.program"() <{sym_name = "axis_strides", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<2x8x16xfp32>, %out: !tile.tensor<8x8xfp32>):
    "system.core"() <{core_name = "vector"}> ({
      %0 = "interp.address"(%x) : (!tile.tensor<2x8x16xfp32>) -> index
      %t = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<4>, #builtin.int<8>], label = "t", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<4x8xfp32, Vec, ND>
      %c1 = "arith.constant"() <{value = 1 : index}> : () -> index
      %c2 = "arith.constant"() <{value = 2 : index}> : () -> index
      %c24 = "arith.constant"() <{value = 24 : index}> : () -> index
      %x_1 = "interp.tensor"(%0) <{address = [unit], shape = [#builtin.int<2>, #builtin.int<8>, #builtin.int<16>], strides = [#builtin.int<100>, #builtin.int<8>, #builtin.int<1>], label = "x", operandSegmentSizes = array<i32: 1, 0, 0>}> : (index) -> !tile.tensor<2x8x16xfp32>
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%t, %x_1) <{offsets = [#builtin.int<1>, #builtin.int<1>, #builtin.int<0>]}> : (!tile.buf<4x8xfp32, Vec, ND>, !tile.tensor<2x8x16xfp32>) -> ()
      }) : () -> ()
      "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.sync_dst"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.store"(%out, %t) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x8xfp32>, !tile.buf<4x8xfp32, Vec, ND>) -> ()
      }) : () -> ()
      "pipe.sync_src"() <{set_pipe = "MTE3", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "system.for"(%c1, %c2, %c1) ({
      ^bb0(%i: index):
        %1 = "arith.muli"(%c24, %i) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        "pipe.sync_dst"() <{set_pipe = "MTE3", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        %x_2 = "interp.tensor"(%0, %1) <{address = [unit], shape = [#builtin.int<2>, #builtin.int<8>, #builtin.int<16>], strides = [#builtin.int<64>, unit, #builtin.int<1>], label = "x", operandSegmentSizes = array<i32: 1, 0, 1>}> : (index, index) -> !tile.tensor<2x8x16xfp32>
        "interp.issue"() <{pipe_name = "MTE2"}> ({
          "tile.load"(%t, %x_2) <{offsets = [#builtin.int<1>, #builtin.int<1>, #builtin.int<0>]}> : (!tile.buf<4x8xfp32, Vec, ND>, !tile.tensor<2x8x16xfp32>) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "pipe.sync_dst"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "interp.issue"() <{pipe_name = "MTE3"}> ({
          "tile.store"(%out, %t) <{offsets = [#builtin.int<4>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<8x8xfp32>, !tile.buf<4x8xfp32, Vec, ND>) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "MTE3", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "pipe.sync_dst"() <{set_pipe = "MTE3", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
    }) : () -> ()
  }) {sync = "complete", kind = "vector"} : () -> ()
}) : () -> ()

