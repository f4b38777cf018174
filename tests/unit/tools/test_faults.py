"""What the commands say about a fault of ours, and about files and streams that are not as they should be."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.tools import opt

KERNEL = """\
import numpy as np
import pypto_ir.language as pl

@pl.jit
def 核(输出: pl.Tensor[[1], pl.DT_INT64]):
    with pl.section_vector():
        输出[0] = 7
"""
LAUNCH = "核(np.zeros(1, 'int64'))\n"
BREAK = "import pypto_ir.language.variant\npypto_ir.language.variant.LowerKernelPass = None\n"


@pytest.fixture(autouse=True)
def _no_tracebacks(monkeypatch):
    monkeypatch.delenv("PYPTO_IR_TRACEBACK", raising=False)


@pytest.mark.parametrize("name", ["run", "opt"])
def test_our_fault_under_a_script_is_one_line(tool, tmp_path, name):
    (tmp_path / "s.py").write_text(KERNEL + BREAK + LAUNCH, "utf-8")
    result = tool(name, "s.py")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "s.py:10: error: internal error in pypto-ir, at language/variant.py:" in line and "(TypeError: " in line


def test_the_traceback_can_be_had(scale_ir, monkeypatch, capsys):
    monkeypatch.setattr(LowerKernelPass, "apply", lambda *_: {}["key"])
    assert opt.main(["scale.mlir", "-p", "lower-kernel"]) == 1
    assert "(KeyError: 'key'); please report it" in capsys.readouterr().err
    monkeypatch.setenv("PYPTO_IR_TRACEBACK", "1")
    with pytest.raises(KeyError):
        opt.main(["scale.mlir", "-p", "lower-kernel"])


@pytest.mark.parametrize(
    "fault",
    [
        "np.ones(3).reshape(2, 2)",
        "import json; json.loads('')",
        "class Key:\n    A = TilingKeyField(1, [0])\n    def is_valid(self, key): return key[5]\n"
        "pl.jit(核, tiling_key=Key)[None, 1, {'A': 0}]",
    ],
    ids=["native", "library", "callback"],
)
def test_a_scripts_own_fault_keeps_its_traceback(tool, tmp_path, fault):
    text = f"from pypto_pro.runtime.tilingkey import TilingKeyField\n{KERNEL}{fault}\n"
    (tmp_path / "s.py").write_text(text, "utf-8")
    result = tool("run", "s.py")
    assert result.returncode == 1 and result.stderr.startswith("Traceback") and "internal" not in result.stderr


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("s.py", KERNEL.encode("utf-16"), "s.py: error: Python cannot read UTF-16"),
        ("s.py", KERNEL.encode("gbk"), "# coding: gbk"),
        ("s.py", b"x = 1\n\0", "s.py:2: error: this is not valid Python: it holds a NUL byte"),
        ("s.ipynb", b'{"cells": []}', "this is a notebook"),
        ("s.ir", b"builtin.module {\n}", "a name that ends in .mlir"),
        ("s.mlir", b"\n# a comment", "s.mlir:2: error: `#` is not followed by a name; start a comment with `//`"),
    ],
    ids=["utf-16", "gbk", "nul", "notebook", "ir", "python"],
)
def test_the_wrong_kind_of_file_is_named(tool, tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    result = tool("run", name)
    assert result.returncode == 1 and words in result.stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_ir_from_powershell(scale_ir, capsys, encoding):
    text = "\ufeff// 注释\n" + scale_ir.read_text()
    Path("wide.mlir").write_text(f"{text}// -----\nnonsense 上\n", encoding, newline="\r\n")
    assert opt.main(["scale.mlir"]) == 0
    plain = capsys.readouterr().out
    assert opt.main(["wide.mlir", "--split-input-file"]) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith(plain) and "   11 | nonsense 上" in printed.err


def test_chinese_names_on_an_ascii_command_line(tool, tmp_path):
    (tmp_path / "s.py").write_text(KERNEL, "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert tool("opt", "s.py", "--kernel", "核", "-o", "k.mlir", env=ascii_only).stderr == ""
    assert tool("run", "k.mlir", "--kernel", "核", "--save", "输出=out.npy", env=ascii_only).stderr == ""
    assert np.load(tmp_path / "out.npy").tolist() == [7]


@pytest.mark.parametrize(("words", "error"), [("s.py -o k.mlir >&-", ""), ("<&-", "standard input is closed")])
def test_a_closed_stream(tmp_path, words, error):
    (tmp_path / "s.py").write_text(KERNEL, "utf-8")
    command = ["sh", "-c", f'"$0" -m pypto_ir.tools.opt {words}', sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == bool(error) and error in done.stderr and "internal" not in done.stderr


@pytest.mark.parametrize("prefix", ["", "0x"])
def test_an_argument_too_long_to_print(tool, tmp_path, prefix):
    (tmp_path / "k.mlir").write_text("system.kernel @k(%n: index) {}")
    result = tool("run", "k.mlir", "--arg", f"n={prefix}{'9' * 5000}")
    assert result.stderr.startswith("k.mlir:1: error: ") and "thousands of digits" in result.stderr
