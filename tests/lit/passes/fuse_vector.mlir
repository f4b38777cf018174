// RUN: pypto-opt %s -p fuse-vector,fuse-vector --print-debuginfo | pypto-opt | filecheck %s

// A row stays in registers across its maximum, and the intermediate tiles go.
// CHECK:      vf.func @fused.0(%x: !vf.ptr<fp32>, %y: !vf.ptr<fp32>)
// CHECK:        %[[MASK:.*]] = vf.update_mask 40
// CHECK:        system.for
// CHECK:          %[[ROW:.*]] = vf.load_align
// CHECK-NEXT:     %[[MAX:.*]] = vf.reduce_max %[[ROW]], %[[MASK]]
// CHECK-NEXT:     %[[PEAK:.*]] = vf.full %[[MAX]]
// CHECK-NEXT:     %[[POWER:.*]] = vf.exp_sub %[[ROW]], %[[PEAK]], %[[MASK]]
// CHECK:          vf.store_align %{{.*}}, %[[POWER]], preg = %[[MASK]]
// CHECK:      system.kernel @narrow{{.*}} multi_buffer = 2 fuse = false {
// CHECK-NEXT:   %x = tile.make
// CHECK-NEXT:   %y = tile.make
// CHECK-NEXT:   tile.load
// CHECK-NEXT:   vf.call @fused.0, [%x, %y], shaped = [0, 1], overwrites = [1]
// CHECK-NEXT:   tile.store
system.kernel @narrow(%data: !tile.tensor<8x40xfp32>) kind = vector multi_buffer = 2 {
  %x = tile.make : !tile.buf<8x64xfp32, Vec, ND, valid = [8, 40]>
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND, valid = [8, 40]>
  %y = tile.make : !tile.buf<8x64xfp32, Vec, ND, valid = [8, 40]>
  %peak = tile.make : !tile.buf<8x1xfp32, Vec, DN>
  tile.load %x, %data, [0, 0]
  tile.reduce_max %peak, %x, %t, 0
  tile.expand_sub %t, %x, %peak
  tile.exp %y, %t
  tile.store %data, %y, [0, 0]
}

// A long row is swept twice, and its maximum passes through UB.
// CHECK:      vf.func @fused.1
// CHECK:        vf.reduce_max
// CHECK:        dist = FIRST_ELEMENT_B32
// CHECK:        vf.mem_bar
// CHECK:        dist = BRC_B32
// CHECK:      system.kernel @wide
// CHECK:        vf.call @fused.1, [%x, %peak, %y], shaped = [0, 1, 2], overwrites = [1, 2]
system.kernel @wide(%data: !tile.tensor<8x2048xfp32>) kind = vector fuse = true {
  %x = tile.make : !tile.buf<8x2048xfp32, Vec, ND>
  %y = tile.make : !tile.buf<8x2048xfp32, Vec, ND>
  %peak = tile.make : !tile.buf<8x1xfp32, Vec, DN>
  tile.load %x, %data, [0, 0]
  tile.reduce_max %peak, %x, %y, 0
  tile.expand_sub %y, %x, %peak
  tile.store %data, %y, [0, 0]
}

// CHECK-NOT:  vf.
// CHECK:      system.kernel @sync_between
// CHECK-NOT:  vf.
system.kernel @sync_between() kind = vector fuse = true {
  %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  tile.neg %a, %a
  pipe.sync_src V -> MTE3, 0
  tile.exp %a, %a
}

system.kernel @overlapping() kind = vector fuse = true {
  %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  %b = tile.make addr = 256 : !tile.buf<8x64xfp32, Vec, ND>
  tile.neg %a, %b
  tile.exp %a, %a
}

// A register for each of these short rows would be slower than the tile ops.
system.kernel @short_rows() kind = vector fuse = true {
  %a = tile.make addr = 0 : !tile.buf<256x16xfp32, Vec, ND, valid = [256, 8]>
  tile.exp %a, %a
  tile.sqrt %a, %a
}

system.kernel @not_asked() kind = vector {
  %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  tile.neg %a, %a
  tile.exp %a, %a
}

system.kernel @declined() kind = vector multi_buffer = 2 fuse = false {
  %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  tile.neg %a, %a
  tile.exp %a, %a
}

system.kernel @older_chip() arch = "a2a3" kind = vector multi_buffer = 2 {
  %a = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  tile.neg %a, %a
  tile.exp %a, %a
}
