import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.repository import EXAMPLES

SUITE = """\
import numpy as np
import pypto_pro.language as pl
import pytest

Block = pl.Tensor[[8, 64], pl.DT_FP32]

@pl.jit
def racy(x: Block, out: Block):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.store(out, tile, [0, 0])

@pytest.mark.parametrize("value", [1, 2])
def test_copy(value):
    out = np.zeros((8, 64), np.float32)
    racy(np.full_like(out, value), out)
    assert (out == value).all()
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "conftest.py").write_text("import pypto_pro.language\n")
    (tmp_path / "test_kernel.py").write_text(SUITE)


def launches(path):
    return json.loads(path.read_text())["launches"]


def test_a_race_fails_the_test(python, suite):
    result = python("-m", "pytest", "--pypto")
    assert "2 failed" in result.stdout and "error: race" in result.stdout
    assert "pl.load(tile, x, [0, 0])" in result.stdout and "launch.py" not in result.stdout


def test_a_race_in_a_unittest_case_has_a_short_traceback(python, suite, tmp_path):
    (tmp_path / "test_case.py").write_text(
        "import unittest, test_kernel\n"
        "class Case(unittest.TestCase):\n"
        "    def test_copy(self):\n"
        "        test_kernel.test_copy(1)\n"
    )
    result = python("-m", "pytest", "--pypto", "test_case.py")
    assert "1 failed" in result.stdout and "error: race" in result.stdout and "launch.py" not in result.stdout


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_passing_tests_show_each_warning_once_and_their_profiles(python, suite, workers):
    shown = python("-m", "pytest", workers, "--pypto-checks=warn", "--pypto-profile").stdout
    profiles, _, warnings = shown.partition("pypto warnings")
    assert "2 passed" in warnings and warnings.count("warning: race") == 1
    assert "test_kernel.py::test_copy[1]" in warnings and profiles.count("modelled cycles") == 2


def test_the_options_reach_xdist_workers(python, suite, tmp_path):
    result = python("-m", "pytest", "-n2", "--pypto-sync=complete", "--pypto-report=r.json", "--pypto-trace=t.json")
    assert "2 passed" in result.stdout and "pypto warnings" not in result.stdout
    assert [(launch["kernel"], launch["findings"]) for launch in launches(tmp_path / "r.json")] == [("racy", [])] * 2
    assert sorted(path.name for path in tmp_path.glob("t*.json")) == ["t.gw0.json", "t.gw1.json"]


def test_a_wrong_option_is_a_usage_error(python):
    result = python("-m", "pytest", "--pypto-checks=some")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR and "use one of default, warn" in result.stderr


def test_without_the_option_pytest_loads_only_the_plug_in(python, tmp_path):
    (tmp_path / "test_idle.py").write_text(
        "import sys\n"
        "def test_idle():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('pypto', 'xdsl'))}\n"
        "    assert loaded == {'pypto_ir', 'pypto_ir.pytest_plugin'}\n"
    )
    assert "1 passed" in python("-m", "pytest").stdout


def test_xdsl_finds_our_parts_without_loading_them(python):
    result = python("-c", "import sys, xdsl.universe as u; u.Universe.get_multiverse(); print(*sys.modules)")
    loaded = {name for name in result.stdout.split() if name.startswith(("pypto_ir.", "numpy", "llvmlite"))}
    assert loaded == {f"pypto_ir.{name}" for name in ("universe", "dialects", "passes", "emit")}


def test_all_dialects_and_passes_load_neither_llvm_nor_torch(python):
    load_all = "[load() for load in (*u.all_dialects.values(), *u.all_passes.values())]"
    result = python("-c", f"import sys; from pypto_ir.universe import UNIVERSE as u; {load_all}; print(*sys.modules)")
    loaded = set(result.stdout.split())
    assert {"pypto_ir.dialects.vf.function", "pypto_ir.passes.lower_kernel"} <= loaded
    assert not loaded & {"llvmlite", "torch", "pypto_ir.frontend", "pypto_ir.sim"}


PLUG_IN = """\
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.passes import ModulePass
from xdsl.universe import Universe

class HelloPass(ModulePass):
    name = "hello"

    def apply(self, context, module):
        print("hello from a plug-in")

def scan():
    from foreign_op import SCAN
    return SCAN

@irdl_attr_definition
class Mark(ParametrizedAttribute):
    name = "mark.value"

@irdl_attr_definition
class Kind(ParametrizedAttribute, TypeAttribute):
    name = "kind.type"

dialects = {"scan": scan, "mark": lambda: Dialect("mark", [], [Mark]), "kind": lambda: Dialect("kind", [], [Kind])}
UNIVERSE = Universe(all_dialects=dialects, all_passes={"hello": lambda: HelloPass})
"""
EMBEDDER = """\
from pypto_ir import embed
module = embed.parse(open("scan.mlir").read())
embed.run_passes(module, "hello,lower-kernel")
print(embed.to_text(module))
"""


@pytest.fixture
def plug_in(tmp_path):
    from examples.embedding.foreign_op import KERNEL

    (record := tmp_path / "scan-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: scan\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[xdsl.universe]\nscan = plug_in:UNIVERSE\n")
    (tmp_path / "plug_in.py").write_text(PLUG_IN)
    (tmp_path / "scan.mlir").write_text(KERNEL.replace("xfp32>) {", 'xfp32>) attributes {sync = "complete"} {'))
    shutil.copy(EXAMPLES / "embedding/foreign_op.py", tmp_path)


@pytest.mark.parametrize(
    "program",
    [EMBEDDER, "from pypto_ir.tools.opt import main; main()", "from xdsl.tools.xdsl_opt import main; main()"],
    ids=["embed", "pypto-opt", "xdsl-opt"],
)
def test_another_packages_dialect_and_pass_work_with_ours(python, plug_in, program):
    result = python("-c", program, "scan.mlir", "-p", "hello,lower-kernel")
    for expected in ("hello from a plug-in", "interp.issue V scan.prefix_sum", "pipe.sync_src V -> MTE3"):
        assert expected in result.stdout, result.stderr


def test_pypto_opt_loads_a_plug_in_from_a_file(python, plug_in, tmp_path):
    shutil.rmtree(tmp_path / "scan-1.dist-info")
    flags = ["--load-pass-plugin", "plug_in.py", "-p", "hello,lower-kernel"]
    result = python("-m", "pypto_ir.tools.opt", "scan.mlir", *flags)
    assert "hello from a plug-in" in result.stdout and "interp.issue V scan.prefix_sum" in result.stdout, result.stderr


def test_pypto_run_has_another_packages_ops_types_and_attributes(python, plug_in, tmp_path):
    path = tmp_path / "scan.mlir"
    path.write_text(f"builtin.module attributes {{a = #mark.value, b = !kind.type}} {{\n{path.read_text()}}}")
    np.save(tmp_path / "x.npy", np.ones((64, 128), np.float32))
    result = python("-m", "pypto_ir.tools.run", "scan.mlir", "--arg", "x=x.npy", "--save", "y=y.npy")
    assert result.returncode == 0, result.stderr
    assert (np.load(tmp_path / "y.npy") == np.arange(128, 0, -1)).all()


def test_the_launches_of_a_worker_that_crashes_are_kept(python, suite, tmp_path):
    (tmp_path / "test_crash.py").write_text(
        "import os, threading, pypto_ir.sim.launch, test_kernel\n"
        "def test_crash():\n"
        "    (thread := threading.Thread(target=test_kernel.test_copy, args=[1])).start()\n"
        "    thread.join()\n"
        "    pypto_ir.sim.launch.Simulation.drive = lambda *_: os._exit(1)\n"
        "    test_kernel.test_copy(2)\n"
    )
    result = python("-m", "pytest", "-n1", "--pypto-sync=complete", "--pypto-report=r.json", "test_crash.py")
    assert "crashed" in result.stdout
    assert [(it["completed"], it["findings"]) for it in launches(tmp_path / "r.json")] == [(True, []), (False, [])]


def test_a_report_never_replaces_a_test(python, suite, tmp_path):
    result = python("-m", "pytest", "--pypto-report", "test_kernel.py")
    assert "would replace" in result.stderr and (tmp_path / "test_kernel.py").read_text() == SUITE
