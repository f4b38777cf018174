"""Any pass runs on IR from any stage, and the kernel stays right, or else the pass names the one that it needs."""

import re
from functools import cache

import numpy as np
import pytest
from xdsl.context import Context

from pypto_ir import KernelError, embed
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes import get_all_passes
from pypto_ir.passes.lower_kernel import LowerKernelPass

# The product has a tail of 10 rows, and the cube hands it to the vector cores through GM.
KERNEL = """
!row = !tile.buf<32x32xfp32, Vec, ND>
func.func private @halve(%t: !row) {
  %four = arith.constant 4.0 : f32
  %by = math.rsqrt %four : f32
  tile.mul %t, %t, %by
  func.return
}
func.func @k(%x: !tile.tensor<32x32xfp16>, %w: !tile.tensor<32x32xfp32>, %y: !tile.tensor<64x32xfp32>, %m: index)
    attributes {sync = "complete", multi_buffer = 2, arch = "ARCH"} {
  system.section cube {
    %a = tile.make : !tile.buf<32x32xfp16, Mat, NZ>
    %left = tile.make : !tile.buf<32x32xfp16, Left, LEFT>
    %right = tile.make : !tile.buf<32x32xfp16, Right, ZN>
    %acc = tile.make : !tile.buf<32x32xfp32, Acc, NZ>
    tile.load %a, %x, [0, 0]
    tile.set_validshape %left, [%m, 32]
    tile.set_validshape %acc, [%m, 32]
    tile.move %left, %a
    tile.move %right, %a
    tile.matmul %acc, %left, %right
    tile.store %w, %acc, [0, 0]
  }
  system.section vector {
    %half = system.subblock_idx
    affine.for %i = 0 to 2 {
      %t = tile.make : !row
      %row = affine.apply affine_map<(d0) -> (d0 * 32)> (%half)
      tile.load %t, %w, [0, 0]
      func.call @halve(%t) : (!row) -> ()
      tile.store %y, %t, [%row, 0]
    }
  }
  func.return
}
"""
STAGES = LowerKernelPass().stages()
LEFT_LAYOUTS = {"ascend950": "NZ", "a2a3": "ZZ"}


@cache
def after(arch, count):
    if not count:
        return embed.parse(KERNEL.replace("ARCH", arch).replace("LEFT", LEFT_LAYOUTS[arch]))
    module = after(arch, count - 1).clone()
    STAGES[count - 1].apply(Context(), module)
    return module


@cache
def check_result(text):
    x = np.random.default_rng(0).integers(-3, 4, (32, 32)).astype(np.float16)
    w, y = np.zeros((32, 32), np.float32), np.zeros((64, 32), np.float32)
    report = embed.simulate(embed.parse(text), x, w, y, 10)
    assert not [finding for finding in report.findings if finding.severity != "remark"]
    assert (y[:10] == (x @ x)[:10] / 2).all() and (y[32:] == y[:32]).all()


@pytest.mark.parametrize("arch", LEFT_LAYOUTS)
@pytest.mark.parametrize("name", get_all_passes())
def test_a_pass_on_every_stage(name, arch):
    for count in range(len(STAGES) + 1):
        module = after(arch, count).clone()
        pending = [stage.name for stage in STAGES[count:]]
        try:
            get_all_passes()[name]()().apply(Context(), module)
        except KernelError as error:
            if name == "verify-sync" and "split-sections" not in pending and "insert-sync" in pending:
                assert {finding.kind for finding in error.findings} == {"race"}  # it takes a split kernel as it is
                continue
            needed = re.search(r"run (?:([\w-]+) first|it before (convert-to-interp))", str(error))
            assert needed, error
            assert needed[1] in pending if needed[1] else not pending, error
            continue
        verify_module(module)
        if name != "split-sections" or "insert-cross-sync" not in pending:  # a split ends what needs one body
            check_result(embed.to_text(module))
