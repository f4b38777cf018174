"""Calls a function on constants, and stops it if it would not end."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import FrameType, FunctionType, MethodType
from typing import Any

from pypto_ir.frontend import limits
from pypto_ir.frontend.constants.sizes import check_call
from pypto_ir.frontend.values import Refusal


class _Stop(BaseException):
    """Not an `Exception`, which the function that it stops might catch."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def call_checked(callee: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    check_call(callee, args, kwargs)
    if not isinstance(callee, FunctionType | MethodType):
        args = tuple(counted(it) if isinstance(it, Iterator) else it for it in args)
    return callee(*args, **kwargs)


def counted(elements: Any) -> Iterator[Any]:
    """Native code that drains an endless iterator never looks at the clock."""
    for position, element in enumerate(elements, 1):
        limits.check_built(elements=position)
        yield element


def call_bounded(callee: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    name, code = getattr(callee, "__name__", "this call"), getattr(callee, "__code__", None)
    with bounded(f"`{name}`", code and code.co_filename):
        return call_checked(callee, *args, **kwargs)


@contextmanager
def bounded(what: str, file: str | None) -> Iterator[None]:
    """Limits the lines that run in `file`, and the processor time."""
    try:
        with _time_limit(what), _line_limit(what, file):
            yield
    except _Stop as stop:
        raise stop.refusal from None


@contextmanager
def _line_limit(what: str, file: str | None) -> Iterator[None]:
    if file is None:
        yield
        return
    lines, previous = count(), sys.gettrace()

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if next(lines) > limits.MAX_PYTHON_LINES:
            cause = f"{what} has not returned after {limits.MAX_PYTHON_LINES} lines of Python"
            raise _Stop(Refusal(f"{cause}; mend its loop, or call it outside the kernel"))
        return trace

    sys.settrace(lambda frame, *_: trace if frame.f_code.co_filename == file else None)
    try:
        yield
    finally:
        sys.settrace(previous)


@contextmanager
def _time_limit(what: str) -> Iterator[None]:
    """Only the main thread gets signals, and only on POSIX. A profiler that uses this one keeps it."""
    is_possible = hasattr(signal, "SIGPROF") and threading.current_thread() is threading.main_thread()
    if (
        not is_possible
        or signal.getsignal(signal.SIGPROF) is not signal.SIG_DFL
        or signal.getitimer(signal.ITIMER_PROF)[0]
    ):
        yield
        return

    def stop(*_: object) -> None:
        cause = f"{what} has not returned after {limits.MAX_PYTHON_SECONDS} s"
        raise _Stop(limits.Excessive(f"{cause}; compute it outside the kernel"))

    signal.signal(signal.SIGPROF, stop)
    try:
        signal.setitimer(signal.ITIMER_PROF, limits.MAX_PYTHON_SECONDS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
