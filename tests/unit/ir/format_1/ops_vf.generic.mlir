"builtin.module"() ({
  "vf.func"() <{sym_name = "every_form"}> ({
  ^bb0(%x: !vf.ptr<fp16>, %n: index, %limit: f32):
    %all = "vf.create_mask"() <{dtype = "FP16"}> : () -> !vf.mask
    %tail = "vf.update_mask"(%n) <{scalar = [unit], dtype = "FP16"}> : (index) -> !vf.mask
    %row = "vf.addptr"(%x, %n) <{offset = [unit]}> : (!vf.ptr<fp16>, index) -> !vf.ptr<fp16>
    %even, %odd = "vf.load_align"(%row) <{dist = "DINTLV_B16"}> : (!vf.ptr<fp16>) -> (!vf.reg<fp16>, !vf.reg<fp16>)
    %spread = "vf.load_blocks"(%x, %all) <{block_stride = [#builtin.int<2>]}> : (!vf.ptr<fp16>, !vf.mask) -> !vf.reg<fp16>
    %saved = "vf.load_mask"(%x) <{dist = "US"}> : (!vf.ptr<fp16>) -> !vf.mask
    %sum = "vf.add"(%even, %odd, %tail, %spread) <{mode = "MERGING"}> : (!vf.reg<fp16>, !vf.reg<fp16>, !vf.mask, !vf.reg<fp16>) -> !vf.reg<fp16>
    %capped = "vf.max"(%sum, %limit, %all) : (!vf.reg<fp16>, f32, !vf.mask) -> !vf.reg<fp16>
    %above = "vf.gt"(%capped, %limit, %saved) : (!vf.reg<fp16>, f32, !vf.mask) -> !vf.mask
    %chosen = "vf.select"(%even, %odd, %above) : (!vf.reg<fp16>, !vf.reg<fp16>, !vf.mask) -> !vf.reg<fp16>
    %top = "vf.reduce_max"(%chosen, %all) : (!vf.reg<fp16>, !vf.mask) -> !vf.reg<fp16>
    %tops = "vf.full"(%top, %all) <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (!vf.reg<fp16>, !vf.mask) -> !vf.reg<fp16>
    %powers = "vf.exp_sub"(%chosen, %tops, %all) <{layout = "ONE"}> : (!vf.reg<fp16>, !vf.reg<fp16>, !vf.mask) -> !vf.reg<fp32>
    %raw = "vf.bit_cast"(%powers) <{dtype = "UINT32"}> : (!vf.reg<fp32>) -> !vf.reg<uint32>
    "vf.store_align"(%x, %raw, %all) <{dist = "PACK", operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!vf.ptr<fp16>, !vf.reg<uint32>, !vf.mask) -> ()
    "vf.store_blocks"(%row, %sum, %tail, %n) <{block_stride = [unit]}> : (!vf.ptr<fp16>, !vf.reg<fp16>, !vf.mask, index) -> ()
    "vf.store_mask"(%x, %above) : (!vf.ptr<fp16>, !vf.mask) -> ()
  }) : () -> ()
  "system.kernel"() <{sym_name = "caller", arg_names = ["n", "limit"]}> ({
  ^bb0(%n: index, %limit: f32):
    %t = "tile.make"() <{addr = #builtin.int<0>}> : () -> !tile.buf<4x128xfp16, Vec, ND>
    "vf.call"(%t, %n, %limit) <{callee = @every_form}> : (!tile.buf<4x128xfp16, Vec, ND>, index, f32) -> ()
  }) : () -> ()
}) : () -> ()
