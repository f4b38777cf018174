// RUN: pypto-opt %s -p lower-mutex,lower-mutex | filecheck %s

// CHECK-LABEL: @written({{.*}}) arch = "a2a3" kind = vector sync = complete {
// CHECK-NOT:   pipe.mutex
system.kernel @written(%x: !tile.tensor<8x64xfp32>) arch = "a2a3" kind = vector {
  pipe.mutex_lock MTE2, [0]
  pipe.mutex_unlock MTE2, [0]
}

// CHECK-LABEL: @automatic({{.*}}) arch = "a2a3" kind = vector sync = complete {
system.kernel @automatic(%x: !tile.tensor<8x64xfp32>) arch = "a2a3" kind = vector auto_mutex = true {
  %ring = tile.make_group addrs = [0, 2048], mutex_ids = [[0], [1]] : !tile.group<2 of 8x64xfp32, Vec, ND>
}

// auto_mutex is on by default, so a kernel with no mutex id must keep its sync as it is written.
// CHECK-LABEL: @flags_only({{.*}}) arch = "a2a3" kind = vector auto_mutex = true {
system.kernel @flags_only(%x: !tile.tensor<8x64xfp32>) arch = "a2a3" kind = vector auto_mutex = true {
  %plain = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
}

// CHECK-LABEL: @has_mutexes({{.*}}) kind = vector {
// CHECK-NEXT:  pipe.mutex_lock MTE2, [0]
system.kernel @has_mutexes(%x: !tile.tensor<8x64xfp32>) kind = vector {
  pipe.mutex_lock MTE2, [0]
  pipe.mutex_unlock MTE2, [0]
}
