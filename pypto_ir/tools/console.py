"""What both commands share: streams, files, and how an outcome becomes an exit status."""

import io
import linecache
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid

STDIN = "<stdin>"
# As a shell reports SIGINT and SIGPIPE.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def exit_status(command: Callable[[], int]) -> int:
    """Run a command so that bad input, Ctrl-C and a closed pipe end it without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        # Findings quote source lines, which the locale may be unable to spell.
        if isinstance(stream, io.TextIOWrapper) and stream.encoding == "ascii":
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
        elif isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            if sys.stdout is not None and not sys.stdout.closed:
                sys.stdout.flush()
    except KernelError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        # Named files report their own errors, so this is standard output, which Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return _CLOSED_PIPE
        print(f"{error.filename or '<stdout>'}: error: {error.strerror}", file=sys.stderr)
        return 1


def version_text(command: str) -> str:
    from importlib.metadata import version

    return f"{command} {version('pypto-ir')} (xDSL {version('xdsl')})"


def file_error(action: str, path: str, error: OSError) -> KernelError:
    return invalid(f"cannot {action} this file: {error.strerror or error}; check the path", SourceLocation(path, 0))


def read_input(path: str, limit: int) -> bytes:
    """The bytes of a file, or of standard input for `STDIN`. Reading stops just past `limit`."""
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with open(path, "rb") as stream:
                data = stream.read(limit + 1)
    except OSError as error:
        raise file_error("read", path, error) from None
    if len(data) > limit:
        raise invalid(f"the input is over the limit of {limit >> 20} MiB; split it", SourceLocation(path, 0))
    return data


def read_ir(path: str, limit: int) -> bytes:
    """As `read_input`, and keep the lines for findings to quote: a pipe cannot be read again, and a file may change."""
    data = read_input(path, limit)
    linecache.cache[path] = (len(data), None, data.decode("utf-8-sig", "replace").split("\n"), path)
    return data


def check_writable(path: str) -> None:
    """Refuse, before a long run, an output that could not be written after it."""
    if os.path.isdir(path):
        raise invalid("cannot write this file: it is a folder; name a file", SourceLocation(path, 0))
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise invalid("cannot write this file: its folder does not exist; create it", SourceLocation(path, 0))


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
