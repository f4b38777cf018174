// RUN: pypto-opt %s -p legalize-kernel | pypto-opt | filecheck %s

// CHECK: @vector_sections() kind = vector
system.kernel @vector_sections() {
  system.section vector {}
}

// CHECK: @both_sections() kind = hybrid
system.kernel @both_sections() {
  system.section cube {}
  system.section vector {}
}

// CHECK: @no_section() kind = hybrid
system.kernel @no_section() {
  system.printf "every core"
}

// A tile may end on the last byte, and a column vector needs no whole block for each row.
// CHECK: @vector_instructions({{.*}}) kind = vector
system.kernel @vector_instructions(%x: !tile.tensor<64x64xfp32>) {
  %last = tile.make addr = 251904 : !tile.buf<8x64xfp32, Vec, ND>
  %column = tile.make addr = 0 : !tile.buf<64x1xfp32, Vec, ND>
  tile.load %column, %x, [0, 0]
}

// CHECK: @tolerated_sync() kind = cube
system.kernel @tolerated_sync() {
  system.section cube {
    pipe.barrier MTE3
    pipe.barrier V
    pipe.sync_src FIX -> MTE3, 7
    pipe.set_cross_core FIX, 31, sync_mode = UNICAST_BLOCK
  }
}

// CHECK:      system.kernel @embedded(%n: index) kind = hybrid sync = complete {
// CHECK-NEXT:   %one = arith.constant 1 : index
// CHECK-NEXT:   %end = system.loop carry(%i = %one) {
// CHECK-NEXT:     %more = arith.cmpi slt, %i, %n : index
// CHECK-NEXT:     system.if %more {
// CHECK-NEXT:     } else {
// CHECK-NEXT:       system.break %i
// CHECK-NEXT:     }
// CHECK-NEXT:     %next = arith.addi %i, %one : index
// CHECK-NEXT:     system.yield %next
func.func @embedded(%n: index) attributes {sync = "complete"} {
  %one = arith.constant 1 : index
  %end = scf.while (%i = %one) : (index) -> index {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%j: index):
    %next = arith.addi %j, %one : index
    scf.yield %next : index
  }
  func.return
}

// CHECK-LABEL: @result_of_another_type
// CHECK-NEXT:    %[[NONE:.*]] = system.undefined : f32
// CHECK-NEXT:    %{{.*}}, %end = system.loop carry(%i = %n, %{{.*}} = %[[NONE]]) {
// CHECK:           system.break %i, %f
// CHECK:           system.yield %n, %[[NONE]]
func.func @result_of_another_type(%n: index, %f: f32, %more: i1) {
  %end = scf.while (%i = %n) : (index) -> f32 {
    scf.condition(%more) %f : f32
  } do {
  ^bb0(%g: f32):
    scf.yield %n : index
  }
  func.return
}

// An array field of tiling data arrives as cells.
// CHECK: @tiling({{.*}}) kind = hybrid
system.kernel @tiling(%sizes: !system.cells<4 of index>) {}
