builtin.module {
  system.kernel @sliced(%x: !tile.tensor<16x32xfp32>, %out: !tile.tensor<8x32xfp32>) kind = vector sync = complete {
    tile.set_stride %x, [64, 1]
    %0 = tile.make : !tile.buf<4x32xfp32, Vec, ND>
    tile.load %0, %x, [2, 0]
    tile.store %out, %0, [0, 0]
  }
}

