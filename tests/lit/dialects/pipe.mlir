// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

system.kernel @sync(%id: index) {
  pipe.sync_src MTE2 -> V, 0
  pipe.sync_dst MTE2 -> V, %id
  %ring = pipe.event 3, slot = %id, slots = 2
  pipe.sync_src V -> MTE3, %ring
  pipe.barrier ALL
  pipe.mutex_lock MTE2, [1, %id]
  pipe.mutex_unlock V, [-1], automatic = true
  pipe.set_cross_core FIX, 4
  pipe.wait_cross_core V, %id, sync_mode = UNICAST_BLOCK
  pipe.sync_all core_type = AIV_ONLY, mode = SOFT, used_cores = 8
}

// CHECK:      system.kernel @sync(%id: index) {
// CHECK-NEXT:   pipe.sync_src MTE2 -> V, 0
// CHECK-NEXT:   pipe.sync_dst MTE2 -> V, %id
// CHECK-NEXT:   %ring = pipe.event 3, slot = %id, slots = 2
// CHECK-NEXT:   pipe.sync_src V -> MTE3, %ring
// CHECK-NEXT:   pipe.barrier ALL
// CHECK-NEXT:   pipe.mutex_lock MTE2, [1, %id]
// CHECK-NEXT:   pipe.mutex_unlock V, [-1], automatic = true
// CHECK-NEXT:   pipe.set_cross_core FIX, 4
// CHECK-NEXT:   pipe.wait_cross_core V, %id, sync_mode = UNICAST_BLOCK
// CHECK-NEXT:   pipe.sync_all core_type = AIV_ONLY, mode = SOFT, used_cores = 8
// CHECK-NEXT: }
