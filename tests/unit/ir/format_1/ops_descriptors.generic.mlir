"builtin.module"() ({
  "system.kernel"() <{sym_name = "descriptors", arg_names = ["x", "p", "n"]}> ({
  ^bb0(%x: !tile.tensor<?x64xfp32>, %p: !tile.ptr<uint8>, %n: index):
    %t = "tile.make"() <{addr = #builtin.int<0>, size = #builtin.int<4096>}> : () -> !tile.buf<8x64xfp32, Vec, ND>
    %left = "tile.make"() : () -> !tile.buf<16x32xfp16, Left, NZ, valid = [8, -1], pad = zero, compact = 1>
    %g = "tile.make_group"() <{addrs = [#builtin.int<4096>, #builtin.int<8192>], mutex_ids = [[#builtin.int<0>, #builtin.int<1>], [#builtin.int<2>, #builtin.int<3>]]}> : () -> !tile.group<2 of 8x64xfp32, Vec, ND>
    %next = "tile.next"(%g) : (!tile.group<2 of 8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND>
    %current = "tile.current"(%g) : (!tile.group<2 of 8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND>
    %previous = "tile.previous"(%g) : (!tile.group<2 of 8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND>
    %slot = "tile.slot"(%g, %n) <{position = [unit]}> : (!tile.group<2 of 8x64xfp32, Vec, ND>, index) -> !tile.buf<8x64xfp32, Vec, ND>
    %part = "tile.subview"(%t, %n) <{starts = [#builtin.int<2>, #builtin.int<0>], stops = [unit, #builtin.int<32>], operandSegmentSizes = array<i32: 1, 0, 1>}> : (!tile.buf<8x64xfp32, Vec, ND>, index) -> !tile.buf<8x64xfp32, Vec, ND>
    %copy = "tile.snapshot"(%part) : (!tile.buf<8x64xfp32, Vec, ND>) -> !tile.buf<8x64xfp32, Vec, ND>
    %bytes = "tile.reinterpret"(%t) : (!tile.buf<8x64xfp32, Vec, ND>) -> !tile.buf<8x256xuint8, Vec, ND>
    "tile.set_validshape"(%g, %n) <{shape = [unit, #builtin.int<64>]}> : (!tile.group<2 of 8x64xfp32, Vec, ND>, index) -> ()
    %valid = "tile.valid_dim"(%next) <{axis = #builtin.int<0>}> : (!tile.buf<8x64xfp32, Vec, ND>) -> index
    %id = "tile.mutex_id"(%next) <{position = #builtin.int<1>}> : (!tile.buf<8x64xfp32, Vec, ND>) -> index
    %rows = "tile.dim"(%x) <{axis = #builtin.int<0>}> : (!tile.tensor<?x64xfp32>) -> index
    "tile.set_stride"(%x, %n) <{stride = [unit, #builtin.int<1>]}> : (!tile.tensor<?x64xfp32>, index) -> ()
    %floats = "tile.make_ptr"(%p) : (!tile.ptr<uint8>) -> !tile.ptr<fp32>
    %moved = "tile.addptr"(%floats, %n) <{offset = [unit]}> : (!tile.ptr<fp32>, index) -> !tile.ptr<fp32>
    %absent = "tile.is_null"(%p) : (!tile.ptr<uint8>) -> i1
    %view = "tile.make_tensor"(%moved, %rows) <{shape = [unit, #builtin.int<16>], stride = [#builtin.int<32>, #builtin.int<1>], operandSegmentSizes = array<i32: 1, 1, 0>}> : (!tile.ptr<fp32>, index) -> !tile.tensor<?x16xfp32>
  }) : () -> ()
}) : () -> ()
