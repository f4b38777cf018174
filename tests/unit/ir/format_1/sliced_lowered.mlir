builtin.module {
  interp.program @sliced(%x: !tile.tensor<16x32xfp32>, %out: !tile.tensor<8x32xfp32>) kind = vector sync = complete {
    system.core vector {
      %0 = interp.address %x
      %1 = interp.tile 0, [4, 32] : !tile.buf<4x32xfp32, Vec, ND>
      %x_1 = interp.tensor %0, [16, 32], [64, 1], label = "x" : !tile.tensor<16x32xfp32>
      interp.issue MTE2 tile.load %1, %x_1, [2, 0]
      pipe.sync_src MTE2 -> MTE3, 0 automatic
      pipe.sync_dst MTE2 -> MTE3, 0 automatic
      interp.issue MTE3 tile.store %out, %1, [0, 0]
    }
  }
}

