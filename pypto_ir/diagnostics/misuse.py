"""Errors in how a script declares or launches a kernel. Each is also the built-in error that Python code expects."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from pypto_ir.diagnostics.findings import Finding, KernelError, SourceLocation

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
LONG_INTEGER = "an integer here has thousands of digits; use a smaller one"


def script_line() -> SourceLocation:
    """The line outside this package that led to the current call."""
    frame = sys._getframe(1)
    # Generated code, such as a dataclass's `__init__`, has no file of its own but has its module's globals.
    while frame.f_back is not None and str(frame.f_globals.get("__file__")).startswith(PACKAGE):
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


def is_long_integer(error: ValueError) -> bool:
    """Python will not print or read an integer of more than 4,300 digits, not even for the message that refuses it."""
    return "integer string conversion" in str(error)


def require_printable(values: Iterable[object]) -> None:
    """Fail now, as printing would, for an integer that is about to enter the IR."""
    for value in values:
        if isinstance(value, int):
            str(value)
        elif isinstance(value, tuple | list):
            require_printable(value)


def refusing_long_integers(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For a function that scripts call, so that its checks may quote any value."""

    @wraps(function)
    def guarded(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except ValueError as error:
            if isinstance(error, KernelError) or not is_long_integer(error):
                raise
            raise KernelValueError(LONG_INTEGER) from None
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise
            # Python refused the arguments in this frame, where that would pass for a fault of ours.
            raise KernelTypeError(f"{error}; correct the call") from None

    return guarded
