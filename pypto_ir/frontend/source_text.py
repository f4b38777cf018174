"""Finds a function's closure and its source text, even if the file has been edited since it was imported."""

import __future__

import ast
import inspect
import linecache
import sys
import time
import warnings
from contextlib import suppress
from functools import lru_cache
from io import StringIO
from types import CodeType, FunctionType
from typing import Any

from pypto_ir.frontend.values import Refusal

_TRUSTED_UNTIL = time.time()
"""The time of our import. A file that was written later is checked against the function's bytecode."""
_versions: dict[str, list[Any]] = {}
"""The entries that `linecache` has held for each file, oldest first."""
_SHARED_NAMES = ("<string>", "<stdin>")
"""The file names that unrelated pieces of code share."""


def keep_source(function: FunctionType) -> None:
    """Read a function's file now, as the module is imported. Its translation may come much later."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    linecache.getlines(file, function.__globals__)
    if len(entry := linecache.cache.get(file, ())) > 1:
        known = _versions.setdefault(file, [])
        if not known or known[-1][1:3] != entry[1:3]:
            known.append(entry)


def source_text(function: FunctionType) -> str:
    code, file = function.__code__, function.__code__.co_filename
    keep_source(function)
    versions = _versions.get(file)
    if not versions or file in _SHARED_NAMES:
        return _typed_text(function)
    # A notebook's cell has no file time. A function whose asserts pytest has rewritten matches no source text.
    is_rewritten = "@pytest_ar" in code.co_names
    if len(versions) == 1 and (is_rewritten or (versions[0][1] or 0) < _TRUSTED_UNTIL):
        return "".join(versions[0][2])
    for entry in reversed(versions):
        if _compiles_to(text := "".join(entry[2]), code):
            linecache.cache[file] = entry  # for findings to quote
            return text
    if is_rewritten or versions[-1][1] is None:
        return "".join(versions[-1][2])
    raise Refusal(f"{file} has changed since `{code.co_name}` was imported from it; reload the module, or restart")


def _typed_text(function: FunctionType) -> str:
    """Return the source of a function that came from no file, where other code may have the same file name."""
    code, file = function.__code__, function.__code__.co_filename
    texts = ["".join(entry[2]) for entry in _versions.get(file, ())]
    with suppress(OSError, TypeError, IndexError):  # Python 3.13 keeps what its prompts and `-c` read
        texts.append("".join(inspect.findsource(function)[0]))
    for text in texts:
        if _compiles_to(text, code):
            # For findings to quote. A prompt numbers each statement from 1, so there they could quote the wrong one.
            if not hasattr(sys, "ps1"):
                linecache.cache[file] = (len(text), None, StringIO(text, None).readlines(), file)
            return text
    raise missing_source(code)


def closure_of(function: FunctionType) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not bound yet
            names[name] = cell.cell_contents
    return names


def missing_source(code: CodeType) -> Refusal:
    return Refusal(
        f"the source of `{code.co_name}` cannot be read from {code.co_filename}, and a kernel is translated from it; "
        "put it in a UTF-8 file or a notebook's cell with no %%magic, or pipe the script to `pypto-run /dev/stdin`"
    )


def _compiles_to(text: str, code: CodeType) -> bool:
    """Tell whether `text` compiles to `code`, as a file or, as at a prompt, one statement at a time."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    return any(code in _compiled(text, flags, apart) for apart in (False, True))


@lru_cache(maxsize=32)
def _compiled(text: str, flags: int, apart: bool) -> list[CodeType]:
    text = text.removeprefix("\ufeff")
    try:
        with warnings.catch_warnings(action="ignore"):
            units: list[Any] = [ast.Module([it], []) for it in ast.parse(text).body] if apart else [text]
            found = [compile(unit, "<source>", "exec", flags, dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError):
        return []
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found
