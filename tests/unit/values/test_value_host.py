"""The host API that harnesses use: programs as classes, compiled folders, workers and callbacks."""

import ctypes
import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.value_programs import define, uniform

from pypto_ir import KernelError
from pypto_ir.language.value import runtime

X = uniform(8, 8)
PROGRAM = """
ROWS = pl.dynamic("ROWS")
MATRIX = pl.Tensor[[{rows}, 8], pl.FP32]

@pl.program
class main:
    @pl.function(type=pl.FunctionType.InCore)
    def scale(self, x: MATRIX, by: pl.Scalar[pl.FP32], out: pl.Out[MATRIX]):
        return pl.store(pl.load(x, [0, 0], [8, 8]) * by, [0, 0], out)

    @pl.function(type=pl.FunctionType.Orchestration)
    def device(self, x: MATRIX, out: pl.Out[MATRIX], by: pl.Scalar[pl.FP32]):
        x.bind_dynamic(0, ROWS)
        return self.scale(x, by * ROWS, out)
"""
HOST = """
    @pl.function(level=pl.Level.HOST, role=pl.Role.SubWorker)
    def look(out: MATRIX): ...

    @pl.function(level=pl.Level.HOST, role=pl.Role.Orchestrator)
    def host(self, x: MATRIX, out: pl.Out[MATRIX]):
        self.look(self.device(x, out, 0.25))
"""


@pytest.mark.parametrize("rows", ["8", "ROWS"])
def test_a_compiled_program_makes_the_outputs_that_a_call_leaves_out(rows):
    np.testing.assert_array_equal(runtime.run(define(PROGRAM.format(rows=rows)))(X, 0.5), X * 4)


def test_a_program_runs_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path))
    compiled = runtime.compile(define(PROGRAM.format(rows=8)), backend_type=runtime.BackendType.Ascend950)
    runtime.execute_compiled(compiled.output_dir, [X, out := np.zeros_like(X), ctypes.c_float(2)], platform="a5sim")
    np.testing.assert_array_equal(out, X * 16)
    with pytest.raises(ValueError, match="no program of this process"):
        runtime.execute_compiled(tmp_path, [])


def test_a_worker_keeps_tensors_and_calls_back():
    torch = pytest.importorskip("torch")
    compiled, seen = runtime.compile(define(PROGRAM.format(rows=8) + HOST)), []
    assert isinstance(compiled, runtime.DistributedCompiledProgram)
    assert [it.direction.name for it in compiled._get_metadata()[0]] == ["In", "Out"]
    with pytest.raises(ValueError, match="`look` has no body"):
        compiled.prepare()
    with compiled.prepare(callbacks={"look": lambda args: seen.append(args[0].copy())}) as worker:
        x, out = worker.alloc_stacked_tensor(torch.from_numpy(X)), worker.alloc_tensor([8, 8], torch.float32)
        worker(x, out)
        worker.copy_from((copy := np.zeros_like(X)).ctypes.data, out.data_ptr, out.nbytes)
    np.testing.assert_array_equal([*seen, copy], [X * 2] * 2)


def test_a_run_config_is_a_dataclass():
    assert {"platform", "backend_type"} <= {it.name for it in dataclasses.fields(runtime.RunConfig)}


def test_external_code_is_refused_at_its_call():
    main = define("@pl.jit.extern(source='k.cpp')\ndef outside(x): ...\n@pl.jit\ndef main(x):\n    outside(x)")
    with pytest.raises(KernelError, match=r"`outside` is external C\+\+"):
        main(X)


def test_a_missing_host_name_gets_a_message(tmp_path):
    (script := tmp_path / "script.py").write_text("from pypto import ir\nfrom pypto.runtime import ChipWorker\n")
    done = subprocess.run(
        [Path(sys.executable).with_name("pypto-run"), script], capture_output=True, text=True, check=False
    )
    assert "script.py:2: error: `ChipWorker` of the device's toolchain is not supported" in done.stderr
    assert "Traceback" not in done.stderr
