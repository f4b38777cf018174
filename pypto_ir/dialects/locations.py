"""Source locations of ops, and errors that point at them."""

from typing import TypeVar

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, FusedLoc, IntAttr, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid

_Op = TypeVar("_Op", bound=Operation)


def file_location(file: str, line: int, column: int = 1) -> FileLineColLoc:
    # Python keeps the bytes of a path that the locale cannot decode as surrogates, which IR text cannot hold.
    name = file if file.isascii() else file.encode(errors="surrogateescape").decode(errors="replace")
    return FileLineColLoc(StringAttr(name), IntAttr(line), IntAttr(column))


def located(op: _Op, origin: Operation | LocationAttr) -> _Op:
    """Give a new op the location of the op that it stands for."""
    op.location = origin.location if isinstance(origin, Operation) else origin
    return op


def _frames(location: Attribute) -> list[SourceLocation]:
    if isinstance(location, FileLineColLoc):
        return [SourceLocation(location.filename.data, location.line.data)]
    if isinstance(location, CallSiteLoc):
        return _frames(location.callee) + _frames(location.caller)
    if isinstance(location, NameLoc):
        return _frames(location.location)
    if isinstance(location, FusedLoc):
        return next(filter(None, map(_frames, getattr(location.locations, "data", ()))), [])
    return []


def source_of(op: Operation) -> SourceLocation:
    """Return the op's source line and the calls that inlined it, or else those of the nearest enclosing op."""
    current: Operation | None = op
    while current is not None:
        if frames := _frames(current.location):
            return SourceLocation(frames[0].file, frames[0].line, callers=tuple(frames[1:]))
        current = current.parent_op()
    return SourceLocation("<unknown>", 0)


def refuse(op: Operation, message: str) -> KernelError:
    """Return the error that refuses an op. `message` reads "cause; fix"."""
    return invalid(message, source_of(op))
