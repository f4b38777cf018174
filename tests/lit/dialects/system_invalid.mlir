// RUN: pypto-opt %s --split-input-file --verify-diagnostics

system.kernel @k() {
  // expected-error @+1 {{system.break has nothing here to exit}}
  system.break
}

// -----

system.kernel @k() {
  system.loop {
    // expected-error @+1 {{system.leave has nothing here to exit}}
    system.leave
  }
}

// -----

system.kernel @k(%n: index) {
  %r = system.loop carry(%a = %n) {
    // expected-error @+1 {{system.continue must pass (index) to its system.loop}}
    system.continue
  }
}

// -----

system.kernel @k(%n: index) {
  // expected-error @+1 {{system.return: a kernel returns nothing}}
  system.return %n
}

// -----

system.kernel @k(%go: i1) {
  scf.if %go {
    system.scope {
      // expected-error @+1 {{system.return cannot jump out of scf.if}}
      system.return
    }
  }
}

// -----

system.kernel @k() {
  // expected-error @+1 {{expected one of cube, vector}}
  system.section scalar {
  }
}

// -----

// expected-error @+1 {{system.kernel: the cores must match the kernel's `kind`}}
system.kernel @k() kind = cube {
  system.core vector {}
}

// -----

// expected-error @+1 {{system.kernel: there is no architecture 'z80'}}
system.kernel @k() arch = "z80" {}

// -----

system.kernel @k(%n: index, %f: f32) {
  // expected-error @+1 {{system.choose: the values have different types}}
  %r = system.choose 0, values = [%n, %f]
}

// -----

system.kernel @k(%f: f32) {
  %c = system.make_cells : !system.cells<1 of index>
  // expected-error @+1 {{system.set_cell: the cells hold index, not f32}}
  system.set_cell %c, 0, %f
}
