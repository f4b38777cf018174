"""No output replaces an input or a source file, and the report says which launches completed."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir import KernelError
from pypto_ir.sim.engine import scheduler
from pypto_ir.tools import opt, run

LAUNCH = "scale.mlir --sync complete --arg x=x.npy --arg row=0"


@pytest.fixture
def files(scale_ir):
    """Fill the current folder, and give a function that reads all of it."""
    np.save("x.npy", np.ones((8, 64), np.float32))
    for name in ("kernel.py", "other.py", "bare", "sizes.json", "kernel.cpp"):
        Path(name).write_text("[64]\n")
    Path("tool").write_text("#!/usr/bin/env python\n")
    Path("link.json").symlink_to("kernel.py")
    return lambda: {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (run, "--report kernel.py 64"),
        (run, "--report kernel.py other.py"),
        (run, "--report bare 64"),
        (run, "--report bare ./bare"),
        (run, "--report tool kernel.py"),
        (run, "--trace link.json other.py"),
        (run, "--report sizes.json kernel.py --sizes=sizes.json"),
        (run, f"{LAUNCH} --report scale.mlir"),
        (run, f"{LAUNCH} --save out=x.npy"),
        (run, f"{LAUNCH} --save out=kernel.py"),
        (run, f"{LAUNCH} --save out=new.npy --save x=new.npy"),
        (opt, "scale.mlir -o ./scale.mlir"),
        (opt, "scale.mlir -o kernel.py"),
        (opt, "scale.mlir -o kernel.cpp"),
    ],
)
def test_an_output_that_would_destroy_work_is_refused(files, capsys, command, words):
    before = files()
    assert command.main(words.split()) == 1
    assert "error: " in capsys.readouterr().err and files() == before


def test_options_refuse_a_source_file(files):
    before = files()
    with pytest.raises(KernelError, match="source or data file"), pypto_ir.options(report="kernel.py"):
        pass
    assert files() == before


def test_an_earlier_output_is_replaced(files, tool):
    for name in ("out.npy", "out.mlir", "report.txt"):
        Path(name).write_text("old")
    assert tool("run", *LAUNCH.split(), "--save", "out=out.npy", "--report", "report.txt").returncode == 0
    assert opt.main(["scale.mlir", "-o", "out.mlir"]) == 0
    assert (np.load("out.npy") == 2).all() and "tile.add" in Path("out.mlir").read_text()
    assert json.loads(Path("report.txt").read_text())["launches"][0]["completed"]


def test_the_report_says_which_launches_completed(tmp_path, monkeypatch):
    @pl.jit
    def racy(x: pl.Tensor[[8, 8], pl.DT_FP32], row: pl.DT_INT64):
        tile = pl.make_tile(pl.TileType([8, 8], pl.DT_FP32), addr=0)
        with pl.section_vector():
            pl.load(tile, x, [0, 0])
            pl.store(x, tile, [row, 0])

    @pl.jit
    def refused(x: pl.Tensor[[8, 8], pl.DT_FP32], row: pl.DT_INT64):
        assert row

    def interrupt(*_):
        raise KeyboardInterrupt

    x = np.ones((8, 8), np.float32)
    with pypto_ir.options(report=tmp_path / "r.json"):
        for kernel, row in (racy, 0), (racy, 99), (refused, 0):
            with pytest.raises(KernelError):
                kernel(x, row)
        monkeypatch.setattr(scheduler, "run", interrupt)
        with suppress(KeyboardInterrupt):
            racy(x, 0)
    launches = json.loads((tmp_path / "r.json").read_text())["launches"]
    assert [it["completed"] for it in launches] == [True, False, False, False]
