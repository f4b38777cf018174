// RUN: pypto-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @carried_by_affine
// CHECK: %next = arith.addi
// CHECK-NEXT: affine.yield{{.*}}%next
system.kernel @carried_by_affine(%x: !tile.tensor<32x64xfp32>, %first: index) {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  %last = "affine.for"(%first) <{lowerBoundMap = affine_map<() -> (0)>, upperBoundMap = affine_map<() -> (4)>, step = 1 : index, operandSegmentSizes = array<i32: 0, 0, 1>}> ({
  ^bb0(%i: index, %row: index):
    tile.load %t, %x, [%row, 0]
    %next = arith.addi %row, %i : index
    "affine.yield"(%next) : (index) -> ()
  }) : (index) -> index
}

func.func private @same(%t: !tile.buf<8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND> {
  func.return %t : !tile.buf<8x64xfp32, Vec, ND>
}

// CHECK-LABEL: @aliased_by_a_call
// CHECK: tile.set_validshape %alias
system.kernel @aliased_by_a_call(%x: !tile.tensor<32x64xfp32>) {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  %alias = func.call @same(%t) : (!tile.buf<8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND>
  tile.set_validshape %alias, [4, 64]
  tile.load %t, %x, [0, 0]
}

// An index has 64 bits, so the first constant is -1.
// CHECK-LABEL: @unsigned_spelling
// CHECK: tile.getval %x, 0
// CHECK: tile.getval %x, 10
system.kernel @unsigned_spelling(%x: !tile.tensor<32xint32>) {
  %ones = arith.constant 18446744073709551615 : index
  %largest = arith.constant 9223372036854775807 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %low = arith.minsi %ones, %c9 : index
  %high = arith.minsi %largest, %c9 : index
  %first = arith.addi %low, %c1 : index
  %second = arith.addi %high, %c1 : index
  %a = tile.getval %x, %first
  %b = tile.getval %x, %second
}
