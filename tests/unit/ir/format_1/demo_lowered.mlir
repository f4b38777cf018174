builtin.module {
  interp.program @add_relu(%x: !tile.tensor<?x256xfp32>, %y: !tile.tensor<?x256xfp32>, %out: !tile.tensor<?x256xfp32>) kind = vector sync = complete {
    system.core vector {
      %0 = tile.dim %x, 0
      %a = interp.tile 0, [32, 256], label = "a" : !tile.buf<32x256xfp32, Vec, ND>
      %b = interp.tile 32768, [32, 256], label = "b" : !tile.buf<32x256xfp32, Vec, ND>
      %total = interp.tile 65536, [32, 256], label = "total" : !tile.buf<32x256xfp32, Vec, ND>
      %c32 = arith.constant 32 : index
      %1 = system.block
      %2 = arith.muli %1, %c32 : index
      %3 = system.block_num
      %4 = arith.muli %3, %c32 : index
      pipe.sync_src V -> MTE2, 0 automatic
      pipe.sync_src MTE3 -> V, 0 automatic
      system.for %row = %2 to %0 step %4 {
        pipe.sync_dst V -> MTE2, 0 automatic
        interp.issue MTE2 tile.load %a, %x, [%row, 0]
        interp.issue MTE2 tile.load %b, %y, [%row, 0]
        pipe.sync_src MTE2 -> V, 0 automatic
        pipe.sync_dst MTE3 -> V, 0 automatic
        pipe.sync_dst MTE2 -> V, 0 automatic
        interp.issue V tile.add %total, %a, %b
        pipe.sync_src V -> MTE2, 0 automatic
        interp.issue V tile.relu %total, %total
        pipe.sync_src V -> MTE3, 0 automatic
        pipe.sync_dst V -> MTE3, 0 automatic
        interp.issue MTE3 tile.store %out, %total, [%row, 0]
        pipe.sync_src MTE3 -> V, 0 automatic
      }
      pipe.sync_dst V -> MTE2, 0 automatic
      pipe.sync_dst MTE3 -> V, 0 automatic
    }
  }
}

