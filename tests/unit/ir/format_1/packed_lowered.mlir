builtin.module {
  interp.program @packed(%x: !tile.tensor<?x?xfp4e2m1>, %out: !tile.tensor<?x?xfp4e2m1>) kind = vector sync = complete {
    system.core vector {
      %0 = interp.address %x
      %1 = tile.dim %x, 0
      %2 = tile.dim %x, 1
      %3 = interp.address %out
      %4 = tile.dim %out, 0
      %5 = tile.dim %out, 1
      %t = interp.tile 0, [2, 64], label = "t" : !tile.buf<2x64xfp4e2m1, Vec, ND>
      %c2 = arith.constant 2 : index
      %6 = arith.muli %c2, %2 : index
      %7 = arith.muli %c2, %5 : index
      %x_1 = interp.tensor %0, [%1, %2], [%6, 1], label = "x" : !tile.tensor<?x?xfp4e2m1>
      interp.issue MTE2 tile.load %t, %x_1, [1, 64]
      pipe.sync_src MTE2 -> MTE3, 0 automatic
      pipe.sync_dst MTE2 -> MTE3, 0 automatic
      %out_1 = interp.tensor %3, [%4, %5], [%7, 1], label = "out" : !tile.tensor<?x?xfp4e2m1>
      interp.issue MTE3 tile.store %out_1, %t, [0, 0]
    }
  }
}

