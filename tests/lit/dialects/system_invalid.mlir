// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

system.kernel @k() {
  // CHECK: error: system.break has nothing here to exit
  system.break
}

// -----

system.kernel @k() {
  system.loop {
    // CHECK: error: system.leave has nothing here to exit
    system.leave
  }
}

// -----

system.kernel @k(%n: index) {
  %r = system.loop carry(%a = %n) {
    // CHECK: error: system.continue must pass (index) to its system.loop
    system.continue
  }
}

// -----

system.kernel @k(%n: index) {
  // CHECK: error: system.return: a kernel returns nothing
  system.return %n
}

// -----

system.kernel @k(%go: i1) {
  scf.if %go {
    system.scope {
      // CHECK: error: system.return cannot jump out of scf.if
      system.return
    }
  }
}

// -----

system.kernel @k() {
  // CHECK: error: expected one of cube, vector
  system.section scalar {
  }
}

// -----

// CHECK: error: system.kernel: the cores must match the kernel's `kind`
system.kernel @k() kind = cube {
  system.core vector {}
}

// -----

// CHECK: error: system.kernel: there is no architecture 'z80'
system.kernel @k() arch = "z80" {}

// -----

system.kernel @k(%n: index, %f: f32) {
  // CHECK: error: system.choose: the values have different types
  %r = system.choose 0, values = [%n, %f]
}

// -----

system.kernel @k(%f: f32) {
  %c = system.make_cells : !system.cells<1 of index>
  // CHECK: error: system.set_cell: the cells hold index, not f32
  system.set_cell %c, 0, %f
}
