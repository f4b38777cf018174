// RUN: pypto-opt %s -p convert-to-interp | filecheck %s

// A lock records its pipe as an id's holder, unless another lock takes that id before any can test it.
system.kernel @holders(%n: index, %c: i1) kind = vector {
  system.core vector {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    system.for %i = %c0 to %n step %c1 {
      pipe.mutex_lock V, [3]
      pipe.mutex_unlock V, [3]
      pipe.mutex_lock MTE3, [3]
      pipe.mutex_unlock MTE3, [3]
      pipe.mutex_lock MTE2, [3], barrier_on = 0
      pipe.mutex_unlock MTE2, [3]
      system.if %c {
        pipe.mutex_lock V, [3]
        pipe.mutex_unlock V, [3]
      } else {
      }
    }
  }
}

// CHECK:      system.for
// CHECK-NEXT:   pipe.mutex_lock V
// CHECK-NEXT:   pipe.mutex_unlock V
// CHECK-NEXT:   system.set_cell %holders, 3
// CHECK-NEXT:   pipe.mutex_lock MTE3
// CHECK:        system.get_cell %holders, 3
// CHECK:        pipe.barrier MTE2
// CHECK:        system.set_cell %holders, 3
// CHECK-NEXT:   pipe.mutex_lock MTE2
// CHECK:        system.if
// CHECK-NEXT:     system.set_cell %holders, 3
// CHECK-NEXT:     pipe.mutex_lock V
