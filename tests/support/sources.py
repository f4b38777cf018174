"""Kernels given as text, for tests that generate them or expect them to be refused."""

import itertools
import linecache
import textwrap

import pypto_ir.language as pl

_numbers = itertools.count()


def define(source, /, **names):
    """Run `source` as a module that only linecache holds, and give its names."""
    return define_as(f"<generated {next(_numbers)}>", textwrap.dedent(source), names)


def define_as(file, text, names):
    """Run source as a module, under a file name that findings will show."""
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    module = {"pl": pl, **names}
    exec(compile(text, file, "exec"), module)
    return module
