builtin.module {
  interp.program @copy(%x: !tile.tensor<64x64xfp32>, %out: !tile.ptr<fp32>, %rows: index) kind = vector {
    system.core vector {
      %t = interp.tile 256, [%rows, 64], label = "t" : !tile.buf<8x64xfp32, Vec, ND>
      %base = interp.address %out
      %view = interp.tensor %base, [%rows, 64], [128, 1] : !tile.tensor<?x64xfp32>
      interp.issue MTE2 tile.load %t, %x, [0, 0]
      interp.issue MTE3 tile.store %view, %t, [0, 0]
    }
  }
}

