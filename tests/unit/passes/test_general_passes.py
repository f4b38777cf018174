"""`canonicalize`, `cse`, `dce` and `licm` keep a kernel's meaning at every stage."""

import random
from functools import cached_property

import numpy as np
import pytest
from support.random_kernels import random_kernel
from support.random_kernels.planned import planned_kernel
from support.stock_passes import STOCK, lower_with_general_passes
from support.vf_kernels import ROWS, X, kernel_of
from xdsl.dialects import arith
from xdsl.dialects.builtin import UnknownLoc

import pypto_ir
import pypto_ir.language as pl
from pypto_ir import embed
from pypto_ir.dialects import get_all_dialects
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.structure import ancestors, as_loop
from pypto_ir.dialects.system.kernel import SyncMode, kernels


@pytest.mark.parametrize("seed", range(400, 410))
def test_random_kernels(seed):
    kernel = random_kernel(seed)
    kernel.assert_right(lower_with_general_passes(kernel.kernel.to_ir(), random.Random(seed)), cases=2)


@pytest.mark.parametrize("seed", range(4))
def test_planned_kernels(seed):
    kernel, module = planned_kernel(seed)
    kernel.assert_right(lower_with_general_passes(module, random.Random(seed)), cases=2)


@pl.vector_function
def running_sums(x, out, n):
    total = vf.full(0.0, dtype=pl.DT_FP32)
    for row in pl.range(ROWS):
        everything = vf.create_mask()
        if row < n:
            total = vf.add(total, vf.load_align(x, row * 64), everything)
        vf.store_align(out + row * 64, vf.add(total, vf.load_align(out, 0), everything), everything)
        vf.mem_bar()


@pytest.mark.parametrize("seed", range(3))
def test_a_vector_function(seed):
    module = lower_with_general_passes(kernel_of(running_sums).to_ir(), random.Random(seed), chance=0.5)
    out, expected = np.zeros_like(X), np.zeros_like(X)
    for row in range(ROWS):
        expected[row] = X[: min(row + 1, 5)].sum(axis=0) + expected[0]
    with pypto_ir.options(checks="strict"):
        assert not embed.simulate(module, X, out, 5).findings
    np.testing.assert_array_equal(out, expected)


def kernel(body):
    return embed.parse(f"""
    system.kernel @k(%n: index, %out: !tile.tensor<8x64xfp32>) sync = complete {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %one = arith.constant 1.0 : f32
      %g = tile.make_group : !tile.group<2 of 8x64xfp32, Vec, ND>
      {body}
    }}""")


def run_stock(module):
    for each in STOCK:
        each.apply(make_context(), module)


PIPELINES = pytest.mark.parametrize(
    "run",
    [run_stock, lambda module: embed.run_passes(module, "licm")],
    ids=["xdsl", "ours"],
)


def filling(bounds, position):
    return kernel(f"""
      system.for %i = {bounds} step %c1 {{
        {position}
        %t = tile.slot %g, %p
        tile.expands %t, %one
        tile.store %out, %t, [0, 0]
      }}""")


@PIPELINES
def test_licm_hoists_out_of_our_loops(run):
    module, out = filling("%c0 to %n", "%p = arith.subi %n, %c2 : index"), np.zeros((8, 64), np.float32)
    run(module)
    (difference,) = (op for op in module.walk() if isinstance(op, arith.SubiOp))
    assert not any(map(as_loop, ancestors(difference)))
    assert not embed.simulate(module, 3, out).findings
    assert (out == 1).all()


@PIPELINES
@pytest.mark.parametrize(
    "position",
    ["arith.subi %n, %c1", "arith.remsi %c1, %n", "arith.floordivsi %c1, %n", "arith.divsi %c1, %n"],
)
def test_licm_leaves_a_fault_in_a_loop_without_trips(run, position):
    module, out = filling("%c0 to %n", f"%p = {position} : index"), np.zeros((8, 64), np.float32)
    run(module)
    assert not embed.simulate(module, 0, out).findings
    assert not out.any()


def test_cse_keeps_the_two_zeros_apart():
    module = kernel("""
      %plus = arith.constant 0.0 : f32
      %minus = arith.constant -0.0 : f32
      %t = tile.slot %g, 0
      tile.expands %t, %plus
      tile.expands %t, %minus
      tile.store %out, %t, [0, 0]""")
    embed.run_passes(module, "cse")
    embed.simulate(module, 0, out := np.ones((8, 64), np.float32))
    assert np.signbit(out).all()


def test_canonicalize_keeps_locations():
    module = filling("%c0 to %n", "%a = arith.addi %c1, %c2 : index\n%p = arith.muli %a, %i : index")
    embed.run_passes(module, "canonicalize")
    assert not any(isinstance(op, arith.AddiOp) for op in module.walk())
    assert not [op for op in module.body.walk() if isinstance(op.location, UnknownLoc)]


def test_no_op_class_has_a_cached_property():
    classes = {base for load in get_all_dialects().values() for op in load().operations for base in op.__mro__}
    assert len(classes) > 100
    assert not [(kind, name) for kind in classes for name, it in vars(kind).items() if isinstance(it, cached_property)]


def test_lowering_leaves_nothing_on_an_op():
    module = kernel_of(running_sums).to_ir()
    next(kernels(module)).configure(sync=SyncMode.complete)
    embed.run_passes(module, "lower-kernel")
    own = {field for op in module.clone().walk() for field in vars(op)}
    assert {field for op in module.walk() for field in vars(op)} <= own
