"""Rings that turn independently have exponentially many states, of which sync follows a bounded number."""

from support.sources import define
from xdsl.context import Context

from pypto_ir.analysis.hazards import Hazards
from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.passes.lower_kernel import LowerKernelPass

RINGS = 24
HEAD = """
@pl.jit(multi_buffer=3)
def kernel(x: pl.Tensor[[128, 64], pl.DT_FP32], y: pl.Tensor[[128, 64], pl.DT_FP32], n: pl.DT_INT64):
    with pl.section_vector():
        for _ in pl.range(n):
"""
LOOP = """
            for j in pl.range({0}, {0} + n):
                a = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32))
                pl.load(a, x, [j, 0]); pl.neg(a, a); pl.store(y, a, [j, 0])
"""


def test_the_graph_stays_near_its_budget():
    module = define(HEAD + "".join(LOOP.format(4 * ring) for ring in range(RINGS)))["kernel"].to_ir()
    for stage in LowerKernelPass().stages():
        stage.apply(Context(), module)
        if stage.name == "split-sections":
            break
    (kernel,) = kernels(module)
    assert len(Hazards(kernel, kernel.cores()[0]).unfolding.visits) < 16_000
