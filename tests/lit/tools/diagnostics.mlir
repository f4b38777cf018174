// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

system.kernel @early() {
  // expected-error @+1 {{arith.addi: the definition of %one does not dominate this use}}
  %two = arith.addi %one, %one : index
  %one = arith.constant 1 : index
}

// -----

system.kernel @undefined() {
  %two = arith.addi %nobody, %nobody : index  // expected-error {{%nobody is used but not defined}}
}

// -----

system.kernel @misspelt() {
  pipe.barier V
  // expected-error @above {{Operation pipe.barier is not registered; did you mean pipe.barrier?}}
}

// -----

system.kernel @from_python() {
  // expected-error @unknown {{pipe.mutex_lock cannot run on ALL}}
  pipe.mutex_lock ALL, [0] loc("kernel.py":7:1)
}

// -----

func.func @narrow(%x: !tile.tensor<8xint32>) {
  %v = tile.getval %x, 0
  // expected-error-re @+1 {{%v is used as i32, but tile.getval on line {{[0-9]+}} gives index; write index here, or convert it with arith.index_cast}}
  %w = arith.addi %v, %v : i32
  func.return
}

// -----

func.func @no_tile(%x: !tile.tensor<8xint32>) {
  %v = tile.getval %x, 0
  // expected-error-re @+1 {{`out` must be a tile, not index; tile.getval on line {{[0-9]+}} gives index}}
  tile.neg %v, %v
  func.return
}

// -----

func.func @no_condition(%n: index) {
  // expected-error-re @+1 {{func.func on line {{[0-9]+}} takes it as index, so convert that value}}
  system.if %n {
  }
  func.return
}

// -----

// expected-error @+1 {{a kernel has no setting `auto_sync`; did you mean `sync = "complete"`?}}
system.kernel @keyword() auto_sync = true {
}

// -----

// CHECK: system.kernel @fine() {
system.kernel @fine() {
  pipe.barrier V
}
