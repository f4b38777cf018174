"""A lowered program issues what the kernel says, and every stage is valid, located IR."""

import random

import pytest
from support.descriptor_kernels import KernelWriter
from support.descriptor_model import Model, dense
from support.stock_passes import lower_with_general_passes

from pypto_ir.dialects.parsing import parse_module, print_module
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes.lower_kernel import LowerKernelPass


def issued(module, n, hybrid):
    model = Model("vector", block=n % 3, subblock=n % 2 * hybrid, subblocks=1 + hybrid)
    return model.run(module.body.block.first_op, [n, dense(10**6, (20, 64)), dense(2 * 10**6, (30, 64)), 3 * 10**6])


def check_seed(seed):
    text = KernelWriter(seed).write()
    module, hybrid = parse_module(text, "random.mlir"), "section cube" in text
    expected = [issued(module, n, hybrid) for n in range(1, 7)]
    LowerKernelPass().apply(make_context(), module)
    verify_module(module)
    assert [issued(module, n, hybrid) for n in range(1, 7)] == expected
    assert {op.name for op in module.walk() if op.dialect_name() == "tile"} <= {"tile.load", "tile.store", "tile.dim"}


# The last two use results of regions that are never left normally, in code that never runs.
@pytest.mark.parametrize("seed", [*range(40), 462, 538])
def test_random_kernel_issues_the_same_instructions_under_the_same_locks(seed):
    check_seed(seed)


@pytest.mark.parametrize("seed", range(200, 208))
def test_general_passes_change_no_instruction(seed):
    text = KernelWriter(seed).write()
    module, hybrid = parse_module(text, "random.mlir"), "section cube" in text
    expected = [issued(module, n, hybrid) for n in range(1, 7)]
    lower_with_general_passes(module, random.Random(seed))
    assert [issued(module, n, hybrid) for n in range(1, 7)] == expected


@pytest.mark.parametrize("seed", range(100, 104))
def test_each_stage_keeps_locations_reads_back_and_is_idempotent(seed):
    module = parse_module(KernelWriter(seed).write(), "random.mlir")
    for stage in LowerKernelPass().stages():
        stage.apply(make_context(), module)
        text = print_module(module)
        again = parse_module(text, "printed.mlir")
        verify_module(again)
        stage.apply(make_context(), again)
        assert print_module(again) == text, stage.name
        unlocated = [op.name for op in module.body.walk() if "random.mlir" not in str(op.location)]
        assert not unlocated, stage.name
