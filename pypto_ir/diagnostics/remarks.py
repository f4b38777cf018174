"""Remarks: what a pass tells the user without failing. They go to standard error unless collected."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pypto_ir.diagnostics.findings import Finding, SourceLocation, Topic

_collected: ContextVar[list[Finding] | None] = ContextVar("remarks", default=None)


def remark(message: str, *locations: SourceLocation, topic: Topic | None = None) -> None:
    finding = Finding("remark", "remark", message, locations, topic)
    collected = _collected.get()
    if collected is None:
        print(finding, file=sys.stderr)
    else:
        collected.append(finding)


@contextmanager
def collect_remarks() -> Iterator[list[Finding]]:
    collected: list[Finding] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
