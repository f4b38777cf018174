// RUN: pypto-opt %s -p verify-sync --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: system.kernel @proved
system.kernel @proved(%x: !tile.tensor<8x64xfp32>) kind = vector {
  system.core vector {
    %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
    tile.load %a, %x, [0, 0]
    pipe.sync_src MTE2 -> V, 0
    pipe.sync_dst MTE2 -> V, 0
    tile.exp %a, %a
  }
}

// -----

system.kernel @faulty(%x: !tile.tensor<8x64xfp32>, %c: i1) kind = vector {
  system.core vector {
    %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
    // expected-note @below {{earlier}}
    tile.load %a, %x, [0, 0]
    scf.if %c {
      pipe.sync_src MTE2 -> V, 0
      pipe.sync_dst MTE2 -> V, 0
      scf.yield
    }
    // expected-error-re @below {{race: nothing orders this V op after MTE2's write to Vec bytes 0..2048,{{.*}} when the branch at line 21 is not taken; add sync_src/sync_dst MTE2 -> V between them}}
    tile.exp %a, %a
  }
}

// -----

// CHECK-LABEL: system.kernel @undecided
// A remark does not fail the pass.
system.kernel @undecided(%id: index) kind = vector {
  system.core vector {
    // expected-remark @below {{verify-sync cannot decide: this event id is known only at run time}}
    pipe.sync_src MTE2 -> V, %id
    pipe.sync_dst MTE2 -> V, %id
  }
}
