// RUN: pypto-opt %s -p legalize-kernel,plan-memory,split-sections,convert-to-interp --split-input-file --verify-diagnostics

// expected-error @+1 {{the kernel's cores need signals, and have none yet; run insert-cross-sync first}}
system.kernel @hands_over(%x: !tile.tensor<16x64xfp16>) sync = complete {
  %ub = tile.make : !tile.buf<16x64xfp16, Vec, ND>
  %l1 = tile.make : !tile.buf<16x64xfp16, Mat, NZ>
  system.section vector {
    tile.store %x, %ub, [0, 0]
  }
  system.section cube {
    tile.load %l1, %x, [0, 0]
  }
}

// -----

system.kernel @only_reads(%x: !tile.tensor<16x64xfp16>) sync = complete {
  %ub = tile.make : !tile.buf<16x64xfp16, Vec, ND>
  %l1 = tile.make : !tile.buf<16x64xfp16, Mat, NZ>
  system.section vector {
    tile.load %ub, %x, [0, 0]
  }
  system.section cube {
    tile.load %l1, %x, [0, 0]
  }
}

// -----

// expected-error @+1 {{the kernel asks for automatic sync, but lacks some; run insert-sync first}}
system.kernel @one_flag_of_two(%x: !tile.tensor<8x64xfp32>, %y: !tile.tensor<8x64xfp32>) sync = complete {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  tile.load %t, %x, [0, 0]
  pipe.sync_src MTE2 -> V, 0
  pipe.sync_dst MTE2 -> V, 0
  tile.add %t, %t, %t
  tile.store %y, %t, [0, 0]
}

// -----

system.kernel @both_flags(%x: !tile.tensor<8x64xfp32>, %y: !tile.tensor<8x64xfp32>) sync = complete {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  tile.load %t, %x, [0, 0]
  pipe.sync_src MTE2 -> V, 0
  pipe.sync_dst MTE2 -> V, 0
  tile.add %t, %t, %t
  pipe.sync_src V -> MTE3, 0
  pipe.sync_dst V -> MTE3, 0
  tile.store %y, %t, [0, 0]
}
