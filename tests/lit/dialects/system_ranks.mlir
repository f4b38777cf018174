// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p verify-sync 2>&1 | filecheck %s --check-prefix VERIFY
// RUN: not pypto-opt %s -t pto-isa 2>&1 | filecheck %s --check-prefix EXPORT

// VERIFY: cannot decide: system.notify depends on what other ranks do
// EXPORT: does not cover system.rank_idx

system.kernel @ranks(%x: !tile.tensor<2x64xfp32>, %w: !tile.tensor<2x64xfp32>, %s: !tile.tensor<2x2xint32>) {
  %t = tile.make addr = 0 : !tile.buf<1x64xfp32, Vec, ND>
  // CHECK:      %me = system.rank_idx
  // CHECK-NEXT: %n = system.rank_num
  // CHECK-NEXT: system.notify %s, 1, [%me, 0], %n, op = Set
  // CHECK-NEXT: system.wait %s, [0, 0], 2, cmp = Eq
  // CHECK-NEXT: system.remote_load %t, %w, 1, [%me, 0]
  // CHECK-NEXT: system.remote_store %w, %t, %me, [0, 0], atomic = AtomicAdd
  // CHECK-NEXT: system.put %w, %x, 1, dst_offsets = [%me, 0], src_offsets = [0, 0], shape = [1, 64]
  // CHECK-NEXT: system.get %x, %w, 0
  // CHECK-NEXT: system.rank_barrier %s
  // CHECK-NEXT: system.allreduce %w, %s, op = Max, mode = ring
  // CHECK-NEXT: system.broadcast %w, %s, 0
  // CHECK-NEXT: system.allgather %x, %w, %s
  // CHECK-NEXT: system.reduce_scatter %w, %s
  // CHECK-NEXT: system.all_to_all %x, %w, %s
  %me = system.rank_idx
  %n = system.rank_num
  system.notify %s, 1, [%me, 0], %n, op = Set
  system.wait %s, [0, 0], 2, cmp = Eq
  system.remote_load %t, %w, 1, [%me, 0]
  system.remote_store %w, %t, %me, [0, 0], atomic = AtomicAdd
  system.put %w, %x, 1, dst_offsets = [%me, 0], src_offsets = [0, 0], shape = [1, 64]
  system.get %x, %w, 0
  system.rank_barrier %s
  system.allreduce %w, %s, op = Max, mode = ring
  system.broadcast %w, %s, 0
  system.allgather %x, %w, %s
  system.reduce_scatter %w, %s
  system.all_to_all %x, %w, %s
}
