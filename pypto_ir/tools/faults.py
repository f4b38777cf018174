"""Tells an internal error of this package from an exception in the user's code, and formats it."""

import linecache
import os
import sys
from types import TracebackType

from pypto_ir.diagnostics.misuse import PACKAGE, is_long_integer

TRACEBACK_VARIABLE = "PYPTO_IR_TRACEBACK"
_LIBRARIES = ("xdsl", "numpy", "llvmlite", "ml_dtypes")
# These only pass a script's calls on, to its own code or to torch.
_RELAYS = tuple(PACKAGE + part + os.sep for part in ("tools", "compat"))


def entries_of(error: BaseException) -> list[TracebackType]:
    """Return the entries of an exception's traceback, outermost first."""
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def file_of(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def is_deliberate(error: BaseException) -> bool:
    """Return whether we raised it on purpose, about the caller's line."""
    last = entries_of(error)[-1]
    is_raised = linecache.getline(file_of(last), last.tb_lineno).lstrip().startswith("raise ")
    return is_raised and file_of(last).startswith(PACKAGE) and not isinstance(error, AssertionError)


def is_ours(error: BaseException) -> bool:
    """Return whether an exception that left a script arose in our code, or in a library that our code called."""
    if is_deliberate(error) or isinstance(error, OSError | Warning) or is_long_integer(error):
        return False
    for entry in reversed(entries_of(error)):
        if file_of(entry).startswith(PACKAGE):
            return not file_of(entry).startswith(_RELAYS)
        if not _is_library(entry):
            return False
    return False


def _is_library(entry: TracebackType) -> bool:
    """Tell whether a frame is in a library that we use, or in the simulator's generated code."""
    file, root = file_of(entry), str(entry.tb_frame.f_globals.get("__name__", "")).partition(".")[0]
    if root in sys.stdlib_module_names:
        return file.startswith(("<", os.path.dirname(os.__file__)))  # a script may have such a name too
    return root in _LIBRARIES or (root in ("", "pypto_ir") and file.startswith("<"))


def fault_message(error: Exception) -> str:
    """Format an internal error as one paragraph, at the script's last line if a script was running."""
    entries = entries_of(error)
    theirs = [it for it in entries if not file_of(it).startswith(PACKAGE) and not _is_library(it)]
    place = f"{file_of(theirs[-1])}:{theirs[-1].tb_lineno}: " if theirs else ""
    if isinstance(error, MemoryError):
        return f"{place}error: out of memory; use smaller tensors, or fewer --cores"
    ours = [it for it in entries if file_of(it).startswith(PACKAGE)][-1]
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300].removesuffix(":")
    return (
        f"{place}error: internal error in pypto-ir, at {file_of(ours).removeprefix(PACKAGE)}:{ours.tb_lineno} "
        f"({cause}); please report it, with the input and the traceback that {TRACEBACK_VARIABLE}=1 prints"
    )
