"""Decides what the accesses that clocks leave unordered amount to, and reports each pair of lines once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.system.ranks import CollectiveOp
from pypto_ir.sim.checks import wording
from pypto_ir.sim.checks.accesses import Access, Accessor
from pypto_ir.sim.checks.equal_writes import EqualWrites
from pypto_ir.sim.checks.geometry import any_within, bytes_in
from pypto_ir.sim.checks.sources import Sources, sources_of
from pypto_ir.sim.engine.clocks import ORDER_SHIFT
from pypto_ir.sim.engine.history import (
    PIPE_OVERLAP,
    RACE,
    READ,
    SCALAR_ORDER,
    WRITE,
    Detector,
    History,
    bytes_may_excuse,
)
from pypto_ir.sim.memory import Buffer
from pypto_ir.target import Pipe, Target

_KINDS = {"race": RACE, "pipe-overlap": PIPE_OVERLAP, "scalar-order": SCALAR_ORDER}


class Report(Protocol):
    def __call__(
        self, kind: str, message: str, locations: tuple[SourceLocation, ...], /, severity: str | None = None
    ) -> None:
        """Record a finding. Without `severity`, it has that of its kind."""


class RaceClassifier:
    def __init__(self, target: Target, report: Report, detector: Detector) -> None:
        self._target, self._report, self._detector = target, report, detector
        self._reported: set[tuple[str, int, int]] = set()
        self._equals = EqualWrites()
        self.racing_reads: set[int] = set()
        self._sources: dict[Instruction, Sources] = {}
        self._coincidences: dict[frozenset[int], tuple[Buffer, Access, Access]] = {}
        """For each pair of lines, writes that were equal only by the luck of the input."""

    def examine(self, buffer: Buffer, history: History, access: Access, pasts: Iterable[Access]) -> list[Access]:
        """Report the unordered `pasts` that `access` conflicts with. Return those for which its bytes decide."""
        accessor, agent = access.accessor, access.accessor.agent
        rivals: list[Access] = []
        for past in sorted(pasts, key=partial(_relevance, access)):
            other = past.accessor
            if past.time <= agent.known(other.agent.weak_slot):
                self._conflict("scalar-order", buffer, past, access)
                continue
            excusable = bytes_may_excuse(history, accessor.native, other.native)
            if excusable and accessor.mode == WRITE:
                rivals.append(past)
            elif self._is_new(kind := "pipe-overlap" if other.agent is agent else "race", accessor, other) and not (
                excusable and self._equals.excuse(buffer, access, past, read_is_past=False)
            ):
                self._conflict(kind, buffer, past, access)
        return rivals

    def contest(self, buffer: Buffer, write: Access, rivals: list[Access], first_write: bool) -> Callable[[], None]:
        """Call this before a write that is harmless only if it changes nothing, and the result after it."""
        return partial(self._settle, buffer, write, bytes_in(buffer.data, write.region).copy(), rivals, first_write)

    def _settle(
        self, buffer: Buffer, write: Access, before: NDArray[np.uint8], rivals: list[Access], first_write: bool
    ) -> None:
        changed = bytes_in(buffer.data, write.region) != before
        any_changed = changed.any()
        equals: list[Access] = []
        # Writes first: whether a read was safe depends on which of them this one equals.
        for past in rivals:
            if past.accessor.mode == READ:
                continue
            if not any_changed or not (past.region == write.region or any_within(write.region, changed, past.region)):
                equals.append(past)
                lines = frozenset((past.accessor.line, write.accessor.line))
                if lines not in self._coincidences and self._sources_differ(past.accessor, write.accessor):
                    self._coincidences[lines] = buffer, past, write
            else:
                self._conflict("race", buffer, past, write)
        if equals:
            self._equals.join(buffer, write, equals)
        for past in rivals:
            if past.accessor.mode == READ and not self._equals.excuse(buffer, past, write, read_is_past=True):
                # A read that beat every write was most likely meant to follow this one.
                self._conflict("race", buffer, *((write, past) if first_write else (past, write)))

    def _sources_differ(self, a: Accessor, b: Accessor) -> bool:
        for op in (a.ops[-1], b.ops[-1]):
            if op not in self._sources:
                self._sources[op] = sources_of(op)
        mine, theirs, one, other = self._sources[a.ops[-1]], self._sources[b.ops[-1]], a.agent.core, b.agent.core
        if mine.reads != theirs.reads or (mine.reads and one.rank != other.rank):
            return True
        return any(it.by_subblock or (it.by_block and one.block != other.block) for it in (mine, theirs))

    def still_cached(self, buffer: Buffer, write: Access, later: Access) -> None:
        """Report an access that follows a scalar write, but no `dcci` of its line."""
        if self._is_new("race", write.accessor, later.accessor) and self._claim(
            "scalar-order", write.accessor, later.accessor
        ):
            self._report("scalar-order", *wording.still_cached(buffer, write, later))

    def shared_line(self, buffer: Buffer, first: Access, second: Access) -> bool:
        """False if the two lines race, which says it all."""
        if not self._is_new("race", first.accessor, second.accessor):
            return False
        if self._claim("scalar-order", first.accessor, second.accessor):
            self._report("scalar-order", *wording.shared_line(self._target, buffer, first, second))
        return True

    def finish(self) -> None:
        for buffer, first, second in self._coincidences.values():
            if self._claim("race", first.accessor, second.accessor):
                self._report("race", *wording.coincidence(buffer, first, second), severity="warning")

    def _is_new(self, kind: str, a: Accessor, b: Accessor) -> bool:
        return (kind, a.line, b.line) not in self._reported

    def _claim(self, kind: str, a: Accessor, b: Accessor) -> bool:
        """Whether this pair of lines is still to be reported. It no longer is afterwards."""
        if new := self._is_new(kind, a, b):
            self._reported.update(((kind, a.line, b.line), (kind, b.line, a.line)))
            self._detector.silence(_KINDS[kind], a.line, b.line)
        return new

    def _conflict(self, kind: str, buffer: Buffer, first: Access, second: Access) -> None:
        if not self._claim(kind, first.accessor, second.accessor):
            return
        if kind == "race":
            self.racing_reads.update(access.accessor.line for access in (first, second) if access.accessor.mode == READ)
            if first.accessor.agent.core is second.accessor.agent.core:
                first, second = sorted((first, second), key=_program_order)
        text = wording.conflict(kind, self._target, buffer, first, second)
        if kind == "pipe-overlap" and first.accessor.agent.pipe is Pipe.V:
            self._report(kind, *text, severity="error")  # working kernels omit the other pipes' barriers, not this one
        elif kind == "race" and _pushes_early(first.accessor, second.accessor):
            self._report(kind, *text, severity="warning")  # real programs count on their peers being done by then
        else:
            self._report(kind, *text)


def _relevance(access: Access, past: Access) -> tuple[int, bool, bool, int, int]:
    """A finding names the first past access in this order: reads, then those to the same bytes, then larger ones."""
    is_smaller = past.region.nbytes < access.region.nbytes
    return past.accessor.mode, is_smaller, past.region != access.region, past.accessor.serial, past.region.start


def _pushes_early(a: Accessor, b: Accessor) -> bool:
    """Whether one is a collective that writes to the other's rank without waiting for it."""
    pushes = any(isinstance(op, CollectiveOp) and op.PUSHES_FIRST for op in (a.ops[-1], b.ops[-1]))
    return pushes and a.agent.core.rank != b.agent.core.rank


def _program_order(access: Access) -> tuple[int, int]:
    return access.time >> ORDER_SHIFT, access.accessor.source.line
