// RUN: pypto-opt %s -p legalize-kernel --split-input-file --verify-diagnostics

system.kernel @k() {
  %t = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  system.section cube {
    // expected-error @+1 {{the cube core cannot run this tile.exp; put it in a vector section}}
    tile.exp %t, %t
  }
}

// -----

system.kernel @k(%x: !tile.tensor<64x64xfp32>) {
  %m = tile.make addr = 0 : !tile.buf<16x64xfp32, Mat, NZ>
  system.section vector {
    // expected-error @+1 {{the vector core cannot run this tile.load; put it in a cube section}}
    tile.load %m, %x, [0, 0]
  }
}

// -----

system.kernel @k(%x: !tile.tensor<64x64xfp32>) {
  %t = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  %m = tile.make addr = 0 : !tile.buf<16x64xfp32, Mat, NZ>
  // expected-error @+1 {{the vector core cannot run this tile.load}}
  tile.load %m, %x, [0, 0]
  tile.exp %t, %t
}

// -----

system.kernel @k() kind = vector {
  // expected-error @+1 {{a vector kernel has no cube core}}
  system.section cube {}
}

// -----

system.kernel @k() {
  // expected-error @+1 {{a fp16 tile in Right cannot be NZ; use ZN}}
  %t = tile.make addr = 0 : !tile.buf<16x16xfp16, Right, NZ>
}

// -----

system.kernel @k(%x: !tile.tensor<64x64xfp32>) {
  %t = tile.make addr = 0 : !tile.buf<8x12xfp32, Vec, ND>
  // expected-error @+1 {{a row of this ND tile has 48 bytes, no multiple of 32; declare 16 elements}}
  tile.load %t, %x, [0, 0]
}

// -----

system.kernel @k() {
  // expected-error @+1 {{the tile at 0x3d820 ends at byte 253984, but Vec (UB) holds 253952}}
  %t = tile.make addr = 251936 : !tile.buf<8x64xfp32, Vec, ND>
}

// -----

system.kernel @k() {
  // expected-error @+1 {{the tile needs 131072 bytes, but Left (L0A) holds 65536}}
  %t = tile.make : !tile.buf<256x256xfp16, Left, NZ>
}

// -----

system.kernel @k() {
  // expected-error @+1 {{address -32 is negative}}
  %t = tile.make addr = -32 : !tile.buf<8x64xfp32, Vec, ND>
}

// -----

system.kernel @k() {
  // expected-error @+1 {{address 0x220 is not aligned to the 512 bytes of Left (L0A); use 0x400}}
  %g = tile.make_group addrs = [0, 544] : !tile.group<2 of 16x16xfp16, Left, NZ>
}

// -----

system.kernel @k() {
  // expected-error @+1 {{event-id: mutex id 32 is out of range; use 0 to 31}}
  %g = tile.make_group mutex_ids = [[0], [32]] : !tile.group<2 of 8x64xfp32, Vec, ND>
}

// -----

system.kernel @k() {
  %id = arith.constant 8 : index
  system.section vector {
    // expected-error @+1 {{event-id: event id 8 is out of range; use 0 to 7}}
    pipe.sync_src MTE2 -> V, %id
  }
}

// -----

system.kernel @k() {
  system.section vector {
    // expected-error @+1 {{event-id: mutex id -1 is out of range}}
    pipe.mutex_lock V, [-1]
  }
}

// -----

system.kernel @k() {
  system.section vector {
    // expected-error @+1 {{event-id: cross-core event id 16 is out of range; use 0 to 15}}
    pipe.set_cross_core V, 16
  }
}

// -----

system.kernel @k() {
  system.section cube {
    // expected-error @+1 {{event-id: the cube core has no flag S -> M; S can signal MTE2, MTE3}}
    pipe.sync_src S -> M, 0
  }
}

// -----

system.kernel @k() {
  system.section cube {
    // expected-error @+1 {{event-id: the cube core has no flag MTE2 -> V; put it in a vector section}}
    pipe.sync_dst MTE2 -> V, 0
  }
}

// -----

system.kernel @k() {
  system.section vector {
    // expected-error @+1 {{event-id: the vector core has no flag V -> V; name two different pipes}}
    pipe.sync_src V -> V, 0
  }
}

// -----

system.kernel @k() {
  system.section vector {
    // expected-error @+1 {{the vector core has no M pipe; put this in a cube section}}
    pipe.barrier M
  }
}

// -----

func.func private @outside()
func.func @k(%x: !tile.tensor<8xfp32>) {
  // expected-error @+1 {{@outside has no body to inline}}
  func.call @outside() : () -> ()
  func.return
}

// -----

// expected-error @+1 {{a kernel returns nothing}}
func.func @k(%x: !tile.tensor<8xfp32>, %n: index) -> index {
  func.return %n : index
}

// -----

// expected-error @+1 {{a launch cannot pass `t`}}
system.kernel @k(%t: !tile.buf<8x64xfp32, Vec, ND>) {}
