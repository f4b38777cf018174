"""The rules of order that differ on the A2/A3, each beside the same kernel on the 950."""

import numpy as np
import pytest
from support.findings import Launch, define_kernel, kernel_source
from support.sources import define
from xdsl.context import Context

import pypto_ir
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.pipe import BarrierOp, MutexOp
from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.passes.legalize_kernel import LegalizeKernelPass
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.passes.split_sections import SplitSectionsPass
from pypto_ir.passes.verify_sync import verify_sync
from pypto_ir.target import Pipe

ARCHS = ("ascend950", "a2a3")
LOADS = "c = tile(0x8000)\npl.load(a, x, [0, 0]); pl.load(c, x, [64, 0]); flag(MTE2, V)\n"
V_PAIRS = {
    "read after write": ("pl.add(b, a, 1.0)", "pl.add(c, b, 1.0)"),
    "write after read": ("pl.add(b, a, 1.0)", "pl.add(a, c, 1.0)"),
    "write after write": ("pl.add(b, a, 1.0)", "pl.add(b, c, 1.0)"),
}


def two_ops(first, second, between="pass"):
    return f"{LOADS}{first}  # @first\n{between}\n{second}  # @second"


def lowered(arch, passes, sync="keep", **sections):
    with pypto_ir.options(arch=arch, sync=sync):
        module = define_kernel(kernel_source(**sections)).to_ir()
    for stage in passes:
        stage().apply(Context(), module)
    return module


def proved_kinds(arch, vector):
    module = lowered(arch, (LegalizeKernelPass, SplitSectionsPass), vector=vector)
    return [finding.kind for finding in verify_sync(module).findings]


def barriers(module):
    return [op.pipe for op in module.walk() if isinstance(op, BarrierOp)]


@pytest.mark.parametrize("pair", V_PAIRS.values(), ids=V_PAIRS)
def test_dependent_vector_ops_need_a_barrier_only_on_a2a3(pair):
    bare, barred = two_ops(*pair), two_ops(*pair, "pl.system.bar_v()")
    launch = Launch(vector=bare, arch="a2a3")
    assert launch.error is not None and launch.found == ["pipe-overlap first second"]
    assert "add bar_v after line" in launch.findings[0].message
    assert proved_kinds("a2a3", bare) == ["pipe-overlap"]
    for arch, text in (("ascend950", bare), ("a2a3", barred)):
        assert Launch(vector=text, arch=arch, checks="strict").found == []
        assert proved_kinds(arch, text) == []


@pytest.mark.parametrize("pair", V_PAIRS.values(), ids=V_PAIRS)
def test_the_barrier_is_placed_only_on_a2a3(pair):
    placed = [barriers(lowered(arch, [LowerKernelPass], "complete", vector=two_ops(*pair))) for arch in ARCHS]
    assert placed == [[], [Pipe.V]]


@pytest.mark.parametrize(
    "pair", [("pl.add(a, a, 1.0)", "pl.add(c, c, c)"), ("pl.add(b, a, 1.0)", "pl.add(c, a, 1.0)")], ids=str
)
def test_independent_vector_ops_need_none(pair):
    assert Launch(vector=two_ops(*pair), arch="a2a3", checks="strict").found == []
    assert barriers(lowered("a2a3", [LowerKernelPass], "complete", vector=two_ops(*pair))) == []


def test_an_op_in_place_depends_on_its_earlier_trip():
    text = LOADS + "for i in pl.range(3):\n    pl.add(a, a, 1.0)  # @add"
    assert Launch(vector=text, arch="a2a3").found == ["pipe-overlap add add"]
    assert Launch(vector=text, arch="a2a3", sync="complete", checks="strict").found == []


PRODUCT = """
pl.load(l1, x, [0, 0]); flag(MTE2, MTE1)
pl.move(left, l1); pl.move(right, l1); flag(MTE1, M)
pl.matmul(acc, left, right); flag(M, FIX)
pl.store(out, acc, [0, 0])  # @store
signal(FIX, 0)
"""


def test_a_wait_on_one_pipe_holds_the_others_only_on_a2a3():
    vector = "wait(V, 0)\npl.load(a, out, [0, 0])  # @load"
    assert Launch(PRODUCT, vector, arch="a2a3", checks="strict").found == []
    assert Launch(PRODUCT, vector, arch="ascend950", checks="strict").found == ["race load store"]


def test_a_wait_ahead_of_the_set_that_answers_it_hangs_only_on_a2a3():
    cube, vector = "wait(MTE2, 0)\nsignal(MTE2, 1)", "wait(V, 1)\nsignal(MTE3, 0)"
    assert Launch(cube, vector, arch="ascend950", checks="strict").found == []
    assert [finding.kind for finding in Launch(cube, vector, arch="a2a3").findings] == ["deadlock"]


def test_verify_sync_alone_knows_what_a_wait_stalls():
    vector = "pl.store(out, a, [0, 0]); signal(MTE3, 0); wait(V, 1); pl.load(a, x, [0, 0])"
    module = define_kernel(kernel_source("wait(MTE2, 0); signal(MTE2, 1)", vector)).to_ir()
    for stage in (LegalizeKernelPass(), SplitSectionsPass()):
        stage.apply(Context(), module)
    assert "error" in [finding.severity for finding in verify_sync(module).findings]
    next(kernels(module)).configure(arch="a2a3")
    assert "error" not in [finding.severity for finding in verify_sync(module).findings]


RINGS = """
@pl.jit
def kernel(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], n: pl.DT_INT64):
    kind = pl.TileType(shape=[64, 64], dtype=pl.DT_FP32)
    sources = pl.make_tile_group(type=kind, addrs=0, mutex_ids={sources})
    results = pl.make_tile_group(type=kind, addrs=0x8000, mutex_ids={results})
    with pl.section_vector():
        for i in pl.range(n):
            a, b = sources.next(), results.next()
            pl.load(a, x, [i * 64, 0])
            pl.mul(b, a, 2.0)
            pl.add(b, b, a)
            pl.store(out, b, [i * 64, 0])
"""


def triple(trips, sources=(0, 1), results=(2, 3), **options):
    x = np.arange(16 * 64 * 64, dtype=np.float32).reshape(-1, 64)
    out, kernel = np.zeros_like(x), define(RINGS.format(sources=list(sources), results=list(results)))["kernel"]
    with pypto_ir.options(checks="strict", **options):
        report = kernel[None, 1](x, out, trips)
    np.testing.assert_array_equal(out[: trips * 64], 3 * x[: trips * 64])
    return report.cycles


@pytest.mark.parametrize("trips", [0, 1, 2, 3, 8])
def test_auto_mutex_becomes_flags(trips):
    triple(trips, arch="a2a3")


def test_the_flags_overlap_as_much_as_the_mutexes():
    gains = [triple(16, [0], [2], arch=arch) / triple(16, arch=arch) for arch in ARCHS]
    assert gains[0] > 1.5 and gains[1] > 0.9 * gains[0]


def locked(pipe, statement):
    lock = f"pl.system.mutex_lock(pipe={pipe}, mutex_id=3)"
    return f"{lock}; {statement}; {lock.replace('_lock', '_unlock')}\n"


def test_written_mutexes_become_flags_only_on_a2a3():
    steps = {"MTE2": "pl.load(a, x, [0, 0])", "V": "pl.add(a, a, 1.0)", "MTE3": "pl.store(out, a, [0, 0])"}
    text = "".join(locked(*step) for step in steps.items())
    for arch, count in zip(ARCHS, (6, 0), strict=True):
        launch = Launch(vector=text, arch=arch, checks="strict")
        assert launch.found == []
        np.testing.assert_array_equal(launch.out[:64], launch.x[:64] + 1)
        assert sum(isinstance(op, MutexOp) for op in lowered(arch, [LowerKernelPass], vector=text).walk()) == count


@pytest.mark.parametrize("condition", ["True", "words[0, 0] == 0"])
def test_a_signal_keeps_the_order_that_a_mutex_gave_it(condition):
    """The signal is on V, which only the mutex puts after the store."""
    vector = (
        "if pl.get_subblock_idx() == 0:\n    pl.load(a, x, [0, 0]); flag(MTE2, MTE3)\n    "
        + locked("MTE3", "pl.store(out, a, [0, 0])")
        + f"if {condition}:\n    {locked('V', 'pass')}signal(V, 0)"
    )
    cube = "wait(MTE2, 0)\npl.load(l1, out, [0, 0])"
    with collect_remarks() as remarks:
        assert [Launch(cube, vector, arch=arch, checks="strict").found for arch in ARCHS] == [[], []]
    assert any("drains before each signal" in remark.message for remark in remarks) == (condition != "True")
    unlocked = vector.replace(locked("V", "pass"), "pass\n")
    assert [finding.kind for finding in Launch(cube, unlocked, arch="a2a3").findings] == ["race"]
