builtin.module {
  interp.program @add_relu(%x: !tile.tensor<?x128xfp16>, %y: !tile.tensor<?x128xfp16>, %out: !tile.tensor<?x128xfp16>) kind = vector {
    system.core vector {
      %0 = tile.dim %x, 0
      %xs.cursor = system.make_cells : !system.cells<2 of index>
      %1 = arith.constant 1 : index
      %ys.cursor = system.make_cells : !system.cells<2 of index>
      %sums.cursor = system.make_cells : !system.cells<2 of index>
      %2 = arith.constant 2 : index
      %c48 = arith.constant 48 : index
      system.set_cell %xs.cursor, 0, %1
      system.set_cell %ys.cursor, 0, %1
      system.set_cell %sums.cursor, 0, %1
      %3 = system.block
      %4 = arith.muli %3, %c48 : index
      %5 = system.block_num
      %6 = arith.muli %5, %c48 : index
      system.for %row = %4 to %0 step %6 {
        %7 = arith.subi %0, %row : index
        %rows = arith.minsi %c48, %7 : index
        %8 = system.get_cell %xs.cursor, 0
        %9 = arith.addi %8, %1 : index
        %10 = arith.remsi %9, %2 : index
        system.set_cell %xs.cursor, 0, %10
        %11 = system.lookup [0, 12288], %10
        %12 = system.lookup [0, 1], %10
        %13 = system.get_cell %ys.cursor, 0
        %14 = arith.addi %13, %1 : index
        %15 = arith.remsi %14, %2 : index
        system.set_cell %ys.cursor, 0, %15
        %16 = system.lookup [32768, 45056], %15
        %17 = system.lookup [2, 3], %15
        %18 = system.get_cell %sums.cursor, 0
        %19 = arith.addi %18, %1 : index
        %20 = arith.remsi %19, %2 : index
        system.set_cell %sums.cursor, 0, %20
        %21 = system.lookup [65536, 77824], %20
        %22 = system.lookup [4, 5], %20
        pipe.mutex_lock MTE2, [%12], automatic = true
        %a = interp.tile %11, [%rows, 128], label = "a" : !tile.buf<48x128xfp16, Vec, ND>
        interp.issue MTE2 tile.load %a, %x, [%row, 0]
        pipe.mutex_unlock MTE2, [%12], automatic = true
        pipe.mutex_lock MTE2, [%17], automatic = true
        %b = interp.tile %16, [%rows, 128], label = "b" : !tile.buf<48x128xfp16, Vec, ND>
        interp.issue MTE2 tile.load %b, %y, [%row, 0]
        pipe.mutex_unlock MTE2, [%17], automatic = true
        pipe.mutex_lock V, [%22, %12, %17], automatic = true
        %total = interp.tile %21, [%rows, 128], label = "total" : !tile.buf<48x128xfp16, Vec, ND>
        interp.issue V tile.add %total, %a, %b
        pipe.mutex_unlock V, [%22, %12, %17], automatic = true
        pipe.mutex_lock V, [%22], automatic = true
        interp.issue V tile.relu %total, %total
        pipe.mutex_unlock V, [%22], automatic = true
        pipe.mutex_lock MTE3, [%22], automatic = true
        interp.issue MTE3 tile.store %out, %total, [%row, 0]
        pipe.mutex_unlock MTE3, [%22], automatic = true
      }
    }
  }
}

