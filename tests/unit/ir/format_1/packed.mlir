builtin.module {
  system.kernel @packed(%x: !tile.tensor<?x?xfp4e2m1>, %out: !tile.tensor<?x?xfp4e2m1>) kind = vector sync = complete auto_mutex = true {
    %c2 = arith.constant 2 : index
    %0 = tile.dim %x, 1
    %1 = arith.muli %c2, %0 : index
    tile.set_stride %x, [%1, 1]
    %2 = tile.dim %out, 1
    %3 = arith.muli %c2, %2 : index
    tile.set_stride %out, [%3, 1]
    %t = tile.make addr = 0 : !tile.buf<2x64xfp4e2m1, Vec, ND>
    system.section vector {
      tile.load %t, %x, [1, 64]
      tile.store %out, %t, [0, 0]
    }
  }
}

