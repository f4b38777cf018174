import os
from pathlib import Path

import pytest

from pypto_ir.tools.opt import main

ASCII_LOCALE = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
SCRIPT = """\
import os
import pypto_pro.language as pl

@pl.jit()
def first(x: pl.Tensor[[1], pl.DT_INT32]):
    with pl.section_vector():
        pl.setval(x, 0, 1)

@pl.jit()
def second(x: pl.Tensor[[1], pl.DT_INT32]):
    with pl.section_vector():
        pl.setval(x, 0, 2)

print("chatter")
os.write(1, b"native chatter")
if __name__ == "__main__":
    raise SystemExit("ran as the main program")
"""


def test_a_failure_leaves_the_output_file_alone(scale_ir, capsys):
    scale_ir.write_text(scale_ir.read_text().replace("tile.add %t, %t, %t", "tile.add %t, %t, %x"))
    Path("out.mlir").write_text("precious")
    assert main(["scale.mlir", "-o", "out.mlir"]) == 1
    out, err = capsys.readouterr()
    assert err.startswith("scale.mlir:5: error: tile.add") and "\n\n" not in err and not out
    assert Path("out.mlir").read_text() == "precious"
    assert sorted(os.listdir()) == ["out.mlir", "scale.mlir"]


def test_the_output_may_be_behind_a_link(scale_ir):
    (output := Path("out.mlir")).write_text("old")
    Path("link.mlir").symlink_to(output)
    output.chmod(0o640)
    assert main(["scale.mlir", "-p", "lower-kernel", "-o", "link.mlir"]) == 0
    assert "interp.program @scale" in output.read_text()
    assert Path("link.mlir").is_symlink() and output.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["absent.mlir"], "absent.mlir: error: cannot read this file: No such file"),
        (["absent.py"], "absent.py: error: cannot read this file: No such file"),
        (["."], ".: error: cannot read this file"),
        (["scale.mlir", "-o", "no/out.mlir"], "no/out.mlir: error: cannot write"),
        (["scale.mlir", "-t", "riscv-asm"], "scale.mlir:1: error: riscv-asm cannot handle this IR"),
        (["scale.mlir", "--kernel", "k"], "scale.mlir: error: there is no kernel `k`; use one of scale"),
    ],
)
def test_wrong_input(scale_ir, capsys, arguments, start):
    assert main(arguments) == 1
    assert capsys.readouterr().err.startswith(start)


@pytest.mark.parametrize(
    "arguments",
    [["-p", "absent"], ["-p", "lower-kernel{absent=1}"], ["-p", "cse{"], ["-t", "absent"], ["-t", "{"], ["--sync=x"]],
)
def test_wrong_usage(scale_ir, capsys, arguments):
    with pytest.raises(SystemExit) as caught:
        main(["scale.mlir", *arguments])
    assert caught.value.code == 2
    assert "pypto-opt: error:" in capsys.readouterr().err


def test_sync_cannot_change_a_lowered_program(scale_ir, capsys):
    assert main(["scale.mlir", "-p", "lower-kernel", "-o", "low.mlir"]) == 0
    assert main(["low.mlir", "--sync", "complete"]) == 1
    assert "cannot change a lowered program" in capsys.readouterr().err


@pytest.mark.parametrize(("flag", "words"), [("--version", "pypto-opt 0."), ("--help", "lower-kernel")])
def test_help_and_version(capsys, flag, words):
    with pytest.raises(SystemExit) as caught:
        main([flag])
    assert caught.value.code == 0 and words in capsys.readouterr().out


def test_list_passes(capsys):
    assert main(["--list-passes"]) == 0
    listed = capsys.readouterr().out
    assert "\nlower-kernel " in "\n" + listed and "canonicalize" in listed


def test_top_level_launches_give_variants_even_if_one_fails(tool, tmp_path):
    launches = "import numpy as np\nfor size in (3, 5):\n    first(np.zeros(size, np.int32))\nfirst()\n"
    (tmp_path / "s.py").write_text(SCRIPT.replace("[[1]", "[[pl.STATIC]", 1) + launches)
    result = tool("opt", "s.py")
    assert result.returncode == 0 and "warning: a launch failed" in result.stderr
    assert "@first(%x: !tile.tensor<3xint32>" in result.stdout and "@second(" in result.stdout
    assert "@first_2(%x: !tile.tensor<5xint32>" in result.stdout


def test_a_script_is_imported_and_its_output_kept_out_of_the_ir(tool, tmp_path):
    (tmp_path / "两 kernels.py").write_bytes(b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode())
    flags = ["--kernel", "second", "--sync", "complete", "--print-debuginfo"]
    result = tool("opt", "两 kernels.py", *flags, env=ASCII_LOCALE)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("builtin.module {\n  system.kernel @second(")
    assert "sync = complete" in result.stdout and "@first" not in result.stdout and "chatter" not in result.stdout
    assert "native chatter" in result.stderr
    assert '\\E4\\B8\\A4 kernels.py":12:' in result.stdout


def test_an_error_quotes_its_line_in_any_locale(tool, tmp_path):
    (tmp_path / "核.py").write_text("lock()  # 锁", encoding="utf-8")
    pieces = [f'pipe.mutex_lock ALL, [0] loc("{name}":1:1)' for name in ("核.py", "a\\00b")]
    flags = ["--split-input-file", "--verify-diagnostics"]
    result = tool("opt", *flags, input="\n// -----\n".join(pieces), env=ASCII_LOCALE)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("核.py:1: error:") and "1 | lock()  # 锁" in result.stdout


@pytest.mark.parametrize(
    ("around", "words"),
    [("def build():", "only a call of `build` makes `kernel`"), ("if __name__ == '__main__':", "is in its `__main__`")],
)
def test_why_an_import_defines_no_kernel(tool, tmp_path, around, words):
    kernel = "    @pl.jit(auto_sync=True)\n    def kernel(n: pl.DT_INT64): pass"
    (tmp_path / "s.py").write_text(f"import pypto_ir.language as pl\n{around}\n{kernel}\n")
    error = tool("opt", "s.py").stderr
    assert error.startswith("s.py:4: error: ") and words in error
