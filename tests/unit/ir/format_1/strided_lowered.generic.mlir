"builtin.module"() ({
  "interp.program"() <{sym_name = "add_relu", arg_names = ["x", "y", "out"]}> ({
  ^bb0(%x: !tile.tensor<?x128xfp16>, %y: !tile.tensor<?x128xfp16>, %out: !tile.tensor<?x128xfp16>):
    "system.core"() <{core_name = "vector"}> ({
      %0 = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x128xfp16>) -> index
      %xs.cursor = "system.make_cells"() : () -> !system.cells<2 of index>
      %1 = "arith.constant"() <{value = 1 : index}> : () -> index
      %ys.cursor = "system.make_cells"() : () -> !system.cells<2 of index>
      %sums.cursor = "system.make_cells"() : () -> !system.cells<2 of index>
      %2 = "arith.constant"() <{value = 2 : index}> : () -> index
      %c48 = "arith.constant"() <{value = 48 : index}> : () -> index
      "system.set_cell"(%xs.cursor, %1) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
      "system.set_cell"(%ys.cursor, %1) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
      "system.set_cell"(%sums.cursor, %1) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
      %3 = "system.block"() : () -> index
      %4 = "arith.muli"(%3, %c48) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %5 = "system.block_num"() : () -> index
      %6 = "arith.muli"(%5, %c48) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      "system.for"(%4, %0, %6) ({
      ^bb0(%row: index):
        %7 = "arith.subi"(%0, %row) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        %rows = "arith.minsi"(%c48, %7) : (index, index) -> index
        %8 = "system.get_cell"(%xs.cursor) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>) -> index
        %9 = "arith.addi"(%8, %1) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        %10 = "arith.remsi"(%9, %2) : (index, index) -> index
        "system.set_cell"(%xs.cursor, %10) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
        %11 = "system.lookup"(%10) <{table = [#builtin.int<0>, #builtin.int<12288>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        %12 = "system.lookup"(%10) <{table = [#builtin.int<0>, #builtin.int<1>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        %13 = "system.get_cell"(%ys.cursor) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>) -> index
        %14 = "arith.addi"(%13, %1) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        %15 = "arith.remsi"(%14, %2) : (index, index) -> index
        "system.set_cell"(%ys.cursor, %15) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
        %16 = "system.lookup"(%15) <{table = [#builtin.int<32768>, #builtin.int<45056>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        %17 = "system.lookup"(%15) <{table = [#builtin.int<2>, #builtin.int<3>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        %18 = "system.get_cell"(%sums.cursor) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>) -> index
        %19 = "arith.addi"(%18, %1) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
        %20 = "arith.remsi"(%19, %2) : (index, index) -> index
        "system.set_cell"(%sums.cursor, %20) <{position = [#builtin.int<0>]}> : (!system.cells<2 of index>, index) -> ()
        %21 = "system.lookup"(%20) <{table = [#builtin.int<65536>, #builtin.int<77824>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        %22 = "system.lookup"(%20) <{table = [#builtin.int<4>, #builtin.int<5>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
        "pipe.mutex_lock"(%12) <{pipe = "MTE2", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        %a = "interp.tile"(%11, %rows) <{address = [unit], valid = [unit, #builtin.int<128>], label = "a", operandSegmentSizes = array<i32: 1, 1>}> : (index, index) -> !tile.buf<48x128xfp16, Vec, ND>
        "interp.issue"() <{pipe_name = "MTE2"}> ({
          "tile.load"(%a, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<48x128xfp16, Vec, ND>, !tile.tensor<?x128xfp16>, index) -> ()
        }) : () -> ()
        "pipe.mutex_unlock"(%12) <{pipe = "MTE2", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "pipe.mutex_lock"(%17) <{pipe = "MTE2", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        %b = "interp.tile"(%16, %rows) <{address = [unit], valid = [unit, #builtin.int<128>], label = "b", operandSegmentSizes = array<i32: 1, 1>}> : (index, index) -> !tile.buf<48x128xfp16, Vec, ND>
        "interp.issue"() <{pipe_name = "MTE2"}> ({
          "tile.load"(%b, %y, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<48x128xfp16, Vec, ND>, !tile.tensor<?x128xfp16>, index) -> ()
        }) : () -> ()
        "pipe.mutex_unlock"(%17) <{pipe = "MTE2", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "pipe.mutex_lock"(%22, %12, %17) <{pipe = "V", mutex_ids = [unit, unit, unit], automatic = #builtin.int<1>}> : (index, index, index) -> ()
        %total = "interp.tile"(%21, %rows) <{address = [unit], valid = [unit, #builtin.int<128>], label = "total", operandSegmentSizes = array<i32: 1, 1>}> : (index, index) -> !tile.buf<48x128xfp16, Vec, ND>
        "interp.issue"() <{pipe_name = "V"}> ({
          "tile.add"(%total, %a, %b) : (!tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>) -> ()
        }) : () -> ()
        "pipe.mutex_unlock"(%22, %12, %17) <{pipe = "V", mutex_ids = [unit, unit, unit], automatic = #builtin.int<1>}> : (index, index, index) -> ()
        "pipe.mutex_lock"(%22) <{pipe = "V", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "interp.issue"() <{pipe_name = "V"}> ({
          "tile.relu"(%total, %total) : (!tile.buf<48x128xfp16, Vec, ND>, !tile.buf<48x128xfp16, Vec, ND>) -> ()
        }) : () -> ()
        "pipe.mutex_unlock"(%22) <{pipe = "V", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "pipe.mutex_lock"(%22) <{pipe = "MTE3", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "interp.issue"() <{pipe_name = "MTE3"}> ({
          "tile.store"(%out, %total, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<?x128xfp16>, !tile.buf<48x128xfp16, Vec, ND>, index) -> ()
        }) : () -> ()
        "pipe.mutex_unlock"(%22) <{pipe = "MTE3", mutex_ids = [unit], automatic = #builtin.int<1>}> : (index) -> ()
        "system.yield"() : () -> ()
      }) : (index, index, index) -> ()
    }) : () -> ()
  }) {kind = "vector"} : () -> ()
}) : () -> ()
