// RUN: pypto-opt %s -p insert-mutex,insert-mutex --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @ring({{.*}}) kind = vector {
// CHECK:         %[[ID:.*]] = tile.mutex_id %a, 0
// CHECK-NEXT:    pipe.mutex_lock MTE2, [%[[ID]]], automatic = true
// CHECK-NEXT:    tile.load %a
// CHECK-NEXT:    pipe.mutex_unlock MTE2, [%[[ID]]], automatic = true
// Id 5 is only ever taken by V, and a plain tile has no id.
// CHECK-NEXT:    tile.exp %scratch, %plain
// CHECK-NEXT:    pipe.mutex_lock V, [1], automatic = true
// CHECK-NEXT:    tile.add %part, %second, %scratch
// CHECK-NEXT:    pipe.mutex_unlock V, [1], automatic = true
// CHECK-NEXT:    tile.store %x, %plain
// CHECK-NEXT:  }
system.kernel @ring(%x: !tile.tensor<64x64xfp32>) kind = vector auto_mutex = true {
  system.core vector {
    %ring = tile.make_group addrs = [0, 2048], mutex_ids = [[0], [1]] : !tile.group<2 of 8x64xfp32, Vec, ND>
    %own = tile.make_group addrs = [4096], mutex_ids = [[5]] : !tile.group<1 of 8x64xfp32, Vec, ND>
    %plain = tile.make addr = 8192 : !tile.buf<8x64xfp32, Vec, ND>
    %a = tile.next %ring
    %second = tile.slot %ring, 1
    %part = tile.subview %second, [0, 0], [4, 64]
    %scratch = tile.current %own
    tile.load %a, %x, [0, 0]
    tile.exp %scratch, %plain
    tile.add %part, %second, %scratch
    tile.store %x, %plain, [0, 0]
  }
}

// -----

// CHECK-LABEL: @phase
// CHECK:         %acc = tile.current
// CHECK-NEXT:    tile.store %x, %acc, [0, 0], phase = Final
// CHECK-NEXT:    pipe.mutex_lock FIX, [2, 3], automatic = true
// CHECK-NEXT:    tile.store %x, %acc, [16, 0]
system.kernel @phase(%x: !tile.tensor<64x64xfp32>) kind = cube auto_mutex = true {
  system.core cube {
    %group = tile.make_group addrs = [0], mutex_ids = [[2, 3]] : !tile.group<1 of 16x64xfp32, Acc, NZ>
    %acc = tile.current %group
    tile.store %x, %acc, [0, 0], phase = Final
    tile.store %x, %acc, [16, 0]
  }
}

// -----

// CHECK-LABEL: @switched_off
// CHECK:         %a = tile.next
// CHECK-NEXT:    tile.load
system.kernel @switched_off(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    %ring = tile.make_group addrs = [0, 2048], mutex_ids = [[0], [1]] : !tile.group<2 of 8x64xfp32, Vec, ND>
    %a = tile.next %ring
    tile.load %a, %x, [0, 0]
  }
}

// -----

// expected-error @+1 {{insert-mutex needs one body for each kind of core; run split-sections first}}
system.kernel @unsplit() auto_mutex = true {}
