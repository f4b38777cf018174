"""Findings, and their text and JSON forms."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from xdsl.utils.exceptions import DiagnosticException

_EXCERPT_WIDTH = 160


def _source_line(file: str, line: int) -> str:
    """Return a line of a file, or "" if the name is no regular file: locations in IR text may name anything."""
    if file in linecache.cache:
        return linecache.getline(file, line)
    for path in (file, os.fsdecode(file.encode(errors="surrogateescape"))):
        if os.path.isfile(path):
            return linecache.getline(path, line)
    return ""


@dataclass(frozen=True)
class SourceLocation:
    file: str
    line: int
    """The line number, from 1, or 0 when only the file is known."""
    note: str = ""
    """What this line did, for a finding with several locations."""
    callers: tuple[SourceLocation, ...] = ()
    """The calls that inlined this line, innermost first."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def noted(self, note: str) -> SourceLocation:
        return replace(self, note=note)

    def text(self) -> str:
        """Return the whole source line, or "" if the file cannot be read."""
        return _source_line(self.file, self.line)

    def excerpt(self) -> str:
        text = self.text().strip()
        return text if len(text) <= _EXCERPT_WIDTH else text[: _EXCERPT_WIDTH - 3] + "..."


class Topic(Enum):
    """Marks the few findings that a language rewords, drops or acts on, since their wording may change."""

    memory_overflow = auto()
    outlived_tile = auto()
    pro_language_only = auto()


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    """`error`, `warning` or `remark`."""
    message: str
    """The cause, then the fix after a semicolon."""
    locations: tuple[SourceLocation, ...] = ()
    topic: Topic | None = field(default=None, repr=False, compare=False)

    def headline(self) -> str:
        """Return the message, after the kind if that says more than the severity."""
        return self.message if self.kind in ("invalid", self.severity) else f"{self.kind}: {self.message}"

    def __str__(self) -> str:
        """Format the finding as a compiler-style headline, followed by the source line of each location."""
        place = f"{self.locations[0]}: " if self.locations else ""
        lines = [f"{place}{self.severity}: {self.headline()}"]
        for location in self.locations:
            if location.note or len(self.locations) > 1:
                lines.append(f"  {location}: {location.note}".rstrip(": "))
            if excerpt := location.excerpt():
                lines.append(f"  {location.line:>5} | {excerpt}")
            lines.extend(f"        called from {caller}: {caller.excerpt()}" for caller in location.callers)
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "severity": self.severity,
            "message": self.message,
            "locations": [{"file": location.file, "line": location.line} for location in self.locations],
        }


class KernelError(DiagnosticException):
    """A kernel was refused, or failed a check when it ran."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


def invalid(message: str, *locations: SourceLocation, topic: Topic | None = None) -> KernelError:
    """Return the error for refused input. `message` reads "cause; fix"."""
    return KernelError([Finding("invalid", "error", message, locations, topic)])
