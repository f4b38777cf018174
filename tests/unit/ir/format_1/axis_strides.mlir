builtin.module {
  system.kernel @axis_strides(%x: !tile.tensor<2x8x16xfp32>, %out: !tile.tensor<8x8xfp32>) kind = vector sync = complete auto_mutex = true {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c24 = arith.constant 24 : index
    %t = tile.make addr = 0 : !tile.buf<4x8xfp32, Vec, ND>
    system.section vector {
      tile.set_stride %x, [100, 8, 1]
      tile.load %t, %x, [1, 1, 0]
      tile.store %out, %t, [0, 0]
      system.for %i = %c1 to %c2 step %c1 {
        %0 = arith.muli %c24, %i : index
        tile.set_stride %x, [64, %0, 1]
        tile.load %t, %x, [1, 1, 0]
        tile.store %out, %t, [4, 0]
      }
    }
  }
}

