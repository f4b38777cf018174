"""Warnings that arise while a kernel is compiled. Each launch of that kernel reports them as its own findings."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pypto_ir.diagnostics.findings import Finding, SourceLocation

_collected: ContextVar[list[Finding] | None] = ContextVar("warnings", default=None)


def warn(kind: str, message: str, *locations: SourceLocation) -> None:
    """Add a warning to the enclosing `collect_warnings`, or without one print it to standard error."""
    finding = Finding(kind, "warning", message, locations)
    collected = _collected.get()
    if collected is None:
        print(finding, file=sys.stderr)
    else:
        collected.append(finding)


@contextmanager
def collect_warnings() -> Iterator[list[Finding]]:
    collected: list[Finding] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
