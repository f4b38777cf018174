// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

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

// CHECK:      system.kernel @control(%n: index, %go: i1) sync = complete auto_mutex = true {
// CHECK-NEXT:   %block = system.block_idx
// CHECK-NEXT:   %blocks = system.block_num
// CHECK-NEXT:   %last = system.for %i = %block to %n step %blocks carry(%seen = %n) {
// CHECK-NEXT:     system.if %go {
// CHECK-NEXT:       system.continue %seen
// CHECK-NEXT:     }
// CHECK-NEXT:     system.yield %i
// CHECK-NEXT:   }
// CHECK-NEXT:   %found = system.loop carry(%at = %last) {
// CHECK-NEXT:     %next = system.if %go -> (index) {
// CHECK-NEXT:       system.break %at
// CHECK-NEXT:     } else {
// CHECK-NEXT:       system.yield %n
// CHECK-NEXT:     }
// CHECK-NEXT:     system.yield %next
// CHECK-NEXT:   }
// CHECK-NEXT:   %early = system.scope -> (index) {
// CHECK-NEXT:     system.if %go {
// CHECK-NEXT:       system.leave %found
// CHECK-NEXT:     }
// CHECK-NEXT:     system.yield %n
// CHECK-NEXT:   }
// CHECK-NEXT:   %half = system.section vector -> (index) {
// CHECK-NEXT:     %sub = system.subblock_idx
// CHECK-NEXT:     system.yield %sub
// CHECK-NEXT:   }
// CHECK-NEXT:   system.section cube {
// CHECK-NEXT:     system.return
// CHECK-NEXT:   }
// CHECK-NEXT: }
// CHECK-NEXT: system.kernel @scalars(%n: index as "n_1") kind = vector {
// CHECK-NEXT:   system.core vector {
// CHECK-NEXT:     %own = system.block
// CHECK-NEXT:     %halves = system.subblock_num
// CHECK-NEXT:     %none = system.undefined : index
// CHECK-NEXT:     %either = system.choose %n, values = [%own, %none]
// CHECK-NEXT:     %entry = system.lookup [3, 5, 8], %either
// CHECK-NEXT:     %cells = system.make_cells : !system.cells<4 of index>
// CHECK-NEXT:     system.set_cell %cells, 2, %entry
// CHECK-NEXT:     %back = system.get_cell %cells, %halves
// CHECK-NEXT:   }
// CHECK-NEXT: }
