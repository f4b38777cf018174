"""Errors in how a script declares or launches a kernel. Each is also the built-in error that Python code expects."""

import inspect
import os
from collections.abc import Iterable
from traceback import walk_stack
from types import FrameType

from pypto_ir.diagnostics.findings import Finding, KernelError, SourceLocation

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
LONG_INTEGER = "an integer here has thousands of digits; use a smaller one"


def script_frames() -> list[FrameType]:
    """Return the frames outside this package that led to the current call, innermost first."""
    # Generated code, such as a dataclass's `__init__`, has no file of its own but has its module's globals.
    frames = [frame for frame, _ in walk_stack(inspect.currentframe())]
    return [frame for frame in frames if not str(frame.f_globals.get("__file__")).startswith(PACKAGE)] or frames[-1:]


def script_line() -> SourceLocation:
    """Return the line outside this package that led to the current call."""
    frame = script_frames()[0]
    return SourceLocation(frame.f_code.co_filename, frame.f_lineno)


class MisuseError(KernelError):
    """An error in a script's call, by default at the script's current line. `message` reads "cause; fix"."""

    def __init__(self, message: str, location: SourceLocation | None = None) -> None:
        self.message, self.location = message, location or script_line()
        super().__init__([Finding("invalid", "error", message, (self.location,))])
        self.args = (message, self.location)  # what pickle calls the class with


class KernelTypeError(MisuseError, TypeError):
    pass


class KernelValueError(MisuseError, ValueError):
    pass


class MissingNameError(MisuseError, AttributeError):
    """The error for an unsupported name. It is an AttributeError, so that `hasattr` works as usual."""


class UnsupportedError(MisuseError, NotImplementedError):
    pass


def is_long_integer(error: BaseException) -> bool:
    """Tell whether this is Python's refusal to print or read an integer of more than 4,300 digits."""
    return isinstance(error, ValueError) and "integer string conversion" in str(error)


def require_printable(values: Iterable[object]) -> None:
    """Raise Python's ValueError for an integer that is too long to print, before it enters the IR."""
    for value in values:
        if isinstance(value, int):
            str(value)
        elif isinstance(value, tuple | list):
            require_printable(value)
