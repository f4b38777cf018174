builtin.module {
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
}

