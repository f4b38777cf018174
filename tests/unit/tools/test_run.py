import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pypto_ir import KernelError
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.tools import opt, run
from pypto_ir.tools.programs import run_file

X = np.arange(16 * 64, dtype=np.float32).reshape(16, 64)
COPY = """\
import numpy as np
import pypto_pro.language as pl

@pl.jit()
def copy(x: pl.Tensor[[8, 64], pl.DT_FP32], out: pl.Tensor[[8, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.store(out, tile, [0, 0])

def test_copy():
    out = np.zeros((8, 64), np.float32)
    copy(np.ones((8, 64), np.float32), out)
    assert out.all()
"""


def test_a_printed_program_runs_with_npy_arguments(scale_ir, tool):
    np.save("x.npy", X)
    assert opt.main(["scale.mlir", "--sync", "complete", "-p", "lower-kernel", "-o", "low.mlir"]) == 0
    arguments = ["--arg", "x=x.npy", "--arg", "row=3", "--save", "out=out.npy", "--report", "report.json"]
    result = tool("run", "--checks", "strict", "low.mlir", "--block-dim", "2", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_array_equal(np.load("out.npy"), 2 * X[3:11])
    (launch,) = json.loads(Path("report.json").read_text())["launches"]
    assert (launch["kernel"], launch["block_num"], launch["findings"]) == ("scale", 2, []) and launch["cycles"] > 0


def test_ir_runs_from_any_stage(scale_ir):
    np.save("x.npy", np.asfortranarray(X.astype(">f4")))
    for count, stage in enumerate(LowerKernelPass().stages()):
        assert opt.main(["scale.mlir", "--sync", "complete", "-p", stage.name, "-o", "next.mlir"]) == 0
        os.replace("next.mlir", "scale.mlir")
        run_file("scale.mlir", None, {}, 1, ["x=x.npy", f"row={count % 9}"], ["out=out.npy"])
        np.testing.assert_array_equal(np.load("out.npy"), 2 * X[count % 9 :][:8], stage.name)


def test_a_func_runs_as_a_kernel(scale_ir):
    text = scale_ir.read_text().replace("system.kernel", "func.func").replace("  }\n}", "  }\n  func.return\n}")
    scale_ir.write_text(text)
    np.save("x.npy", X)
    run_file("scale.mlir", "scale", {"sync": "complete"}, 1, ["x=x.npy", "row=0x2"], ["out=out.npy"])
    np.testing.assert_array_equal(np.load("out.npy"), 2 * X[2:10])


def test_bf16_goes_through_npy_files(scale_ir):
    scale_ir.write_text(scale_ir.read_text().replace("fp32", "bf16").replace("tile.add %t, %t, %t", ""))
    x = X.astype(ml_dtypes.bfloat16)
    np.save("x.npy", x)
    run_file("scale.mlir", None, {"sync": "complete"}, 1, ["x=x.npy", "row=8"], ["out=out.npy"])
    np.testing.assert_array_equal(np.load("out.npy").view(x.dtype), x[8:])


@pytest.mark.parametrize(
    ("arguments", "place", "words"),
    [
        (["x=x.npy"], "scale.mlir:1", "`row` is missing"),
        (["x=x.npy", "row=0", "y=1"], "scale.mlir:1", "no such argument; it has x, out, row"),
        (["x=x.npy", "row=0", "row=1"], "scale.mlir:1", "twice"),
        (["x=x.npy", "row"], "scale.mlir:1", "NAME=VALUE"),
        (["x=x.npy", "row=first"], "scale.mlir:1", "give a number"),
        (["x=x.npy", "row=1.5"], "scale.mlir:1", "row"),
        (["x=3", "row=0"], "scale.mlir:1", "give a .npy file"),
        (["x=absent.npy", "row=0"], "absent.npy", "No such file"),
        (["x=scale.mlir", "row=0"], "scale.mlir", "not a .npy array"),
        (["x=objects.npy", "row=0"], "objects.npy", "not a .npy array"),
        (["x=narrow.npy", "row=0"], "scale.mlir:1", "64"),
        (["x=halves.npy", "row=0"], "scale.mlir:1", "16"),
        (["x=x.npy", "row=12"], "scale.mlir:4", "out-of-bounds"),
    ],
)
def test_a_wrong_argument_is_located_and_saves_nothing(scale_ir, arguments, place, words):
    for name, array in {"x": X, "narrow": X[:, :5], "halves": X.astype("f2"), "objects": np.array([None])}.items():
        np.save(f"{name}.npy", array)
    with pytest.raises(KernelError) as caught:
        run_file("scale.mlir", None, {"sync": "complete"}, 1, arguments, ["out=out.npy"])
    text = str(caught.value)
    assert text.startswith(f"{place}: error: ") and words in text.splitlines()[0] and "\n\n" not in text
    assert not Path("out.npy").exists()


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("absent.py", None, "absent.py"),
        ("syntax.py", "x = 1\ndef (:\n", "syntax.py:2"),
        ("wrong.mlir", "system.kernel @k() {\n  pipe.barrier W\n}", "wrong.mlir:2"),
        ("kernel.py", COPY.replace("x, [0, 0]", "x, [0]") + "test_copy()", "kernel.py:8"),
        ("argument.py", COPY + "copy(np.ones(3), np.ones(3))", "argument.py:"),
    ],
    ids=["missing file", "syntax", "IR", "kernel", "argument"],
)
def test_wrong_input_gets_one_located_paragraph(tool, tmp_path, name, text, place):
    if text is not None:
        (tmp_path / name).write_text(text)
    result = tool("run", name)
    assert result.returncode == 1
    assert place in result.stderr.split(" error: ")[0]
    assert "Traceback" not in result.stderr and "\n\n" not in result.stderr


def test_a_script_runs_as_under_python(tool, tmp_path):
    (tmp_path / "a folder").mkdir()
    (tmp_path / "a folder/show.py").write_text(
        "import sys, __main__\nprint(sys.argv, sys.path[0], __name__, __file__, vars(__main__) is globals())\nexit(7)"
    )
    words = ["a folder/show.py", "--sync", "--", "-m", "--help"]
    python = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
    result = tool("run", "--cores", "2", *words)
    assert (result.returncode, result.stdout) == (7, python.stdout)


def test_a_traceback_has_only_the_scripts_frames(tool, tmp_path):
    (tmp_path / "s.py").write_text("import pypto_ir\nwith pypto_ir.options(sync='no'):\n    pass")
    result = tool("run", "s.py")
    assert result.returncode == 1
    assert 's.py", line 2' in result.stderr and "ValueError" in result.stderr and "pypto_ir/" not in result.stderr


def test_the_report_is_written_when_a_check_fails(tool, tmp_path):
    (tmp_path / "s.py").write_text(COPY + "import os; os.chdir('..'); test_copy()")
    result = tool("run", "--report", "report.json", "s.py")
    assert result.returncode == 1 and "error: race" in result.stderr and "Traceback" not in result.stderr
    (launch,) = json.loads((tmp_path / "report.json").read_text())["launches"]
    (race,) = launch["findings"]
    assert (race["kind"], {place["line"] for place in race["locations"]}) == ("race", {8, 9})


def test_pytest_runs_with_the_options(tool, tmp_path):
    (tmp_path / "test_copy.py").write_text(COPY)
    result = tool("run", "--sync=complete", "--report=report.json", "-m", "pytest", "-q", "--disable-plugin-autoload")
    assert result.returncode == 0, result.stdout
    assert [launch["kernel"] for launch in json.loads((tmp_path / "report.json").read_text())["launches"]] == ["copy"]


def test_a_missing_module(tool):
    result = tool("run", "-m", "absent.module")
    assert result.returncode == 1 and result.stderr.startswith("absent.module: error: there is no such module")


def test_ctrl_c_ends_cleanly(tool, tmp_path):
    (tmp_path / "s.py").write_text("raise KeyboardInterrupt")
    result = tool("run", "s.py")
    assert (result.returncode, result.stderr) == (130, "interrupted\n")


def test_a_closed_pipe_ends_cleanly(tmp_path):
    (tmp_path / "s.py").write_text("while True: print('line')")
    command = [sys.executable, "-m", "pypto_ir.tools.run", tmp_path / "s.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    "words", [[], ["-m"], ["--cores", "0", "s.py"], ["--arg", "x=1", "s.py"], ["k.mlir", "x"], ["--sync=x", "s.py"]]
)
def test_wrong_usage(capsys, words):
    with pytest.raises(SystemExit) as caught:
        run.main(words)
    assert caught.value.code == 2 and "pypto-run: error:" in capsys.readouterr().err
