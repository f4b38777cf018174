// RUN: pypto-opt %s -p insert-dcci,insert-dcci | filecheck %s

// CHECK-LABEL: @patch
// Nothing writes `table`, and only the scalar unit touches `own`.
// CHECK:       tile.make
// CHECK-NEXT:  tile.getval %table, 0
// CHECK-NEXT:  tile.setval %own, 0
// CHECK-NEXT:  tile.setval %x, 3
// CHECK-NEXT:  system.dcci %x, [3], cache_line = SINGLE_CACHE_LINE
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  tile.store
// CHECK-NEXT:  system.dcci %y, [5], cache_line = SINGLE_CACHE_LINE
// CHECK-NEXT:  tile.getval %y, 5
// CHECK-NEXT:  }
system.kernel @patch(
  %table: !tile.tensor<8xfp32>, %own: !tile.tensor<8xfp32>, %x: !tile.tensor<8x64xfp32>, %y: !tile.tensor<8x64xfp32>
) kind = vector sync = complete {
  %t = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  %value = tile.getval %table, 0
  tile.setval %own, 0, %value
  tile.setval %x, 3, %value
  tile.load %t, %x, [0, 0]
  tile.store %y, %t, [0, 0]
  %back = tile.getval %y, 5
}
