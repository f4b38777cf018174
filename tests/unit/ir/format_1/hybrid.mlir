builtin.module {
  system.kernel @square_project(%x: !tile.tensor<64x64xfp32>, %w: !tile.tensor<64x64xfp32>, %out: !tile.tensor<64x64xfp32>) kind = hybrid auto_mutex = true {
    %c32 = arith.constant 32 : index
    %group = tile.make_group addrs = [0], mutex_ids = [[0]] : !tile.group<1 of 64x64xfp32, Mat, NZ>
    %squares_l1 = tile.current %group
    %group_1 = tile.make_group addrs = [0], mutex_ids = [[1]] : !tile.group<1 of 32x64xfp32, Vec, ND>
    %product = tile.current %group_1
    system.section cube {
      %group_2 = tile.make_group addrs = [16384], mutex_ids = [[2]] : !tile.group<1 of 64x64xfp32, Mat, NZ>
      %w_l1 = tile.current %group_2
      %group_3 = tile.make_group addrs = [0], mutex_ids = [[3]] : !tile.group<1 of 64x64xfp32, Left, NZ>
      %left = tile.current %group_3
      %group_4 = tile.make_group addrs = [0], mutex_ids = [[4]] : !tile.group<1 of 64x64xfp32, Right, ZN>
      %right = tile.current %group_4
      %group_5 = tile.make_group addrs = [0], mutex_ids = [[5]] : !tile.group<1 of 64x64xfp32, Acc, NZ>
      %acc = tile.current %group_5
      tile.load %w_l1, %w, [0, 0]
      tile.move %right, %w_l1
      pipe.wait_cross_core MTE1, 0
      tile.move %left, %squares_l1
      tile.matmul %acc, %left, %right
      tile.move %product, %acc, acc_to_vec_mode = DualModeSplitM
      pipe.set_cross_core FIX, 1
    }
    system.section vector {
      %0 = system.subblock_idx
      %row = arith.muli %0, %c32 : index
      %group_6 = tile.make_group addrs = [8192], mutex_ids = [[6]] : !tile.group<1 of 32x64xfp32, Vec, ND>
      %half = tile.current %group_6
      %group_7 = tile.make_group addrs = [16384], mutex_ids = [[7]] : !tile.group<1 of 32x64xfp32, Vec, NZ>
      %fractal = tile.current %group_7
      %group_8 = tile.make_group addrs = [32768], mutex_ids = [[8]] : !tile.group<1 of 32x64xfp32, Vec, ND>
      %result = tile.current %group_8
      tile.load %half, %x, [%row, 0]
      tile.mul %half, %half, %half
      tile.move %fractal, %half
      tile.insert %squares_l1, %fractal, [%row, 0]
      pipe.set_cross_core MTE3, 0
      pipe.wait_cross_core V, 1
      tile.relu %result, %product
      tile.store %out, %result, [%row, 0]
    }
  }
}

