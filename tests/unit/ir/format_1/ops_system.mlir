builtin.module {
  system.kernel @control(%n: index, %go: i1) sync = complete auto_mutex = true {
    %block = system.block_idx
    %blocks = system.block_num
    %last = system.for %i = %block to %n step %blocks carry(%seen = %n) {
      system.if %go {
        system.continue %seen
      }
      system.yield %i
    }
    %found = system.loop carry(%at = %last) {
      %next = system.if %go -> (index) {
        system.break %at
      } else {
        system.yield %n
      }
      system.yield %next
    }
    %early = system.scope -> (index) {
      system.if %go {
        system.leave %found
      }
      system.yield %n
    }
    %half = system.section vector -> (index) {
      %sub = system.subblock_idx
      system.yield %sub
    }
    system.section cube {
      system.return
    }
  }
  system.kernel @scalars(%n: index as "n_1") kind = vector {
    system.core vector {
      %own = system.block
      %halves = system.subblock_num
      %none = system.undefined : index
      %either = system.choose %n, values = [%own, %none]
      %entry = system.lookup [3, 5, 8], %either
      %cells = system.make_cells : !system.cells<4 of index>
      system.set_cell %cells, 2, %entry
      %back = system.get_cell %cells, %halves
    }
  }
}

