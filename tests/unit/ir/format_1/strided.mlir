builtin.module {
  system.kernel @add_relu(%x: !tile.tensor<?x128xfp16>, %y: !tile.tensor<?x128xfp16>, %out: !tile.tensor<?x128xfp16>) kind = vector auto_mutex = true {
    %c48 = arith.constant 48 : index
    %0 = tile.dim %x, 0
    %xs = tile.make_group addrs = [0, 12288], mutex_ids = [[0], [1]] : !tile.group<2 of 48x128xfp16, Vec, ND>
    %ys = tile.make_group addrs = [32768, 45056], mutex_ids = [[2], [3]] : !tile.group<2 of 48x128xfp16, Vec, ND>
    %sums = tile.make_group addrs = [65536, 77824], mutex_ids = [[4], [5]] : !tile.group<2 of 48x128xfp16, Vec, ND>
    system.section vector {
      %1 = system.block_idx
      %2 = arith.muli %1, %c48 : index
      %3 = system.block_num
      %4 = arith.muli %3, %c48 : index
      system.for %row = %2 to %0 step %4 {
        %5 = arith.subi %0, %row : index
        %rows = arith.minsi %c48, %5 : index
        %a = tile.next %xs
        %b = tile.next %ys
        %total = tile.next %sums
        tile.set_validshape %a, [%rows, 128]
        tile.set_validshape %b, [%rows, 128]
        tile.set_validshape %total, [%rows, 128]
        tile.load %a, %x, [%row, 0]
        tile.load %b, %y, [%row, 0]
        tile.add %total, %a, %b
        tile.relu %total, %total
        tile.store %out, %total, [%row, 0]
      }
    }
  }
}

