"builtin.module"() ({
  "interp.program"() <{sym_name = "square_project", arg_names = ["x", "w", "out"]}> ({
  ^bb0(%x: !tile.tensor<64x64xfp32>, %w: !tile.tensor<64x64xfp32>, %out: !tile.tensor<64x64xfp32>):
    "system.core"() <{core_name = "cube"}> ({
      %squares_l1 = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<64>, #builtin.int<64>], label = "squares_l1", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Mat, NZ>
      %product = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<32>, #builtin.int<64>], label = "product", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x64xfp32, Vec, ND>
      %w_l1 = "interp.tile"() <{address = [#builtin.int<16384>], valid = [#builtin.int<64>, #builtin.int<64>], label = "w_l1", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Mat, NZ>
      %left = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<64>, #builtin.int<64>], label = "left", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Left, NZ>
      %right = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<64>, #builtin.int<64>], label = "right", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Right, ZN>
      %acc = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<64>, #builtin.int<64>], label = "acc", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Acc, NZ>
      "pipe.mutex_lock"() <{pipe = "MTE2", mutex_ids = [#builtin.int<2>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%w_l1, %w) <{offsets = [#builtin.int<0>, #builtin.int<0>]}> : (!tile.buf<64x64xfp32, Mat, NZ>, !tile.tensor<64x64xfp32>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE2", mutex_ids = [#builtin.int<2>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "MTE1", mutex_ids = [#builtin.int<4>, #builtin.int<2>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE1"}> ({
        "tile.move"(%right, %w_l1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<64x64xfp32, Right, ZN>, !tile.buf<64x64xfp32, Mat, NZ>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE1", mutex_ids = [#builtin.int<4>, #builtin.int<2>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.wait_cross_core"() <{pipe = "MTE1", event_id = [#builtin.int<0>]}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "MTE1", mutex_ids = [#builtin.int<3>, #builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE1"}> ({
        "tile.move"(%left, %squares_l1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<64x64xfp32, Left, NZ>, !tile.buf<64x64xfp32, Mat, NZ>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE1", mutex_ids = [#builtin.int<3>, #builtin.int<0>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "M", mutex_ids = [#builtin.int<5>, #builtin.int<3>, #builtin.int<4>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "M"}> ({
        "tile.matmul"(%acc, %left, %right) : (!tile.buf<64x64xfp32, Acc, NZ>, !tile.buf<64x64xfp32, Left, NZ>, !tile.buf<64x64xfp32, Right, ZN>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "M", mutex_ids = [#builtin.int<5>, #builtin.int<3>, #builtin.int<4>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "FIX", mutex_ids = [#builtin.int<1>, #builtin.int<5>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "FIX"}> ({
        "tile.move"(%product, %acc) <{acc_to_vec_mode = "DualModeSplitM", operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<64x64xfp32, Acc, NZ>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "FIX", mutex_ids = [#builtin.int<1>, #builtin.int<5>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.set_cross_core"() <{pipe = "FIX", event_id = [#builtin.int<1>]}> : () -> ()
    }) : () -> ()
    "system.core"() <{core_name = "vector"}> ({
      %squares_l1_1 = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<64>, #builtin.int<64>], label = "squares_l1", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<64x64xfp32, Mat, NZ>
      %product_1 = "interp.tile"() <{address = [#builtin.int<0>], valid = [#builtin.int<32>, #builtin.int<64>], label = "product", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x64xfp32, Vec, ND>
      %half = "interp.tile"() <{address = [#builtin.int<8192>], valid = [#builtin.int<32>, #builtin.int<64>], label = "half", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x64xfp32, Vec, ND>
      %fractal = "interp.tile"() <{address = [#builtin.int<16384>], valid = [#builtin.int<32>, #builtin.int<64>], label = "fractal", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x64xfp32, Vec, NZ>
      %result = "interp.tile"() <{address = [#builtin.int<32768>], valid = [#builtin.int<32>, #builtin.int<64>], label = "result", operandSegmentSizes = array<i32: 0, 0>}> : () -> !tile.buf<32x64xfp32, Vec, ND>
      %c32 = "arith.constant"() <{value = 32 : index}> : () -> index
      %0 = "system.subblock_idx"() : () -> index
      %row = "arith.muli"(%0, %c32) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      "pipe.mutex_lock"() <{pipe = "MTE2", mutex_ids = [#builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE2"}> ({
        "tile.load"(%half, %x, %row) <{offsets = [unit, #builtin.int<0>]}> : (!tile.buf<32x64xfp32, Vec, ND>, !tile.tensor<64x64xfp32>, index) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE2", mutex_ids = [#builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "V", mutex_ids = [#builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "V"}> ({
        "tile.mul"(%half, %half, %half) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "V", mutex_ids = [#builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "V", mutex_ids = [#builtin.int<7>, #builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "V"}> ({
        "tile.move"(%fractal, %half) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!tile.buf<32x64xfp32, Vec, NZ>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "V", mutex_ids = [#builtin.int<7>, #builtin.int<6>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "MTE3", mutex_ids = [#builtin.int<0>, #builtin.int<7>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.insert"(%squares_l1_1, %fractal, %row) <{offset = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.buf<64x64xfp32, Mat, NZ>, !tile.buf<32x64xfp32, Vec, NZ>, index) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE3", mutex_ids = [#builtin.int<0>, #builtin.int<7>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.set_cross_core"() <{pipe = "MTE3", event_id = [#builtin.int<0>]}> : () -> ()
      "pipe.wait_cross_core"() <{pipe = "V", event_id = [#builtin.int<1>]}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "V", mutex_ids = [#builtin.int<8>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "V"}> ({
        "tile.relu"(%result, %product_1) : (!tile.buf<32x64xfp32, Vec, ND>, !tile.buf<32x64xfp32, Vec, ND>) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "V", mutex_ids = [#builtin.int<8>], automatic = #builtin.int<1>}> : () -> ()
      "pipe.mutex_lock"() <{pipe = "MTE3", mutex_ids = [#builtin.int<8>], automatic = #builtin.int<1>}> : () -> ()
      "interp.issue"() <{pipe_name = "MTE3"}> ({
        "tile.store"(%out, %result, %row) <{offsets = [unit, #builtin.int<0>], operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!tile.tensor<64x64xfp32>, !tile.buf<32x64xfp32, Vec, ND>, index) -> ()
      }) : () -> ()
      "pipe.mutex_unlock"() <{pipe = "MTE3", mutex_ids = [#builtin.int<8>], automatic = #builtin.int<1>}> : () -> ()
    }) : () -> ()
  }) {kind = "hybrid"} : () -> ()
}) : () -> ()
