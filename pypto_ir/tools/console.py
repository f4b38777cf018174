"""What both commands share: streams, files, and how an outcome becomes an exit status."""

import errno
import io
import linecache
import os
import sys
from collections.abc import Callable

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid
from pypto_ir.diagnostics.files import file_error

STDIN = "<stdin>"
# The exit statuses that a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def exit_status(command: Callable[[], int]) -> int:
    """Run a command so that bad input, Ctrl-C, a closed pipe and a fault of ours end it without a traceback."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:  # started with that stream closed
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))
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
    except Exception as error:
        from pypto_ir.tools.faults import TRACEBACK_VARIABLE, fault_message

        if os.environ.get(TRACEBACK_VARIABLE):
            raise
        print(fault_message(error), file=sys.stderr)
        return 1


def name_argument(word: str) -> str:
    """Decode a name from the command line, as UTF-8 if the locale could not decode it."""
    try:
        return word.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return word


def version_text(command: str) -> str:
    from importlib.metadata import version

    return f"{command} {version('pypto-ir')} (xDSL {version('xdsl')})"


def read_input(path: str, limit: int) -> bytes:
    """Read a file, or standard input for `STDIN`. Reading stops just past `limit`."""
    try:
        if path == STDIN:
            if sys.stdin is None:
                raise OSError(errno.EBADF, "standard input is closed")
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
    """Read IR text, and keep its lines for findings to quote: a pipe cannot be read again, and a file may change."""
    from pypto_ir.dialects.parsing import decode_text

    data = decode_text(read_input(path, limit), path).encode()
    linecache.cache[path] = (len(data), None, [it.decode() for it in data.splitlines()], path)
    return data
