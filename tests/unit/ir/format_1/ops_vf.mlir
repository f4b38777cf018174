builtin.module {
  vf.func @every_form(%x: !vf.ptr<fp16>, %n: index, %limit: f32) {
    %all = vf.create_mask dtype = fp16
    %tail = vf.update_mask %n, dtype = fp16
    %row = vf.addptr %x, %n
    %even, %odd = vf.load_align %row, dist = DINTLV_B16
    %spread = vf.load_blocks %x, %all, 2
    %saved = vf.load_mask %x, dist = US
    %sum = vf.add %even, %odd, %tail, mode = MERGING, target = %spread
    %capped = vf.max %sum, %limit, %all
    %above = vf.gt %capped, %limit, %saved
    %chosen = vf.select %even, %odd, %above
    %top = vf.reduce_max %chosen, %all
    %tops = vf.full %top, preg = %all
    %powers = vf.exp_sub %chosen, %tops, %all, layout = ONE
    %raw = vf.bit_cast %powers, uint32
    vf.store_align %x, %raw, preg = %all, dist = PACK
    vf.store_blocks %row, %sum, %tail, %n
    vf.store_mask %x, %above
  }
  system.kernel @caller(%n: index, %limit: f32) {
    %t = tile.make addr = 0 : !tile.buf<4x128xfp16, Vec, ND>
    vf.call @every_form, [%t, %n, %limit]
  }
}

