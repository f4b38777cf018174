// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: diagnostics.mlir:5: error: arith.addi: the definition of %one does not dominate this use
system.kernel @early() {
  %two = arith.addi %one, %one : index
  %one = arith.constant 1 : index
}

// -----

// CHECK: diagnostics.mlir:13: error: %nobody is used but not defined
system.kernel @undefined() {
  %two = arith.addi %nobody, %nobody : index
}

// -----

// CHECK: diagnostics.mlir:20: error: Operation pipe.barier is not registered; did you mean pipe.barrier?
system.kernel @misspelt() {
  pipe.barier V
}

// -----

// CHECK: kernel.py:7: error: pipe.mutex_lock cannot run on ALL
system.kernel @from_python() {
  pipe.mutex_lock ALL, [0] loc("kernel.py":7:1)
}

// -----

// CHECK: system.kernel @fine() {
system.kernel @fine() {
  pipe.barrier V
}
