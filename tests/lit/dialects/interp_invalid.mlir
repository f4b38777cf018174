// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{interp.program: a program needs a system.core}}
interp.program @k() kind = vector {}

// -----

interp.program @k(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    %t = interp.tile 0, [8, 64] : !tile.buf<8x64xfp32, Vec, ND>
    // expected-error @+1 {{interp.issue: tile.load runs on MTE2; issue it there}}
    interp.issue V tile.load %t, %x, [0, 0]
  }
}

// -----

interp.program @k(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    // expected-error @+1 {{system.block is not an instruction}}
    interp.issue S system.block
  }
}

// -----

interp.program @k(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    // expected-error @+1 {{interp.tile: a valid shape has two sizes}}
    %t = interp.tile 0, [8] : !tile.buf<8x64xfp32, Vec, ND>
  }
}

// -----

interp.program @k(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    // expected-error @+1 {{interp.tensor: the ranks differ}}
    %v = interp.tensor 0, [64, 64], [1] : !tile.tensor<64x64xfp32>
  }
}

// -----

interp.program @k(%x: !tile.tensor<64x64xfp32>) kind = vector {
  system.core vector {
    %v = interp.tensor 0, [64, 64], [64, 1] : !tile.tensor<64x64xfp32>
    // expected-error @+1 {{interp.address: it takes a program argument}}
    %a = interp.address %v
  }
}
