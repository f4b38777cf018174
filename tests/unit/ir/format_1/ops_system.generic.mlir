"builtin.module"() ({
  "system.kernel"() <{sym_name = "control", arg_names = ["n", "go"]}> ({
  ^bb0(%n: index, %go: i1):
    %block = "system.block_idx"() : () -> index
    %blocks = "system.block_num"() : () -> index
    %last = "system.for"(%block, %n, %blocks, %n) ({
    ^bb0(%i: index, %seen: index):
      "system.if"(%go) ({
        "system.continue"(%seen) : (index) -> ()
      }, {
        "system.yield"() : () -> ()
      }) : (i1) -> ()
      "system.yield"(%i) : (index) -> ()
    }) : (index, index, index, index) -> index
    %found = "system.loop"(%last) ({
    ^bb0(%at: index):
      %next = "system.if"(%go) ({
        "system.break"(%at) : (index) -> ()
      }, {
        "system.yield"(%n) : (index) -> ()
      }) : (i1) -> index
      "system.yield"(%next) : (index) -> ()
    }) : (index) -> index
    %early = "system.scope"() ({
      "system.if"(%go) ({
        "system.leave"(%found) : (index) -> ()
      }, {
        "system.yield"() : () -> ()
      }) : (i1) -> ()
      "system.yield"(%n) : (index) -> ()
    }) : () -> index
    %half = "system.section"() <{core_name = "vector"}> ({
      %sub = "system.subblock_idx"() : () -> index
      "system.yield"(%sub) : (index) -> ()
    }) : () -> index
    "system.section"() <{core_name = "cube"}> ({
      "system.return"() : () -> ()
    }) : () -> ()
  }) {sync = "complete", auto_mutex = #builtin.int<1>} : () -> ()
  "system.kernel"() <{sym_name = "scalars", arg_names = ["n_1"]}> ({
  ^bb0(%n: index):
    "system.core"() <{core_name = "vector"}> ({
      %own = "system.block"() : () -> index
      %halves = "system.subblock_num"() : () -> index
      %none = "system.undefined"() : () -> index
      %either = "system.choose"(%n, %own, %none) <{position = [unit], operandSegmentSizes = array<i32: 1, 2>}> : (index, index, index) -> index
      %entry = "system.lookup"(%either) <{table = [#builtin.int<3>, #builtin.int<5>, #builtin.int<8>], position = [unit], operandSegmentSizes = array<i32: 0, 1>}> : (index) -> index
      %cells = "system.make_cells"() : () -> !system.cells<4 of index>
      "system.set_cell"(%cells, %entry) <{position = [#builtin.int<2>]}> : (!system.cells<4 of index>, index) -> ()
      %back = "system.get_cell"(%cells, %halves) <{position = [unit]}> : (!system.cells<4 of index>, index) -> index
    }) : () -> ()
  }) {kind = "vector"} : () -> ()
}) : () -> ()
