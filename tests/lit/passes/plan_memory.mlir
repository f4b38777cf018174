// RUN: pypto-opt %s -p plan-memory,plan-memory | filecheck %s
// RUN: pypto-opt %s -p strip-sync,plan-memory | filecheck %s

// With room to spare nothing is reused, and a fixed tile keeps what it reserves.
// CHECK-LABEL: @roomy
// CHECK:       %a = tile.make addr = 1024
// CHECK-NEXT:  %g = tile.make_group addrs = [1280, 1536]
system.kernel @roomy(%x: !tile.tensor<8x8xfp32>) kind = vector sync = replace {
  %fixed = tile.make addr = 0, size = 1024 : !tile.buf<8x8xfp32, Vec, ND>
  %a = tile.make : !tile.buf<8x8xfp32, Vec, ND>
  %g = tile.make_group : !tile.group<2 of 8x8xfp32, Vec, ND>
  pipe.wait_cross_core MTE2, 0, sync_mode = INTER_BLOCK
  tile.load %a, %x, [0, 0]
}

// Four values of 64 KiB in the UB of the A2/A3, which holds three.
// CHECK-LABEL: @chain
// CHECK:       %a = tile.make addr = 0
// CHECK-NEXT:  %b = tile.make addr = 65536
// CHECK-NEXT:  %c = tile.make addr = 131072
// CHECK-NEXT:  %d = tile.make addr = 65536
system.kernel @chain(%x: !tile.tensor<128x128xfp32>) arch = "a2a3" kind = vector sync = complete {
  %a = tile.make : !tile.buf<128x128xfp32, Vec, ND>
  %b = tile.make : !tile.buf<128x128xfp32, Vec, ND>
  %c = tile.make : !tile.buf<128x128xfp32, Vec, ND>
  %d = tile.make : !tile.buf<128x128xfp32, Vec, ND>
  tile.load %a, %x, [0, 0]
  tile.neg %b, %a
  tile.exp %c, %b
  tile.add %d, %c, %a
  tile.add %d, %d, %a
  tile.add %d, %d, %c
  tile.store %x, %d, [0, 0]
}
