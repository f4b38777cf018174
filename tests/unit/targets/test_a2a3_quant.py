"""The A2/A3 quantises in the source tile."""

import numpy as np
import pytest
from support.kernels import tile

import pypto_ir
import pypto_ir.language as pl


@pytest.mark.parametrize(
    ("arch", "reloads", "kinds"), [("a2a3", False, ["unsettled"]), ("a2a3", True, []), ("ascend950", False, [])]
)
def test_reading_the_source_again(arch, reloads, kinds):
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[8, 64], pl.DT_FP32]):
        with pl.section_vector():
            src, scale = tile([8, 64], pl.DT_FP32, 0), tile([8, 1], pl.DT_FP32, 1)
            pl.load(src, x, [0, 0])
            pl.expands(scale, 2.0)
            pl.quant(tile([8, 64], pl.DT_INT8, 2), src, scale)
            if reloads:
                pl.load(src, x, [0, 0])
            pl.store(x, src, [0, 0])

    with pypto_ir.options(arch=arch, checks="warn"):
        assert [finding.kind for finding in kernel(np.ones((8, 64), np.float32)).findings] == kinds
