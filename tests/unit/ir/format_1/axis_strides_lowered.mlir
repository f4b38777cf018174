builtin.module {
  interp.program @axis_strides(%x: !tile.tensor<2x8x16xfp32>, %out: !tile.tensor<8x8xfp32>) kind = vector sync = complete {
    system.core vector {
      %0 = interp.address %x
      %t = interp.tile 0, [4, 8], label = "t" : !tile.buf<4x8xfp32, Vec, ND>
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c24 = arith.constant 24 : index
      %x_1 = interp.tensor %0, [2, 8, 16], [100, 8, 1], label = "x" : !tile.tensor<2x8x16xfp32>
      interp.issue MTE2 tile.load %t, %x_1, [1, 1, 0]
      pipe.sync_src MTE2 -> MTE3, 0 automatic
      pipe.sync_dst MTE2 -> MTE3, 0 automatic
      interp.issue MTE3 tile.store %out, %t, [0, 0]
      pipe.sync_src MTE3 -> MTE2, 0 automatic
      system.for %i = %c1 to %c2 step %c1 {
        %1 = arith.muli %c24, %i : index
        pipe.sync_dst MTE3 -> MTE2, 0 automatic
        %x_2 = interp.tensor %0, [2, 8, 16], [64, %1, 1], label = "x" : !tile.tensor<2x8x16xfp32>
        interp.issue MTE2 tile.load %t, %x_2, [1, 1, 0]
        pipe.sync_src MTE2 -> MTE3, 0 automatic
        pipe.sync_dst MTE2 -> MTE3, 0 automatic
        interp.issue MTE3 tile.store %out, %t, [4, 0]
        pipe.sync_src MTE3 -> MTE2, 0 automatic
      }
      pipe.sync_dst MTE3 -> MTE2, 0 automatic
    }
  }
}

