"""Rings that turn independently have exponentially many states, of which sync follows a bounded number."""

import pytest
from support.sources import define
from xdsl.context import Context

from pypto_ir import KernelError, embed
from pypto_ir.analysis.hazards import Hazards
from pypto_ir.diagnostics import collect_remarks, collect_warnings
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


def synchronised(rings):
    module = define(HEAD + "".join(LOOP.format(4 * ring) for ring in range(rings)))["kernel"].to_ir()
    embed.run_passes(module, "legalize-kernel,multi-buffer,plan-memory,split-sections,insert-sync")
    return embed.to_text(module)


@pytest.mark.parametrize("rings", [1, 4])
def test_a_second_run_credits_the_first(rings):
    module = embed.parse(text := synchronised(rings))
    with collect_remarks() as remarks, collect_warnings() as warnings:
        embed.run_passes(module, "insert-sync")
    assert embed.to_text(module).count("pipe.sync_") == text.count("pipe.sync_") and not remarks + warnings


def test_an_edit_among_too_many_rings_is_reported_and_replace_mends_it():
    lines = synchronised(4).splitlines()
    negation, store = (max(at for at, line in enumerate(lines) if op in line) for op in ("tile.neg", "tile.store"))
    lines.insert(store + 1, lines[negation])
    edited = "\n".join(lines)
    with collect_warnings() as warnings, pytest.raises(KernelError, match="race"):
        embed.run_passes(embed.parse(edited))
    assert "synchronised already" in warnings[0].message
    embed.run_passes(embed.parse(edited.replace("sync = complete", "sync = replace")))
