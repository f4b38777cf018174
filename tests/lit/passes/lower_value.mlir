// RUN: pypto-opt %s -p flatten-axes | filecheck %s --check-prefix=FLAT
// RUN: pypto-opt %s -p flatten-axes,tile-matmul | filecheck %s --check-prefix=CUT
// RUN: pypto-opt %s -p flatten-axes,tile-matmul,place-tiles | filecheck %s --check-prefix=PLACE
// RUN: pypto-opt %s -p flatten-axes,tile-matmul,place-tiles,split-vector | filecheck %s --check-prefix=SPLIT
// RUN: pypto-opt %s -p flatten-axes,tile-matmul,place-tiles,split-vector,bufferize-tiles | filecheck %s --check-prefix=BUFFER
// RUN: pypto-opt %s -p lower-value,lower-value | filecheck %s --check-prefix=CORES

// FLAT-LABEL: @layers
// FLAT:       value.load %x, [0, 2, 0], row_axis = 0 : !value.tile<8x64xfp32>
// FLAT-NOT:   value.reshape
// FLAT:       value.load %x, [0, 0, 0] : !value.tile<2x64xfp32>
// FLAT-NEXT:  value.load %x, [1, 0, 0] : !value.tile<2x64xfp32>
// FLAT-NEXT:  value.empty : !value.tile<4x64xfp32>
// CORES:      @layers({{.*}}) kind = vector sync = complete
system.kernel @layers(%x: !tile.tensor<8x4x64xfp32>, %y: !tile.tensor<8x64xfp32>) {
  %head = value.load %x, [0, 2, 0] : !value.tile<8x1x64xfp32>
  %rows = value.reshape %head : !value.tile<8x64xfp32>
  value.store %rows, %y, [0, 0]
  %gaps = value.load %x, [0, 0, 0] : !value.tile<2x2x64xfp32>
  value.store %gaps, %y, [0, 0], box = [4, 64]
}

// Left holds 64 KiB, which is 128 rows of 256.
// CUT-LABEL:  @deep
// CUT:        %[[FIRST:.*]] = value.matmul %{{[^,]*}}, %{{[^,]*}} :
// CUT-NEXT:   value.slice %{{.*}}, [0, 256] : !value.tile<128x256xfp16>
// CUT-NEXT:   value.slice %{{.*}}, [256, 0] : !value.tile<256x128xfp16>
// CUT-NEXT:   value.matmul %{{.*}}, acc = %[[FIRST]] :

// PLACE-LABEL: @deep
// PLACE:       value.load %x, [0, 0] : !value.tile<128x512xfp16, Mat>
// PLACE-NEXT:  value.transpose %a : !value.tile<512x128xfp16, Mat>
// PLACE:       acc = {{.*}} : !value.tile<128x128xfp32, Acc>
// PLACE-NEXT:  value.move {{.*}} : !value.tile<128x128xfp32, Vec>

// SPLIT-LABEL: @deep
// SPLIT:       %[[CORE:.*]] = system.subblock_idx
// SPLIT:       %[[ROW:.*]] = arith.muli %[[CORE]]
// SPLIT:       value.load %{{.*}}, [0, %[[ROW]], 0] : !value.tile<64x128xfp32, Vec>
// SPLIT:       value.store %d, %y, [%{{.*}}, 0]

// BUFFER-LABEL: @deep
// BUFFER-SAME:  !tile.tensor<?x128x128xfp32>
// BUFFER:       tile.reinterpret %a : !tile.buf<512x128xfp16, Mat, ZN>
// BUFFER:       tile.matmul %[[SUM:[^,]*]],
// BUFFER:       tile.matmul_acc %[[SUM]], %[[SUM]],

// CORES:      @deep({{.*}}) kind = hybrid
// CORES:      system.section cube
// CORES:      tile.matmul_acc
// CORES:      system.section vector
// CORES-NOT:  system.if
// CORES:      tile.exp
system.kernel @deep(%x: !tile.tensor<128x512xfp16>, %y: !tile.tensor<128x128xfp32>) attributes {value.split_axis = 0} {
  %a = value.load %x, [0, 0] : !value.tile<128x512xfp16>
  %b = value.transpose %a : !value.tile<512x128xfp16>
  %c = value.matmul %a, %b : !value.tile<128x128xfp32>
  %d = value.unary "exp", %c : !value.tile<128x128xfp32>
  value.store %d, %y, [0, 0]
}

// The seed, the first product and each sum share one buffer.
// PLACE-LABEL:  @seeded
// PLACE:        value.empty : !value.tile<16x16xfp32, Acc>
// BUFFER-LABEL: @seeded
// BUFFER:       tile.make : !tile.buf<16x16xfp32, Acc
// BUFFER-NOT:   tile.make : !tile.buf<16x16xfp32, Acc
// CORES:        @seeded({{.*}}) kind = cube
system.kernel @seeded(%x: !tile.tensor<16x16xfp16>, %y: !tile.tensor<16x16xfp32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = value.load %x, [0, 0] : !value.tile<16x16xfp16>
  %seed = value.empty : !value.tile<16x16xfp32>
  %total = system.for %i = %c0 to %n step %c1 carry(%held = %seed) {
    %is_first = arith.cmpi eq, %i, %c0 : index
    %next = system.if %is_first -> (!value.tile<16x16xfp32>) {
      %product = value.matmul %a, %a : !value.tile<16x16xfp32>
      system.yield %product
    } else {
      %sum = value.matmul %a, %a, acc = %held : !value.tile<16x16xfp32>
      system.yield %sum
    }
    system.yield %next
  }
  value.store %total, %y, [0, 0]
}
