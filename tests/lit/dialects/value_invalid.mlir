// RUN: pypto-opt %s --split-input-file --verify-diagnostics -p place-tiles

system.kernel @k() {
  %a = value.empty : !value.tile<16x32xfp16>
  // expected-error @+1 {{cannot be multiplied}}
  %b = value.matmul %a, %a : !value.tile<16x32xfp32>
}

// -----

system.kernel @k() {
  %a = value.empty : !value.tile<16x32xfp32>
  // expected-error @+1 {{the result must be a fp32 tile of [16, 1]}}
  %b = value.reduce "sum", %a, dim = 0 : !value.tile<1x32xfp32>
}

// -----

// expected-error @+1 {{run flatten-axes first}}
system.kernel @k() {
  %a = value.empty : !value.tile<2x16x32xfp32>
}
