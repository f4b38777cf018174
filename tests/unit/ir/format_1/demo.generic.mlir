"builtin.module"() ({
  "system.kernel"() <{sym_name = "add_relu", arg_names = ["x", "y", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x256xfp32>, %y: !tile.tensor<?x256xfp32>, %out: !tile.tensor<?x256xfp32>):
    %c32 = "arith.constant"() <{value = 32 : index}> : () -> index
    %0 = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x256xfp32>) -> index
    %a = "tile.make"() <{addr = #builtin.int<0>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
    %b = "tile.make"() <{addr = #builtin.int<32768>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
    %total = "tile.make"() <{addr = #builtin.int<65536>}> : () -> !tile.buf<32x256xfp32, Vec, ND>
    "system.section"() <{core_name = "vector"}> ({
      %1 = "system.block_idx"() : () -> index
      %2 = "arith.muli"(%1, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %3 = "system.block_num"() : () -> index
      %4 = "arith.muli"(%3, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      "system.for"(%2, %0, %4) ({
      ^bb0(%row: index):
        "tile.load"(%a, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x256xfp32, Vec, ND>, !tile.tensor<?x256xfp32>, index) -> ()
        "tile.load"(%b, %y, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x256xfp32, Vec, ND>, !tile.tensor<?x256xfp32>, index) -> ()
        "tile.add"(%total, %a, %b) : (!tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>) -> ()
        "tile.relu"(%total, %total) : (!tile.buf<32x256xfp32, Vec, ND>, !tile.buf<32x256xfp32, Vec, ND>) -> ()
        "tile.store"(%out, %total, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<?x256xfp32>, !tile.buf<32x256xfp32, Vec, ND>, index) -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
  }) {kind = "vector", sync = "complete", auto_mutex = #builtin.int<1>} : () -> ()
}) : () -> ()
