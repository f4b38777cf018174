"""Orchestration on a device and on the host, and the ways to call an entry."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.repository import EXAMPLES, load_script
from support.value_programs import PLATFORMS, config, define, run_strictly, scoped, uniform

import pypto_ir
from pypto_ir.language.value.runtime import DistributedConfig, RunConfig

EXAMPLE = EXAMPLES / "hello_rank.py"
DOUBLE = "pl.store(pl.load(x, [0, 0], [8, 8]) * 2.0, [0, 0], out)"


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_hello_rank(ranks, platform):
    x = uniform(ranks, 16, 64)
    y = np.zeros_like(x)
    run_strictly(load_script(EXAMPLE).on_host, x, y, platform=platform, ranks=ranks)
    np.testing.assert_array_equal(y, x + np.arange(ranks, dtype=np.float32)[:, None, None])


def test_tasks_pass_data_through_a_created_tensor_and_strided_slices():
    main = define("""
        @pl.jit.inline
        def squared(tile):
            return tile * tile

        @pl.jit.incore
        def scale(x: pl.Tensor, factor: pl.Scalar[pl.FP32], out: pl.Out[pl.Tensor]):
            return pl.store(squared(pl.load(x, [0, 0], x.shape)) * factor, [0, 0], out)

        @pl.jit
        def main(x: pl.Tensor[[16, 32], pl.FP32], out: pl.Out[pl.Tensor]):
            between = pl.create_tensor([16, 32], dtype=pl.FP32)
            for half in pl.range(2):
                scale(x[:, half * 16 : half * 16 + 16], half + 0.5, pl.slice(between, [16, 16], [0, 16 * half]))
            rows = 4
            for step in pl.parallel(4):
                top = step * rows
                with pl.at(level=pl.Level.CORE_GROUP):
                    out = pl.store(pl.load(between, [top, 0], [rows, 32]) + 1.0, [top, 0], out)
            return out, between
    """)
    x, out = uniform(16, 32), np.zeros((16, 32), np.float32)
    same, between = run_strictly(main, x, out)
    assert same is out
    np.testing.assert_allclose(between, x * x * np.repeat([0.5, 1.5], 16), rtol=1e-6)
    np.testing.assert_array_equal(out, between + 1)
    assert len(main.launched_ir()) == 2


def test_overlapping_arguments_are_ordered():
    x = uniform(8, 8)
    before = x.copy()
    run_strictly(scoped(f"{DOUBLE}\npl.store(pl.load(y, [0, 0], [8, 8]) + 1.0, [0, 0], out)"), x, x, x)
    np.testing.assert_array_equal(x, before * 2 + 1)


@pytest.mark.parametrize("on_host", [False, True])
def test_allreduce(on_host):
    main = define(f"""
        @pl.jit
        def stage(x: pl.Tensor, data: pld.DistributedTensor, signal: pld.DistributedTensor):
            with pl.at(level=pl.Level.CORE_GROUP):
                data = pl.store(pl.load(x, [0, 0], [8, 8]), [0, 0], data)
                if not {on_host}:
                    data = pld.tensor.allreduce(data, signal, op=pld.ReduceOp.Max)

        @pl.jit
        def fetch(data: pld.DistributedTensor, out: pl.Out[pl.Tensor]):
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.store(pl.load(data, [0, 0], [8, 8]), [0, 0], out)

        @pl.jit.host
        def main(x: pl.Tensor, out: pl.Out[pl.Tensor]):
            buffer = pld.alloc_window_buffer(64 * pl.FP32.get_byte())
            data = pld.window(buffer, [8, 8], dtype=pl.FP32)
            flags = pld.alloc_window_buffer([pld.world_size(), 1], dtype=pl.INT32)
            for r in pl.range(pld.world_size()):
                stage(x[r], data, pld.window(flags, [pld.world_size(), 1], dtype=pl.INT32), device=r)
            if {on_host}:
                data = pld.tensor.allreduce(data, op=pld.ReduceOp.Max)
            for r in pl.range(pld.world_size()):
                fetch(data, out[r], device=r)
    """)
    x, out = uniform(3, 8, 8), np.zeros((3, 8, 8), np.float32)
    run_strictly(main, x, out, ranks=3)
    np.testing.assert_array_equal(out, np.broadcast_to(x.max(0), x.shape))


def test_compile_runs_nothing_and_writes_ir_on_demand(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path))
    main, x, out = scoped(DOUBLE), uniform(8, 8), np.zeros((8, 8), np.float32)
    compiled = main.compile(x, x, out, config=config("a2a3sim"))
    assert main.compile(x, x, out, config=config("a2a3sim")) is compiled
    assert not out.any()
    assert not list(tmp_path.iterdir())
    assert "a2a3" in (compiled.output_dir / "kernels.mlir").read_text()
    assert "interp.program" in str(main.lower(x, x, out))
    assert [it.func_type.name for it in main.lower(x, x, out).functions.values()] == ["Orchestration", "AIV"]
    with pytest.raises(ValueError, match="was compiled for"):
        compiled(x, x, out, config=config("a5sim"))
    compiled(x, x, out)
    np.testing.assert_array_equal(out, x * 2)


def test_report_and_trace_cover_the_tasks(tmp_path):
    x = uniform(8, 8)
    with pypto_ir.options(report=tmp_path / "report.json", trace=tmp_path / "trace.json"):
        scoped(DOUBLE)(x, x, x.copy())
    (launch,) = json.loads((tmp_path / "report.json").read_text())["launches"]
    assert launch["kernel"] == "main"
    assert launch["cycles"] > 0
    assert "mul" in (tmp_path / "trace.json").read_text()


def test_configurations_are_checked():
    x = uniform(8, 8)
    with pytest.raises(NotImplementedError, match=r"real hardware.*a5sim"):
        scoped(DOUBLE)(x, x, x, config=RunConfig(platform="a5"))
    with pytest.raises(TypeError, match="unexpected keyword argument 'skip_ptoas'"):
        scoped(DOUBLE).compile(skip_ptoas=True)
    with pytest.raises(ValueError, match="a2a3sim"):
        RunConfig(platform="gpu")
    for ids in ([], [-1], [1, 1]):
        with pytest.raises(ValueError, match="distinct ids"):
            DistributedConfig(device_ids=ids)


def test_pypto_opt_shows_the_kernels_under_upstream_names(tmp_path):
    script = tmp_path / "script.py"
    text = EXAMPLE.read_text().replace("pypto_ir.language.value.runtime", "pypto.runtime")
    script.write_text(text.replace("pypto_ir.language.value", "pypto.language"))
    command = [Path(sys.executable).with_name("pypto-opt"), script]
    assert "system.kernel @shift" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
