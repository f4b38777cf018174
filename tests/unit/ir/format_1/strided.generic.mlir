"builtin.module"() ({
  "system.kernel"() <{sym_name = "add_relu", arg_names = ["x", "y", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x128xfp16>, %y: !tile.tensor<?x128xfp16>, %out: !tile.tensor<?x128xfp16>):
    %c48 = "arith.constant"() <{value = 48 : index}> : () -> index
    %0 = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x128xfp16>) -> index
    %xs = "tile.make_group"() <{addrs = [#builtin.int<0>, #builtin.int<12288>], mutex_ids = [[#builtin.int<0>], [#builtin.int<1>]]}> : () -> !tile.group<2 of 48x128xfp16, Vec, ND>
    %ys = "tile.make_group"() <{addrs = [#builtin.int<32768>, #builtin.int<45056>], mutex_ids = [[#builtin.int<2>], [#builtin.int<3>]]}> : () -> !tile.group<2 of 48x128xfp16, Vec, ND>
    %sums = "tile.make_group"() <{addrs = [#builtin.int<65536>, #builtin.int<77824>], mutex_ids = [[#builtin.int<4>], [#builtin.int<5>]]}> : () -> !tile.group<2 of 48x128xfp16, Vec, ND>
    "system.section"() <{core_name = "vector"}> ({
      %1 = "system.block_idx"() : () -> index
      %2 = "arith.muli"(%1, %c48) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %3 = "system.block_num"() : () -> index
      %4 = "arith.muli"(%3, %c48) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      "system.for"(%2, %0, %4) ({
      ^bb0(%row: index):
        %5 = "arith.subi"(%0, %row) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        %rows = "arith.minsi"(%c48, %5) : (index, index) -> index
        %a = "tile.next"(%xs) : (!tile.group<2 of 48x128xfp16, Vec, ND>) -> !tile.buf<48x128xfp16, Vec, ND>
        %b = "tile.next"(%ys) : (!tile.group<2 of 48x128xfp16, Vec, ND>) -> !tile.buf<48x128xfp16, Vec, ND>
        %total = "tile.next"(%sums) : (!tile.group<2 of 48x128xfp16, Vec, ND>) -> !tile.buf<48x128xfp16, Vec, ND>
        "tile.set_validshape"(%a, %rows) <{shape = [unit, #builtin.int<128>]}> : (!tile.buf<48x128xfp16, Vec, ND>, index) -> ()
        "tile.set_validshape"(%b, %rows) <{shape = [unit, #builtin.int<128>]}> : (!tile.buf<48x128xfp16, Vec, ND>, index) -> ()
        "tile.set_validshape"(%total, %rows) <{shape = [unit, #builtin.int<128>]}> : (!tile.buf<48x128xfp16, Vec, ND>, index) -> ()
        "tile.load"(%a, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<48x128xfp16, Vec, ND>, !tile.tensor<?x128xfp16>, index) -> ()
        "tile.load"(%b, %y, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<48x128xfp16, Vec, ND>, !tile.tensor<?x128xfp16>, index) -> ()
        "tile.add"(%total, %a, %b) : (!tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>) -> ()
        "tile.relu"(%total, %total) : (!tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>) -> ()
        "tile.store"(%out, %total, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<?x128xfp16>, !tile.buf<48x128xfp16, Vec, ND>, index) -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
  }) {kind = "vector", auto_mutex = #builtin.int<1>} : () -> ()
}) : () -> ()
