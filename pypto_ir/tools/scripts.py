"""Runs users' Python: as the main program for `pypto-run`, or to collect its kernels for `pypto-opt`."""

from __future__ import annotations

import builtins
import codecs
import linecache
import os
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source, find_spec
from io import StringIO
from types import CodeType, ModuleType, TracebackType
from typing import TYPE_CHECKING

from pypto_ir import compat
from pypto_ir.diagnostics import Finding, KernelError, SourceLocation, invalid
from pypto_ir.diagnostics.misuse import PACKAGE
from pypto_ir.scoped import shared_with_threads
from pypto_ir.tools.console import STDIN, read_input

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

MAX_SCRIPT_SIZE = 64 << 20
_RUNNERS = (
    os.path.dirname(__file__) + os.sep,
    runpy.run_module.__code__.co_filename,
    contextmanager.__code__.co_filename,
)


def run_script(path: str, arguments: Sequence[str]) -> None:
    """Run a script as `python path arguments...` would."""
    code = _compile(path, read_input(path, MAX_SCRIPT_SIZE))
    sys.argv = [path, *arguments]
    compat.install()
    with _own_traceback():
        _execute(code, "__main__")


def run_module(name: str, arguments: Sequence[str]) -> None:
    """Run a module as `python -m name arguments...` would."""
    sys.argv = ["-m", *arguments]
    _search_first(os.getcwd())
    compat.install()
    with _own_traceback():
        if not _is_runnable(name):
            raise invalid(
                "there is no such module to run; install it, or give a script's path", SourceLocation(name, 0)
            )
        runpy.run_module(name, run_name="__main__", alter_sys=True)


def _is_runnable(name: str) -> bool:
    try:
        spec = None if not name or name.startswith(".") else find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return False
    return spec is not None and (spec.submodule_search_locations is None or _is_runnable(f"{name}.__main__"))


def compile_script(path: str, source: bytes, wanted: str | None) -> ModuleOp:
    """Import a script, not as `__main__`, and give the IR of its kernels."""
    from xdsl.dialects.builtin import ModuleOp

    from pypto_ir.dialects.locations import file_location, located
    from pypto_ir.language.kernel import record_kernels
    from pypto_ir.passes.support.modules import combine
    from pypto_ir.tools.kernels import no_such_kernel

    code = _compile(path, source)
    stem = os.path.splitext(os.path.basename(path))[0]
    sys.argv = [path]
    compat.install()
    with _output_to_stderr(), _own_traceback(), record_kernels() as defined, shared_with_threads():
        stopped = _import_for_kernels(code, f"_{stem}" if stem in sys.modules else stem)
        kernels = [kernel for kernel in defined if wanted in (None, kernel.name, kernel.__name__)]
        if not kernels:
            if stopped is not None:
                raise stopped
            if wanted is not None:
                raise no_such_kernel(wanted, dict.fromkeys(kernel.name for kernel in defined), path)
            from pypto_ir.tools.absence import no_kernel

            raise no_kernel(path, source)
        modules = [module for kernel in kernels for module in kernel.launched_ir() or [kernel.to_ir()]]
    if stopped is not None:
        message = "a launch failed during the import, so kernels defined after it are left out; see it with pypto-run"
        print(Finding("warning", "warning", message, stopped.findings[0].locations[:1]), file=sys.stderr)
    return located(ModuleOp(combine(modules)), file_location(code.co_filename, 1))


def import_file(path: str) -> ModuleType:
    """Import a Python file of the user's, with its folder first on `sys.path` and its output on standard error."""
    code = _compile(path, read_input(path, MAX_SCRIPT_SIZE))
    name = os.path.splitext(os.path.basename(path))[0]
    while name in sys.modules:
        name += "_"
    with _own_traceback(), _output_to_stderr():
        _execute(code, name)
    return sys.modules[name]


def _import_for_kernels(code: CodeType, name: str) -> KernelError | None:
    """Import a script, and return the error of a top-level launch that fails, as its kernel's IR is still useful."""
    try:
        _execute(code, name)
    except KernelError as error:
        return error
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise invalid(
                f"the script exited during its import ({leaving.code}); move that code to its `__main__` block",
                SourceLocation(code.co_filename, 0),
            ) from None
    return None


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep what a script prints out of the IR, even if it comes from native code or a child process."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _compile(path: str, source: bytes) -> CodeType:
    if path.lower().endswith(".ipynb"):  # its JSON may pass for Python that does nothing
        fix = "run it in Jupyter after pypto_ir.compat.install(), or export it as a script"
        raise invalid(f"this is a notebook, not a script; {fix}", SourceLocation(path, 0))
    file = path if path == STDIN else os.path.abspath(path)
    try:
        code = compile(source, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise _not_python(path, source, error) from None
    except (RecursionError, MemoryError):
        raise invalid("this is nested too deeply for Python; flatten it", SourceLocation(path, 0)) from None
    if not os.path.isfile(file):  # a pipe, which the front end could not read again
        with suppress(SyntaxError, ValueError):
            linecache.cache[file] = (len(source), None, StringIO(decode_source(source)).readlines(), file)
    return code


def _not_python(path: str, source: bytes, error: SyntaxError | ValueError) -> KernelError:
    cause, line = getattr(error, "msg", str(error)), getattr(error, "lineno", None) or 0
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return invalid("Python cannot read UTF-16 or UTF-32; save this file as UTF-8", SourceLocation(path, 0))
    if b"\0" in source:
        line = source.count(b"\n", 0, source.index(b"\0")) + 1
        cause, fix = "it holds a NUL byte", "remove that, or give a text file"
    elif "codec can't decode" in cause:
        fix = "save it as UTF-8, or name its encoding in a first line such as `# coding: gbk`"
    elif re.search(rb"(?m)^\s*(builtin\.module|system\.kernel|interp\.program|func\.func) [@{]", source):
        fix = "if it is IR, give it a name that ends in .mlir"
    else:
        fix = "correct it"
    return invalid(f"this is not valid Python: {cause}; {fix}", SourceLocation(path, line))


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _execute(code: CodeType, name: str) -> None:
    module = sys.modules[name] = ModuleType(name)
    path = code.co_filename
    vars(module).update(__file__=path, __cached__=None, __loader__=SourceFileLoader(name, path), __builtins__=builtins)
    _search_first(os.path.dirname(os.path.realpath(path)))
    exec(code, vars(module))


def _missing_upstream_name(error: ImportError) -> str | None:
    """Return the message for an import of a part of `pypto` that is not provided."""
    module = error.name or ""
    if not module.startswith(("pypto.", "pypto_ir.language.value", "pypto_ir.compat.pypto")):
        return None
    name = module if isinstance(error, ModuleNotFoundError) else error.msg.split("'")[1]
    return f"`{name}` of the device's toolchain is not supported; docs/value-language.md lists the host API"


@contextmanager
def _own_traceback() -> Iterator[None]:
    """Report an exception in users' code as Python would, without our frames, and exit with status 1."""
    try:
        yield
    except (KernelError, BrokenPipeError):
        raise
    except Exception as error:
        from pypto_ir.tools import faults

        if faults.is_ours(error):
            raise
        if isinstance(error, ImportError) and (missing := _missing_upstream_name(error)):
            lines = [it for it in faults.entries_of(error) if not faults.file_of(it).startswith((PACKAGE, "<"))]
            raise invalid(missing, SourceLocation(faults.file_of(lines[-1]), lines[-1].tb_lineno)) from None
        sys.stdout.flush()
        hidden = (*_RUNNERS, PACKAGE) if faults.is_deliberate(error) else _RUNNERS
        trimmed = None
        for entry in reversed(faults.entries_of(error)):
            if not faults.file_of(entry).startswith(hidden):
                trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        sys.excepthook(type(error), error, error.with_traceback(trimmed).__traceback__)
        sys.exit(1)
