// RUN: pypto-opt %s -p split-sections --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @ids
// CHECK-NEXT:    system.core cube {
// CHECK-NEXT:      %[[BLOCK:.*]] = system.block
// CHECK-NEXT:      %[[ZERO:.*]] = arith.constant 0
// CHECK-NEXT:      %[[ONE:.*]] = arith.constant 1
// CHECK-NEXT:      system.printf "%d %d %d", args = [%[[BLOCK]], %[[ZERO]], %[[ONE]]]
// CHECK-NEXT:    }
// CHECK-NEXT:    system.core vector {
// CHECK-NEXT:      %[[BLOCK:.*]] = system.block
// CHECK-NEXT:      %[[TWO:.*]] = arith.constant 2
// CHECK-NEXT:      %[[FIRST:.*]] = arith.muli %[[BLOCK]], %[[TWO]]
// CHECK-NEXT:      %[[HALF:.*]] = system.subblock_idx
// CHECK-NEXT:      %[[INDEX:.*]] = arith.addi %[[FIRST]], %[[HALF]]
// CHECK-NEXT:      %[[SUB:.*]] = system.subblock_idx
// CHECK-NEXT:      %[[COUNT:.*]] = arith.constant 2
// CHECK-NEXT:      system.printf "%d %d %d", args = [%[[INDEX]], %[[SUB]], %[[COUNT]]]
system.kernel @ids() kind = hybrid {
  %index = system.block_idx
  %sub = system.subblock_idx
  %count = system.subblock_num
  system.printf "%d %d %d", args = [%index, %sub, %count]
}

// -----

// The cube core loses the loop, the group and its cursor; the vector core loses the unused carried value.
// CHECK-LABEL: @dead_code
// CHECK-NEXT:    system.core cube {
// CHECK-NEXT:    }
// CHECK-NEXT:    system.core vector {
// CHECK-NEXT:      %g = tile.make_group
// CHECK-NEXT:      system.for %i = %n to %n step %n {
// CHECK-NEXT:        %t = tile.next %g
// CHECK-NEXT:        tile.set_validshape %t, [%i, 64]
// CHECK-NEXT:        tile.exp %t, %t
// CHECK-NEXT:      }
// CHECK-NEXT:    }
system.kernel @dead_code(%n: index) kind = hybrid {
  %g = tile.make_group addrs = [0, 4096] : !tile.group<2 of 8x64xfp32, Vec, ND>
  %total = system.for %i = %n to %n step %n carry(%sum = %n) {
    %t = tile.next %g
    tile.set_validshape %t, [%i, 64]
    system.section vector {
      tile.exp %t, %t
    }
    %more = arith.addi %sum, %i : index
    system.yield %more
  }
}

// -----

// An exit in a section ends the block for that core only.
// CHECK-LABEL: @exits
// CHECK-NEXT:    system.core cube {
// CHECK-NEXT:      system.loop {
// CHECK-NEXT:        pipe.barrier M
// CHECK-NEXT:        system.break
// CHECK-NEXT:      }
// CHECK-NEXT:      pipe.barrier MTE2
// CHECK-NEXT:    }
// CHECK-NEXT:    system.core vector {
// CHECK-NEXT:      system.loop {
// CHECK-NEXT:        pipe.barrier ALL
// CHECK-NEXT:        system.return
system.kernel @exits() kind = hybrid {
  system.loop {
    system.section cube {
      pipe.barrier M
      system.break
    }
    pipe.barrier ALL
    system.return
  }
  pipe.barrier MTE2
}

// -----

// CHECK-LABEL: @constant_branch
// CHECK-NEXT:    system.core vector {
// CHECK-NEXT:      pipe.barrier MTE2
// CHECK-NEXT:    }
system.kernel @constant_branch() kind = vector {
  %zero = arith.constant 0 : index
  %sub = system.subblock_idx
  %first = arith.cmpi eq, %sub, %zero : index
  scf.if %first {
    pipe.barrier MTE2
  } else {
    pipe.barrier MTE3
  }
}

// -----

// expected-error @+1 {{the kernel's kind is not decided; run legalize-kernel first}}
system.kernel @undecided() {}
