"builtin.module"() ({
  "interp.program"() <{sym_name = "add_relu", arg_names = ["x", "y", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x256xfp32>, %y: !tile.tensor<?x256xfp32>, %out: !tile.tensor<?x256xfp32>):
    "system.core"() <{core_name = "vector"}> ({
      %0 = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x256xfp32>) -> index
      %a = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<32>, #builtin.int<256>], label = "a", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
      %b = "interp.tile"() <{address = [#builtin.int<32768>], valid = [#builtin.int<32>, #builtin.int<256>], label = "b", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
      %total = "interp.tile"() <{address = [#builtin.int<65536>], valid = [#builtin.int<32>, #builtin.int<256>], label = "total", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
      %c32 = "arith.constant"() <{value = 32 : index}> : () -> index
      %1 = "system.block"() : () -> index
      %2 = "arith.muli"(%1, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %3 = "system.block_num"() : () -> index
      %4 = "arith.muli"(%3, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      "pipe.sync_src"() <{set_pipe = "V", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.sync_src"() <{set_pipe = "MTE3", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "system.for"(%2, %0, %4) ({
      ^bb0(%row: index):
        "pipe.sync_dst"() <{set_pipe = "V", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "interp.issue"() <{pipe_name = "MTE2"}> ({
          "tile.load"(%a, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x256xfp32, Vec, ND>, !tile.tensor<?x256xfp32>, index) -> ()
        }) : () -> ()
        "interp.issue"() <{pipe_name = "MTE2"}> ({
          "tile.load"(%b, %y, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x256xfp32, Vec, ND>, !tile.tensor<?x256xfp32>, index) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "MTE2", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "pipe.sync_dst"() <{set_pipe = "MTE3", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "pipe.sync_dst"() <{set_pipe = "MTE2", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "interp.issue"() <{pipe_name = "V"}> ({
          "tile.add"(%total, %a, %b) : (!tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "V", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "interp.issue"() <{pipe_name = "V"}> ({
          "tile.relu"(%total, %total) : (!tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "V", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "pipe.sync_dst"() <{set_pipe = "V", wait_pipe = "MTE3", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "interp.issue"() <{pipe_name = "MTE3"}> ({
          "tile.store"(%out, %total, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<?x256xfp32>, !tile.buf<32x256xfp32, Vec, ND>, index) -> ()
        }) : () -> ()
        "pipe.sync_src"() <{set_pipe = "MTE3", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "pipe.sync_dst"() <{set_pipe = "V", wait_pipe = "MTE2", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.sync_dst"() <{set_pipe = "MTE3", wait_pipe = "V", event_id = [#builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
    }) : () -> ()
  }) {kind = "vector", sync = "complete"} : () -> ()
}) : () -> ()
