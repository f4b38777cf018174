// RUN: pypto-opt %s -p canonicalize | filecheck %s
// RUN: xdsl-opt %s -p canonicalize | filecheck %s
// RUN: pypto-opt %s -p dce | filecheck %s --check-prefix DCE

// CHECK-LABEL: @constants
// CHECK-NEXT: %t = tile.make
// CHECK-NEXT: tile.load %t, %x, [8, 16]
// CHECK-NEXT: }
system.kernel @constants(%x: !tile.tensor<16x128xfp32>, %n: index) {
  %true = arith.constant true
  %c1 = arith.constant 1 : index
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  %row = system.lookup [0, 8], %c1
  %rows = tile.dim %x, axis = 0
  %column = system.choose %c1, [%n, %rows]
  system.scope {
    system.if %true {
      tile.load %t, %x, [%row, %column]
      system.leave
    }
    tile.load %t, %x, [0, 0]
  }
  system.for %i = %c1 to %c1 step %c1 {
    tile.load %t, %x, [%i, 0]
  }
}

// A count that only feeds itself goes, as do a value that no trip changes and cells that nothing reads.
// CHECK-LABEL: @carried
// CHECK-NOT: cell
// CHECK: system.for %i = %n to %c1 step %n {
// CHECK-NEXT: tile.load %t, %x, [%n, 0]
// CHECK-NEXT: }
system.kernel @carried(%x: !tile.tensor<16x128xfp32>, %n: index) {
  %c1 = arith.constant 1 : index
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  %cells = system.make_cells : !system.cells<1 of index>
  %a, %b = system.for %i = %n to %c1 step %n carry(%count = %c1, %same = %n) {
    %next = arith.addi %count, %c1 : index
    system.set_cell %cells, 0, %next
    tile.load %t, %x, [%same, 0]
    system.yield %next, %same
  }
}

// Only a loop that nothing jumps out of can be an scf.for.
// CHECK-LABEL: @loops
// CHECK: scf.for %i
// CHECK: system.for %j
system.kernel @loops(%x: !tile.tensor<16x128xfp32>, %n: index, %stop: i1) {
  %c1 = arith.constant 1 : index
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  system.for %i = %c1 to %n step %c1 {
    tile.load %t, %x, [%i, 0]
  }
  system.for %j = %c1 to %n step %c1 {
    system.if %stop {
      system.break
    }
    tile.load %t, %x, [%j, 0]
  }
}

// An address reserves space, and a section that never runs still makes the kernel a hybrid.
// CHECK-LABEL: @unused
// CHECK: %placed = tile.make
// CHECK-NOT: tile.make
// CHECK: system.section cube
// DCE-LABEL: @unused
// DCE: %placed = tile.make
// DCE-NOT: tile.make
system.kernel @unused() {
  %false = arith.constant false
  %placed = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  %free = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  system.if %false {
    system.section cube {
    }
  }
  system.section vector {
  }
}
