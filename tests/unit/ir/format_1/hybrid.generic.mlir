"builtin.module"() ({
  "system.kernel"() <{sym_name = "square_project", arg_names = ["x", "w", "out"]}> ({
  ^bb0(%x: !tile.tensor<64x64xfp32>, %w: !tile.tensor<64x64xfp32>, %out: !tile.tensor<64x64xfp32>):
    %c32 = "arith.constant"() <{value = 32 : index}> : () -> index
    %group = "tile.make_group"() <{addrs = [#builtin.int<0>], mutex_ids = [[#builtin.int<0>]]}> : () -> !tile.group<1 of 64x64xfp32, Mat, NZ>
    %squares_l1 = "tile.current"(%group) : (!tile.group<1 of 64x64xfp32, Mat, NZ>) -> !tile.buf<64x64xfp32, Mat, NZ>
    %group_1 = "tile.make_group"() <{addrs = [#builtin.int<0>], mutex_ids = [[#builtin.int<1>]]}> : () -> !tile.group<1 of 32x64xfp32, Vec, ND>
    %product = "tile.current"(%group_1) : (!tile.group<1 of 32x64xfp32, Vec, ND>) -> !tile.buf<32x64xfp32, Vec, ND>
    "system.section"() <{core_name = "cube"}> ({
      %group_2 = "tile.make_group"() <{addrs = [#builtin.int<16384>], mutex_ids = [[#builtin.int<2>]]}> : () -> !tile.group<1 of 64x64xfp32, Mat, NZ>
      %w_l1 = "tile.current"(%group_2) : (!tile.group<1 of 64x64xfp32, Mat, NZ>) -> !tile.buf<64x64xfp32, Mat, NZ>
      %group_3 = "tile.make_group"() <{addrs = [#builtin.int<0>], mutex_ids = [[#builtin.int<3>]]}> : () -> !tile.group<1 of 64x64xfp32, Left, NZ>
      %left = "tile.current"(%group_3) : (!tile.group<1 of 64x64xfp32, Left, NZ>) -> !tile.buf<64x64xfp32, Left, NZ>
      %group_4 = "tile.make_group"() <{addrs = [#builtin.int<0>], mutex_ids = [[#builtin.int<4>]]}> : () -> !tile.group<1 of 64x64xfp32, Right, ZN>
      %right = "tile.current"(%group_4) : (!tile.group<1 of 64x64xfp32, Right, ZN>) -> !tile.buf<64x64xfp32, Right, ZN>
      %group_5 = "tile.make_group"() <{addrs = [#builtin.int<0>], mutex_ids = [[#builtin.int<5>]]}> : () -> !tile.group<1 of 64x64xfp32, Acc, NZ>
      %acc = "tile.current"(%group_5) : (!tile.group<1 of 64x64xfp32, Acc, NZ>) -> !tile.buf<64x64xfp32, Acc, NZ>
      "tile.load"(%w_l1, %w) <{offsets = [#builtin.int<0>, #builtin.int<0>]}> : (!tile.buf<64x64xfp32, Mat, NZ>, !tile.tensor<64x64xfp32>) -> ()
      "tile.move"(%right, %w_l1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<64x64xfp32, Right, ZN>, !tile.buf<64x64xfp32, Mat, NZ>) -> ()
      "pipe.wait_cross_core"() <{pipe = "MTE1", event_id = [#builtin.int<0>]}> : () -> ()
      "tile.move"(%left, %squares_l1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<64x64xfp32, Left, NZ>, !tile.buf<64x64xfp32, Mat, NZ>) -> ()
      "tile.matmul"(%acc, %left, %right) : (!tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<64x64xfp32, Left, NZ>, !tile.buf<64x64xfp32, Right, ZN>) -> ()
      "tile.move"(%product, %acc) <{acc_to_vec_mode = "DualModeSplitM", operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<64x64xfp32, Acc, NZ>) -> ()
      "pipe.set_cross_core"() <{pipe = "FIX", event_id = [#builtin.int<1>]}> : () -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
    "system.section"() <{core_name = "vector"}> ({
      %0 = "system.subblock_idx"() : () -> index
      %row = "arith.muli"(%0, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %group_6 = "tile.make_group"() <{addrs = [#builtin.int<8192>], mutex_ids = [[#builtin.int<6>]]}> : () -> !tile.group<1 of 32x64xfp32, Vec, ND>
      %half = "tile.current"(%group_6) : (!tile.group<1 of 32x64xfp32, Vec, ND>) -> !tile.buf<32x64xfp32, Vec, ND>
      %group_7 = "tile.make_group"() <{addrs = [#builtin.int<16384>], mutex_ids = [[#builtin.int<7>]]}> : () -> !tile.group<1 of 32x64xfp32, Vec, NZ>
      %fractal = "tile.current"(%group_7) : (!tile.group<1 of 32x64xfp32, Vec, NZ>) -> !tile.buf<32x64xfp32, Vec, NZ>
      %group_8 = "tile.make_group"() <{addrs = [#builtin.int<32768>], mutex_ids = [[#builtin.int<8>]]}> : () -> !tile.group<1 of 32x64xfp32, Vec, ND>
      %result = "tile.current"(%group_8) : (!tile.group<1 of 32x64xfp32, Vec, ND>) -> !tile.buf<32x64xfp32, Vec, ND>
      "tile.load"(%half, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.tensor<64x64xfp32>, index) -> ()
      "tile.mul"(%half, %half, %half) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      "tile.move"(%fractal, %half) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<32x64xfp32, Vec, NZ>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      "tile.insert"(%squares_l1, %fractal, %row) <{offset = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.buf<64x64xfp32, Mat, NZ>, !tile.buf<32x64xfp32, Vec, NZ>, index) -> ()
      "pipe.set_cross_core"() <{pipe = "MTE3", event_id = [#builtin.int<0>]}> : () -> ()
      "pipe.wait_cross_core"() <{pipe = "V", event_id = [#builtin.int<1>]}> : () -> ()
      "tile.relu"(%result, %product) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      "tile.store"(%out, %result, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<64x64xfp32>, !tile.buf<32x64xfp32, Vec, ND>, index) -> ()
      "system.yield"() : () -> ()
    }) : () -> ()
  }) {kind = "hybrid", auto_mutex = #builtin.int<1>} : () -> ()
}) : () -> ()
