"""Errors in how a script declares or launches a kernel. Each is also the built-in error that Python code expects."""

import os
import sys

from pypto_ir.diagnostics.findings import Finding, KernelError, SourceLocation

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def script_line() -> SourceLocation:
    """The line outside this package that led to the current call."""
    frame = sys._getframe(1)
    # Generated code, such as a dataclass's `__init__`, has no file of its own but has its module's globals.
    while frame.f_back is not None and str(frame.f_globals.get("__file__")).startswith(_PACKAGE):
        frame = frame.f_back
    return SourceLocation(frame.f_code.co_filename, frame.f_lineno)


class MisuseError(KernelError):
    """`message` reads "cause; mend". Without a location, it points at the script's current line."""

    def __init__(self, message: str, location: SourceLocation | None = None) -> None:
        self.message, self.location = message, location or script_line()
        super().__init__([Finding("invalid", "error", message, (self.location,))])
        self.args = (message, self.location)  # what pickle calls the class with


class KernelTypeError(MisuseError, TypeError):
    pass


class KernelValueError(MisuseError, ValueError):
    pass


class MissingNameError(MisuseError, AttributeError):
    """Also an AttributeError, so that a script's `hasattr` takes its fallback."""


class UnsupportedError(MisuseError, NotImplementedError):
    pass
