"builtin.module"() ({
  "system.kernel"() <{sym_name = "ranks", arg_names = ["x", "w", "s"]}> ({
  ^bb0(%x: !tile.tensor<2x64xfp32>, %w: !tile.tensor<2x64xfp32>, %s: !tile.tensor<2x2xint32>):
    %t = "tile.make"() <{addr = #builtin.int<0>}> : () -> !tile.buf<1x64xfp32, Vec, ND>
    %me = "system.rank_idx"() : () -> index
    %n = "system.rank_num"() : () -> index
    "system.notify"(%s, %me, %n) <{peer = [#builtin.int<1>], offsets = [unit, #builtin.int<0>], value = [unit], op = "Set", operandSegmentSizes = array<i32: 1, 0, 1, 1>}> : (!tile.tensor<2x2xint32>, index, index) -> ()
    "system.wait"(%s) <{offsets = [#builtin.int<0>, #builtin.int<0>], expected = [#builtin.int<2>], cmp = "Eq", operandSegmentSizes = array<i32: 1, 0, 0>}> : (!tile.tensor<2x2xint32>) -> ()
    "system.remote_load"(%t, %w, %me) <{peer = [#builtin.int<1>], offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 1>}> : (!tile.buf<1x64xfp32, Vec, ND>, !tile.tensor<2x64xfp32>, index) -> ()
    "system.remote_store"(%w, %t, %me) <{peer = [unit], offsets = [#builtin.int<0>, #builtin.int<0>], atomic = "AtomicAdd", operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<2x64xfp32>, !tile.buf<1x64xfp32, Vec, ND>, index) -> ()
    "system.put"(%w, %x, %me) <{peer = [#builtin.int<1>], dst_offsets = [unit, #builtin.int<0>], src_offsets = [#builtin.int<0>, #builtin.int<0>], shape = [#builtin.int<1>, #builtin.int<64>], operandSegmentSizes = array<i32: 1, 1, 0, 1, 0, 0>}> : (!tile.tensor<2x64xfp32>, !tile.tensor<2x64xfp32>, index) -> ()
    "system.get"(%x, %w) <{peer = [#builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>}> : (!tile.tensor<2x64xfp32>, !tile.tensor<2x64xfp32>) -> ()
    "system.rank_barrier"(%s) : (!tile.tensor<2x2xint32>) -> ()
    "system.allreduce"(%w, %s) <{op = "Max", mode = "ring"}> : (!tile.tensor<2x64xfp32>, !tile.tensor<2x2xint32>) -> ()
    "system.broadcast"(%w, %s) <{root = [#builtin.int<0>]}> : (!tile.tensor<2x64xfp32>, !tile.tensor<2x2xint32>) -> ()
    "system.allgather"(%x, %w, %s) : (!tile.tensor<2x64xfp32>, !tile.tensor<2x64xfp32>, !tile.tensor<2x2xint32>) -> ()
    "system.reduce_scatter"(%w, %s) : (!tile.tensor<2x64xfp32>, !tile.tensor<2x2xint32>) -> ()
    "system.all_to_all"(%x, %w, %s) : (!tile.tensor<2x64xfp32>, !tile.tensor<2x64xfp32>, !tile.tensor<2x2xint32>) -> ()
  }) : () -> ()
}) : () -> ()
