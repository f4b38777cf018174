"""Kernels that come from no file: standard input, a pipe and Python's prompt."""

import contextlib
import importlib.util
import os
import subprocess
import sys

import pytest

SCRIPT = """\
import numpy
import pypto_ir.language as pl

def 加(n):
    return n + 1

def make(step):
    @pl.jit
    def 核(
        out: pl.Tensor[[1], pl.DT_INT64],
        n: pl.DT_INT64,
    ):
        with pl.section_vector():
            out[0] = 加(n) * step
    return 核

out = numpy.zeros(1, 'int64')
report = make(2)(out, 6)
print('result', out[0])
"""
UTF8 = os.environ | {"PYTHONUTF8": "1"}


def python(*words, **keywords):
    return subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8", env=UTF8, **keywords)


def test_a_file_on_standard_input(tmp_path):
    (path := tmp_path / "script").write_text(SCRIPT, "utf-8-sig", newline="\r\n")
    with path.open() as stream:
        done = python("-", stdin=stream)
    assert done.stdout == "result 14\n", done.stderr


def test_a_pipe_into_python_is_refused_with_a_way_that_works():
    assert "<stdin>:8: error: the source of `核` cannot be read" in (refused := python("-", input=SCRIPT).stderr)
    assert "`pypto-run /dev/stdin`" in refused
    assert python("-m", "pypto_ir.tools.run", "/dev/stdin", input=SCRIPT).stdout == "result 14\n"


def test_a_pipe_into_pypto_opt():
    done = python("-m", "pypto_ir.tools.opt", "-f", "py", "-", input=SCRIPT.replace("* step", "* missing"))
    assert "<stdin>:14: error: `missing` is not defined" in done.stderr and "加(n) * missing" in done.stderr


@pytest.mark.skipif(not importlib.util.find_spec("readline"), reason="this Python keeps no history")
def test_the_prompt_uses_the_definition_that_ran(tmp_path):
    pty = pytest.importorskip("pty")
    later = (
        "first = 加\ndef 加(n):\n    return n - 1\n\n加 = first\nreport = make(3)(out, 6)\nprint('result', out[0])\n"
    )
    typed = (SCRIPT + later + "exit()\n").replace("加", "add").replace("核", "kernel")
    ours, theirs = pty.openpty()
    environment = UTF8 | {"HOME": str(tmp_path), "TERM": "dumb", "PYTHON_BASIC_REPL": "1"}
    with subprocess.Popen([sys.executable, "-q"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux ends a terminal so
            while part := terminal.read(4096):
                shown += part
    assert b"result 14" in shown and b"result 21" in shown, shown.decode()
