"""Writes output files safely, and reports file errors."""

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress

from pypto_ir.diagnostics.findings import KernelError, SourceLocation, invalid

CPP_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".cce", ".h", ".hpp"})
_PROTECTED_SUFFIXES = CPP_SUFFIXES | {
    ".py",
    ".pyi",
    ".ipynb",
    ".mlir",
    ".pto",
    ".npy",
    ".npz",
    ".pt",
    ".md",
    ".toml",
    ".ini",
}


def file_error(action: str, path: str, error: OSError) -> KernelError:
    return invalid(f"cannot {action} this file: {error.strerror or error}; check the path", SourceLocation(path, 0))


def check_writable(path: str, *, inputs: Iterable[str | int] = (), suffixes: Collection[str] = ()) -> None:
    """Refuse, before a long run, an output that could not be written after it, or that would destroy the user's work.

    `inputs` are the paths or descriptors that the command reads. `suffixes` are those of the output's own format.
    """
    if os.path.isdir(path or os.curdir):
        raise invalid("cannot write this file: it is a folder; name a file", SourceLocation(path, 0))
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise invalid("cannot write this file: its folder does not exist; create it", SourceLocation(path, 0))
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    if any(os.path.exists(given) and os.path.samefile(given, path) for given in inputs):
        raise invalid("this output would replace an input; name another file", SourceLocation(path, 0))
    found = {os.path.splitext(name)[1].lower() for name in (path, os.path.realpath(path))}.difference(suffixes)
    if found & _PROTECTED_SUFFIXES or _is_script(path):
        cause = "this output would replace a source or data file"
        raise invalid(f"{cause}; name another file, right after its option", SourceLocation(path, 0))


def _is_script(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read(2) == b"#!"
    return False


def write_text(text: str) -> None:
    """Write to standard output, with escapes for what its encoding cannot spell."""
    try:
        sys.stdout.write(text)
    except UnicodeEncodeError:
        sys.stdout.write(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def write_output(path: str, data: bytes) -> None:
    """Replace a file all at once, so that a failure leaves what was there."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe must be written to, not replaced.
            with open(path, "wb") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error("write", path, error) from None


def _replace(path: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".pypto-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            stream.write(data)
        with suppress(FileNotFoundError):
            os.chmod(draft, os.stat(path).st_mode)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
