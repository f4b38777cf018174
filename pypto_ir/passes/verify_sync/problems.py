"""What the checker finds, and the answer that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Operation

from pypto_ir.diagnostics import Finding, SourceLocation
from pypto_ir.dialects.locations import source_of

if TYPE_CHECKING:
    from pypto_ir.passes.verify_sync.overlaps import Touch


class Answer(Enum):
    PROVED = "proved"
    UNDECIDED = "cannot decide"
    FAULTY = "faulty"


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...] = ()
    """An error for each faulty core, and a remark for each part that is undecided."""
    assumptions: tuple[Finding, ...] = ()
    """A remark for each thing that the proof takes for granted in this kernel. A launch that breaks one is reported."""

    @property
    def answer(self) -> Answer:
        if any(finding.severity == "error" for finding in self.findings):
            return Answer.FAULTY
        return Answer.UNDECIDED if self.findings else Answer.PROVED


class Problem(NamedTuple):
    """Something that is wrong on one path. No run need take that path."""

    kind: str | None
    """The simulator's name for it; None for what is beyond the checker, and may well be right."""
    cause: str
    fix: str
    op: Operation
    earlier: Operation | None = None
    is_hazard: bool = False
    overtaken: tuple[Touch, int] | None = None
    """For a hazard on memory, the later access and the bits of those that it may overtake."""

    def error(self, path: str) -> Finding:
        assert self.kind is not None
        return Finding(self.kind, "error", f"{self.cause}{path}; {self.fix}", self._locations())

    def doubt(self) -> Finding:
        why = f"on some path {self.cause}, but no input was found that shows it" if self.kind else self.cause
        message = f"verify-sync cannot decide: {why}; run the kernel under --checks=strict"
        return Finding("remark", "remark", message, self._locations())

    def assumption(self) -> Finding:
        return Finding("remark", "remark", f"verify-sync assumes that {self.cause}; {self.fix}", self._locations())

    def _locations(self) -> tuple[SourceLocation, ...]:
        if self.earlier is None:
            return (source_of(self.op),)
        return source_of(self.op).noted("later"), source_of(self.earlier).noted("earlier")
