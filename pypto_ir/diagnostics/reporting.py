"""Warnings and remarks: what the compiler tells the user without failing. They are printed unless collected."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pypto_ir.diagnostics.findings import Finding, SourceLocation, Topic


class _Channel:
    def __init__(self, name: str) -> None:
        self._collected: ContextVar[list[Finding] | None] = ContextVar(name, default=None)

    def report(self, finding: Finding) -> None:
        if (collected := self._collected.get()) is None:
            print(finding, file=sys.stderr)
        else:
            collected.append(finding)

    @contextmanager
    def collect(self) -> Iterator[list[Finding]]:
        collected: list[Finding] = []
        token = self._collected.set(collected)
        try:
            yield collected
        finally:
            self._collected.reset(token)


_warnings, _remarks = _Channel("warnings"), _Channel("remarks")
collect_warnings, collect_remarks = _warnings.collect, _remarks.collect


def warn(kind: str, message: str, *locations: SourceLocation) -> None:
    """Warn of a kernel that is being compiled. Each launch of it reports the warning as its own finding."""
    _warnings.report(Finding(kind, "warning", message, locations))


def remark(message: str, *locations: SourceLocation, topic: Topic | None = None) -> None:
    _remarks.report(Finding("remark", "remark", message, locations, topic))
