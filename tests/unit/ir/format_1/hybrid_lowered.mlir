builtin.module {
  interp.program @square_project(%x: !tile.tensor<64x64xfp32>, %w: !tile.tensor<64x64xfp32>, %out: !tile.tensor<64x64xfp32>) kind = hybrid {
    system.core cube {
      %squares_l1 = interp.tile 0, [64, 64], label = "squares_l1" : !tile.buf<64x64xfp32, Mat, NZ>
      %product = interp.tile 0, [32, 64], label = "product" : !tile.buf<32x64xfp32, Vec, ND>
      %w_l1 = interp.tile 16384, [64, 64], label = "w_l1" : !tile.buf<64x64xfp32, Mat, NZ>
      %left = interp.tile 0, [64, 64], label = "left" : !tile.buf<64x64xfp32, Left, NZ>
      %right = interp.tile 0, [64, 64], label = "right" : !tile.buf<64x64xfp32, Right, ZN>
      %acc = interp.tile 0, [64, 64], label = "acc" : !tile.buf<64x64xfp32, Acc, NZ>
      pipe.mutex_lock MTE2, [2], automatic = true
      interp.issue MTE2 tile.load %w_l1, %w, [0, 0]
      pipe.mutex_unlock MTE2, [2], automatic = true
      pipe.mutex_lock MTE1, [4, 2], automatic = true
      interp.issue MTE1 tile.move %right, %w_l1
      pipe.mutex_unlock MTE1, [4, 2], automatic = true
      pipe.wait_cross_core MTE1, 0
      pipe.mutex_lock MTE1, [3, 0], automatic = true
      interp.issue MTE1 tile.move %left, %squares_l1
      pipe.mutex_unlock MTE1, [3, 0], automatic = true
      pipe.mutex_lock M, [5, 3, 4], automatic = true
      interp.issue M tile.matmul %acc, %left, %right
      pipe.mutex_unlock M, [5, 3, 4], automatic = true
      pipe.mutex_lock FIX, [1, 5], automatic = true
      interp.issue FIX tile.move %product, %acc, acc_to_vec_mode = DualModeSplitM
      pipe.mutex_unlock FIX, [1, 5], automatic = true
      pipe.set_cross_core FIX, 1
    }
    system.core vector {
      %squares_l1_1 = interp.tile 0, [64, 64], label = "squares_l1" : !tile.buf<64x64xfp32, Mat, NZ>
      %product_1 = interp.tile 0, [32, 64], label = "product" : !tile.buf<32x64xfp32, Vec, ND>
      %half = interp.tile 8192, [32, 64], label = "half" : !tile.buf<32x64xfp32, Vec, ND>
      %fractal = interp.tile 16384, [32, 64], label = "fractal" : !tile.buf<32x64xfp32, Vec, NZ>
      %result = interp.tile 32768, [32, 64], label = "result" : !tile.buf<32x64xfp32, Vec, ND>
      %c32 = arith.constant 32 : index
      %0 = system.subblock_idx
      %row = arith.muli %0, %c32 : index
      pipe.mutex_lock MTE2, [6], automatic = true
      interp.issue MTE2 tile.load %half, %x, [%row, 0]
      pipe.mutex_unlock MTE2, [6], automatic = true
      pipe.mutex_lock V, [6], automatic = true
      interp.issue V tile.mul %half, %half, %half
      pipe.mutex_unlock V, [6], automatic = true
      pipe.mutex_lock V, [7, 6], automatic = true
      interp.issue V tile.move %fractal, %half
      pipe.mutex_unlock V, [7, 6], automatic = true
      pipe.mutex_lock MTE3, [0, 7], automatic = true
      interp.issue MTE3 tile.insert %squares_l1_1, %fractal, [%row, 0]
      pipe.mutex_unlock MTE3, [0, 7], automatic = true
      pipe.set_cross_core MTE3, 0
      pipe.wait_cross_core V, 1
      pipe.mutex_lock V, [8], automatic = true
      interp.issue V tile.relu %result, %product_1
      pipe.mutex_unlock V, [8], automatic = true
      pipe.mutex_lock MTE3, [8], automatic = true
      interp.issue MTE3 tile.store %out, %result, [%row, 0]
      pipe.mutex_unlock MTE3, [8], automatic = true
    }
  }
}

