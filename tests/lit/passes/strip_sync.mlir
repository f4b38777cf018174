// RUN: pypto-opt %s -p strip-sync,strip-sync | filecheck %s

// A flag relayed the signal from V to MTE3, so the store still follows the wait.
// CHECK-LABEL: @relayed
// CHECK-SAME:  sync = complete {
// CHECK:       pipe.wait_cross_core {{.*}}pipe.precedes = [0 : i64]
// CHECK-NEXT:  tile.store {{.*}}pipe.follows = [0 : i64]
// CHECK-NEXT:  pipe.sync_all
system.kernel @relayed(%y: !tile.tensor<8x8xfp32>) kind = vector sync = replace auto_mutex = true {
  system.section vector {
    %t = tile.make addr = 0 : !tile.buf<8x8xfp32, Vec, ND>
    pipe.wait_cross_core V, 0, sync_mode = INTER_BLOCK
    pipe.sync_src V -> MTE3, 0
    pipe.sync_dst V -> MTE3, 0
    tile.store %y, %t, [0, 0]
    pipe.barrier ALL
    pipe.sync_all core_type = AIV_ONLY
  }
}
