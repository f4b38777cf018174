"builtin.module"() ({
  "interp.program"() <{sym_name = "packed", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x?xfp4e2m1>, %out: !tile.tensor<?x?xfp4e2m1>):
    "system.core"() <{core_name = "vector"}> ({
      %0 = "interp.address"(%x) : (!tile.tensor<?x?xfp4e2m1>) -> index
      %1 = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
      %2 = "tile.dim"(%x) <{axis = #builtin.int<1>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
      %3 = "interp.address"(%out) : (!tile.tensor<?x?xfp4e2m1>) -> index
      %4 = "tile.dim"(%out) <{axis = #builtin.int<0>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
      %5 = "tile.dim"(%out) <{axis = #builtin.int<1>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
      %t = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<2>, #builtin.int<64>], label = "t", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<2x64xfp4e2m1, Vec, ND>
      %c2 = "arith.constant"() <{value = 2 : index}> : () -> index
      %6 = "arith.muli"(%c2, %2) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %7 = "arith.muli"(%c2, %5) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %x_1 = "interp.tensor"(%0, %1, %2, %6) <{address = [unit], shape = [unit, unit], strides = [unit, #builtin.int<1>], label = "x", operandSegmentSizes = array<i32: 1, 2, 1>}> : (index, index, index, index) -> !tile.tensor<?x?xfp4e2m1>
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%t, %x_1) <{offsets = [#builtin.int<1>, #builtin.int<64>]}> : (!tile.buf<2x64xfp4e2m1, Vec, ND>, !tile.tensor<?x?xfp4e2m1>) -> ()
      }) : () -> ()
      "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.sync_dst"() <{set_pipe = "MTE2", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      %out_1 = "interp.tensor"(%3, %4, %5, %7) <{address = [unit], shape = [unit, unit], strides = [unit, #builtin.int<1>], label = "out", operandSegmentSizes = array<i32: 1, 2, 1>}> : (index, index, index, index) -> !tile.tensor<?x?xfp4e2m1>
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.store"(%out_1, %t) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<?x?xfp4e2m1>, !tile.buf<2x64xfp4e2m1, Vec, ND>) -> ()
      }) : () -> ()
    }) : () -> ()
  }) {sync = "complete", kind = "vector"} : () -> ()
}) : () -> ()

