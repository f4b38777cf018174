builtin.module {
  system.kernel @ranks(%x: !tile.tensor<2x64xfp32>, %w: !tile.tensor<2x64xfp32>, %s: !tile.tensor<2x2xint32>) {
    %t = tile.make addr = 0 : !tile.buf<1x64xfp32, Vec, ND>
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
}

