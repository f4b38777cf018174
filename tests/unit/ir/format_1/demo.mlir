builtin.module {
  system.kernel @add_relu(%x: !tile.tensor<?x256xfp32>, %y: !tile.tensor<?x256xfp32>, %out: !tile.tensor<?x256xfp32>) kind = vector sync = complete auto_mutex = true {
    %c32 = arith.constant 32 : index
    %0 = tile.dim %x, 0
    %a = tile.make addr = 0 : !tile.buf<32x256xfp32, Vec, ND>
    %b = tile.make addr = 32768 : !tile.buf<32x256xfp32, Vec, ND>
    %total = tile.make addr = 65536 : !tile.buf<32x256xfp32, Vec, ND>
    system.section vector {
      %1 = system.block_idx
      %2 = arith.muli %1, %c32 : index
      %3 = system.block_num
      %4 = arith.muli %3, %c32 : index
      system.for %row = %2 to %0 step %4 {
        tile.load %a, %x, [%row, 0]
        tile.load %b, %y, [%row, 0]
        tile.add %total, %a, %b
        tile.relu %total, %total
        tile.store %out, %total, [%row, 0]
      }
    }
  }
}

