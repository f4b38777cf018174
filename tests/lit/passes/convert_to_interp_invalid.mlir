// RUN: pypto-opt %s -p convert-to-interp --split-input-file --verify-diagnostics

// expected-error @+1 {{convert-to-interp needs one body for each kind of core; run split-sections first}}
system.kernel @k() {}

// -----

// expected-error @+1 {{the kernel's auto_mutex locks are not placed yet; run insert-mutex first}}
system.kernel @k() kind = vector auto_mutex = true {
  system.core vector {}
}

// -----

system.kernel @k() kind = vector {
  system.core vector {
    // expected-error @+1 {{this tile has no address}}
    %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
    tile.exp %t, %t
  }
}

// -----

system.kernel @k() kind = vector {
  system.core vector {
    %t = system.undefined : !tile.buf<8x64xfp32, Vec, ND>
    // expected-error @+1 {{an operand of this tile.exp is not defined on the vector core}}
    tile.exp %t, %t
  }
}
