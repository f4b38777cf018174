// RUN: pypto-opt %s --split-input-file -p insert-sync | filecheck %s
// RUN: pypto-opt %s --split-input-file -p 'insert-sync{explain=true}' 2>&1 >/dev/null | filecheck %s --check-prefix=WHY

// The A2/A3 has only flags. A wait in a loop that may not run cannot cover what follows the loop, and the back edge needs a primed flag.
system.kernel @loop(%x: !tile.tensor<64x64xfp32>, %n: index) arch = "a2a3" kind = vector sync = complete {
  system.core vector {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
    %b = tile.make addr = 2048 : !tile.buf<8x64xfp32, Vec, ND>
    tile.load %a, %x, [0, 0]
    system.for %i = %c0 to %n step %c1 {
      tile.load %b, %x, [%i, 0]
      tile.add %a, %a, %b
    }
    tile.exp %a, %a
  }
}

// CHECK-LABEL: @loop
// CHECK:      tile.load %a
// CHECK:      pipe.sync_src MTE2 -> V, [[FIRST:%\w+]] automatic
// CHECK-NEXT: pipe.sync_dst MTE2 -> V, [[FIRST]]
// CHECK:      pipe.sync_src V -> MTE2, [[FREE:%\w+]] automatic
// CHECK-NEXT: system.for
// CHECK-NEXT:   pipe.sync_dst V -> MTE2, [[FREE]]
// CHECK-NEXT:   tile.load %b
// CHECK-NEXT:   [[READY:%\w+]] = pipe.event
// CHECK-NEXT:   pipe.sync_src MTE2 -> V, [[READY]]
// CHECK-NEXT:   pipe.sync_dst MTE2 -> V, [[READY]]
// CHECK-NEXT:   tile.add
// CHECK-NEXT:   pipe.sync_src V -> MTE2, [[FREE]]
// CHECK-NEXT: }
// CHECK-NEXT: pipe.sync_dst V -> MTE2, [[FREE]]
// CHECK-NEXT: pipe.barrier V
// CHECK-NEXT: tile.exp

// WHY: remark: V -> MTE2, 1 trip ahead: write after read of UB bytes 0x800 to 0x1000
// WHY-NEXT: insert-sync.mlir:14: tile.add on V
// WHY: insert-sync.mlir:13: tile.load on MTE2

// -----

// A ring of two has two flags each way. Stores to different rows need no barrier.
system.kernel @ring(%x: !tile.tensor<64x64xfp32>, %y: !tile.tensor<64x64xfp32>, %n: index) kind = vector sync = complete {
  system.core vector {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %g = tile.make_group addrs = [0, 2048] : !tile.group<2 of 8x64xfp32, Vec, ND>
    system.for %i = %c0 to %n step %c8 {
      %t = tile.next %g
      tile.load %t, %x, [%i, 0]
      tile.store %y, %t, [%i, 0]
    }
  }
}

// CHECK-LABEL: @ring
// CHECK:     pipe.event 0, slots = 2
// CHECK:     pipe.event 0, slot = 1, slots = 2
// CHECK:     system.for
// CHECK:       pipe.sync_dst MTE3 -> MTE2
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  pipe.event 1, slot = %turn, slots = 2
// CHECK-NOT:   pipe.barrier
// CHECK:       tile.store

// WHY: remark: MTE3 -> MTE2, 2 trips ahead: write after read

// -----

// The author's flag is kept and credited, and overlapping destinations on one pipe get a barrier.
system.kernel @partly(%y: !tile.tensor<64x64xfp32>) kind = vector sync = complete {
  system.core vector {
    %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
    tile.load %a, %y, [0, 0]
    pipe.sync_src MTE2 -> MTE3, 0
    pipe.sync_dst MTE2 -> MTE3, 0
    tile.store %y, %a, [0, 0]
    tile.store %y, %a, [4, 0]
  }
}

// CHECK-LABEL: @partly
// CHECK-NOT:  automatic
// CHECK:      tile.store %y, %a, [0, 0]
// CHECK-NEXT: pipe.barrier MTE3
// CHECK-NEXT: tile.store %y, %a, [4, 0]

// WHY: remark: barrier on MTE3: write after write of `y` in GM

// -----

// On the 950, a slot that the data chooses, and that a branch may leave unread, is guarded by its own mutex.
system.kernel @chosen(%x: !tile.tensor<64x64xfp32>, %n: index, %slot: index, %c: i1) kind = vector sync = complete {
  system.core vector {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %g = tile.make_group addrs = [0, 2048] : !tile.group<2 of 8x64xfp32, Vec, ND>
    system.for %i = %c0 to %n step %c8 {
      %t = tile.slot %g, %slot
      tile.load %t, %x, [%i, 0]
      system.if %c {
        tile.exp %t, %t
      } else {
      }
    }
  }
}

// CHECK-LABEL: @chosen
// CHECK:      tile.make_group addrs = [0, 2048], lock_ids = {{\[\[}}0], [1]]
// CHECK:        [[ID:%\w+]] = tile.mutex_id %t, 0
// CHECK-NEXT:   pipe.mutex_lock MTE2, {{\[}}[[ID]]], automatic = true, barrier_on = 0
// CHECK-NEXT:   tile.load
// CHECK-NEXT:   pipe.mutex_unlock MTE2
// CHECK-NEXT:   system.if
// CHECK:          pipe.mutex_lock V
// CHECK-NEXT:     tile.exp

// WHY: remark: mutex 0: read after write of UB bytes 0x0 to 0x800
