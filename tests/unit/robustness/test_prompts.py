"""Kernels that come from no file: standard input, a pipe and Python's prompt."""

import os
import subprocess
import sys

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


def test_a_pipe_into_python_is_refused_with_a_way_that_works():
    assert "<stdin>:8: error: the source of `核` cannot be read" in (refused := python("-", input=SCRIPT).stderr)
    assert "`pypto-run /dev/stdin`" in refused
    assert python("-m", "pypto_ir.tools.run", "/dev/stdin", input=SCRIPT).stdout == "result 14\n"


def test_a_pipe_into_pypto_opt():
    done = python("-m", "pypto_ir.tools.opt", "-f", "py", "-", input=SCRIPT.replace("* step", "* missing"))
    assert "<stdin>:14: error: `missing` is not defined" in done.stderr and "加(n) * missing" in done.stderr
