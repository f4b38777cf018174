// RUN: pypto-opt %s --split-input-file --verify-diagnostics

system.kernel @k() {
  // expected-error @+1 {{expected one of S, V, M, MTE1, MTE2, MTE3, FIX, ALL}}
  pipe.sync_src MTE2 -> MTE9, 0
}

// -----

system.kernel @k(%f: f32) {
  // expected-error-re @+1 {{pipe.sync_dst: {{.*}}index}}
  pipe.sync_dst MTE2 -> V, %f
}

// -----

system.kernel @k() {
  // expected-error @+1 {{pipe.mutex_lock cannot run on ALL}}
  pipe.mutex_lock ALL, [0]
}

// -----

system.kernel @k() {
  // expected-error @+1 {{pipe.set_cross_core has no further parameter `mode`}}
  pipe.set_cross_core V, 0, mode = HARD
}

// -----

system.kernel @k() {
  // expected-error @+1 {{pipe.event: the event has no slot 2}}
  %e = pipe.event 0, slot = 2, slots = 2
}
