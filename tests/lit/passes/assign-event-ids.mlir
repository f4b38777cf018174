// RUN: pypto-opt %s -p assign-event-ids | filecheck %s
// RUN: pypto-opt %s -p 'assign-event-ids{budget=1}' 2>&1 | filecheck %s --check-prefix=ONE

// ONE: remark: 1 flag(s) found no free event id, and became bar_all

// Two events that are open together take two ids, or merge.
system.kernel @together() kind = vector {
  system.core vector {
    %a = pipe.event 0
    %b = pipe.event 1
    pipe.sync_src MTE2 -> V, %a
    pipe.sync_src MTE2 -> V, %b
    pipe.sync_dst MTE2 -> V, %a
    pipe.sync_dst MTE2 -> V, %b
  }
}

// CHECK-LABEL: @together
// CHECK:      pipe.sync_src MTE2 -> V, 0
// CHECK-NEXT: pipe.sync_src MTE2 -> V, 1
// CHECK-NEXT: pipe.sync_dst MTE2 -> V, 0
// CHECK-NEXT: pipe.sync_dst MTE2 -> V, 1

// ONE-LABEL: @together
// ONE:      pipe.sync_src MTE2 -> V, 0
// ONE-NEXT: pipe.sync_dst MTE2 -> V, 0
// ONE-NEXT: }

// The author's id 0 is free again only once MTE2 knows that V has waited for it.
system.kernel @reuse() kind = vector {
  system.core vector {
    %a = pipe.event 0
    %b = pipe.event 1
    pipe.sync_src MTE2 -> V, 0
    pipe.sync_dst MTE2 -> V, 0
    pipe.sync_src MTE2 -> V, %a
    pipe.sync_dst MTE2 -> V, %a
    pipe.sync_src V -> MTE2, 3
    pipe.sync_dst V -> MTE2, 3
    pipe.sync_src MTE2 -> V, %b
    pipe.sync_dst MTE2 -> V, %b
  }
}

// CHECK-LABEL: @reuse
// CHECK:      pipe.sync_dst MTE2 -> V, 0
// CHECK-NEXT: pipe.sync_src MTE2 -> V, 1
// CHECK:      pipe.sync_dst V -> MTE2, 3
// CHECK-NEXT: pipe.sync_src MTE2 -> V, 0

// ONE-LABEL: @reuse
// ONE:      pipe.sync_dst MTE2 -> V, 0
// ONE-NEXT: pipe.barrier ALL

// Library instructions use id 0 between V and S.
system.kernel @scalar() kind = vector {
  system.core vector {
    %a = pipe.event 0
    pipe.sync_src V -> S, %a
    pipe.sync_dst V -> S, %a
  }
}

// CHECK-LABEL: @scalar
// CHECK: pipe.sync_src V -> S, 1
