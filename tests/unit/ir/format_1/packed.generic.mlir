"builtin.module"() ({
  "system.kernel"() <{sym_name = "packed", arg_names = ["x", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x?xfp4e2m1>, %out: !tile.tensor<?x?xfp4e2m1>):
    %c2 = "arith.constant"() <{value = 2 : index}> : () -> index
    %0 = "tile.dim"(%x) <{axis = #builtin.int<1>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
    %1 = "arith.muli"(%c2, %0) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    "tile.set_stride"(%x, %1) <{stride = [unit, #builtin.int<1>]}> : (!tile.tensor<?x?xfp4e2m1>, index) -> ()
    %2 = "tile.dim"(%out) <{axis = #builtin.int<1>}> : (!tile.tensor<?x?xfp4e2m1>) -> index
    %3 = "arith.muli"(%c2, %2) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    "tile.set_stride"(%out, %3) <{stride = [unit, #builtin.int<1>]}> : (!tile.tensor<?x?xfp4e2m1>, index) -> ()
    %t = "tile.make"() <{addr = #builtin.int<0>}> : () -> !tile.buf<2x64xfp4e2m1, Vec, ND>
    "system.section"() <{core_name = "vector"}> ({
      "tile.load"(%t, %x) <{offsets = [#builtin.int<1>, #builtin.int<64>]}> : (!tile.buf<2x64xfp4e2m1, Vec, ND>, !tile.tensor<?x?xfp4e2m1>) -> ()
      "tile.store"(%out, %t) <{offsets = [#builtin.int<0>, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.tensor<?x?xfp4e2m1>, !tile.buf<2x64xfp4e2m1, Vec, ND>) -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
  }) {kind = "vector", sync = "complete", auto_mutex = #builtin.int<1>} : () -> ()
}) : () -> ()

