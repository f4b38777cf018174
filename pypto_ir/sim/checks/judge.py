"""Decides what the accesses that clocks leave unordered amount to, and reports each pair of lines once."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.ranks import CollectiveOp
from pypto_ir.sim.checks import wording
from pypto_ir.sim.checks.accesses import ADD, READ, WRITE, Access, Party
from pypto_ir.sim.checks.clocks import ORDER_SHIFT
from pypto_ir.sim.checks.equal_writes import EqualWrites
from pypto_ir.sim.checks.geometry import any_within, bytes_in
from pypto_ir.sim.checks.history import Site, accesses_of, has_writes
from pypto_ir.sim.checks.sources import Sources, sources_of
from pypto_ir.sim.memory import Buffer
from pypto_ir.target import Pipe, Space, Target

_UB = Space.Vec  # an enum's attribute is slow to look up


class Report(Protocol):
    def __call__(
        self, kind: str, message: str, locations: tuple[SourceLocation, ...], /, severity: str | None = None
    ) -> None:
        """Record a finding. Without `severity`, it has that of its kind."""


class OpFacts(NamedTuple):
    op: Instruction
    """Held, so that its id stays its own."""
    source: SourceLocation
    line: int
    follows: bool


class Contest(NamedTuple):
    """A write that is unordered with other cores' accesses, and harmless only if it turns out to change nothing."""

    buffer: Buffer
    write: Access
    before: NDArray[np.uint8]
    rivals: list[Access]
    first_write: bool


class Judge:
    def __init__(self, target: Target, report: Report) -> None:
        self.serials = count()
        self.watched: list[Buffer] = []
        """The buffers that have a history."""
        self._target, self._report = target, report
        self._facts: dict[int, OpFacts] = {}
        self._lines: dict[tuple[str, int], int] = {}
        self._reported: set[tuple[str, int, int]] = set()
        self._equals = EqualWrites()
        self._uninitialised: dict[int, tuple[Buffer, Access]] = {}
        self._racing_reads: set[int] = set()
        self._sources: dict[Instruction, Sources] = {}
        self._coincidences: dict[frozenset[int], tuple[Buffer, Access, Access]] = {}
        """For each pair of lines, writes that were equal only by the luck of the input."""

    def describe(self, op: Instruction) -> OpFacts:
        facts = self._facts.get(id(op))
        if facts is None:
            source = source_of(op)
            line = self._lines.setdefault((source.file, source.line), len(self._lines))
            facts = self._facts[id(op)] = OpFacts(op, source, line, op.follows_in_pipe(self._target))
        return facts

    def examine(self, buffer: Buffer, site: Site, access: Access, suspects: Iterable[Party]) -> Contest | None:
        """Report what `access` conflicts with. What depends on the bytes that it writes is left for `settle`."""
        party, region, time = access
        agent = party.agent
        known = agent.known
        rivals: list[Access] = []
        for other in suspects:
            strong, weak = known[other.slot], known[other.agent.weak_slot]
            if weak > strong and self._is_new("scalar-order", party, other):
                issued = (past for past in accesses_of(other, strong, site, region) if past.time <= weak)
                if past := next(issued, None):
                    self._conflict("scalar-order", buffer, past, access)
            if other.agent.time <= weak:
                continue
            excusable = _bytes_may_excuse(buffer, party, other)
            kind = "pipe-overlap" if other.agent is agent else "race"
            if excusable and party.mode == WRITE:
                # Equal writes matter to later readers, even once these two lines have been reported.
                if other.mode == WRITE or self._is_new(kind, party, other):
                    rivals += accesses_of(other, weak, site, region)
            elif self._is_new(kind, party, other):
                for past in accesses_of(other, weak, site, region):
                    itself = other.agent is agent and past.time == time
                    if not (itself or (excusable and self._equals.excuse(buffer, access, past, read_is_past=False))):
                        self._conflict(kind, buffer, past, access)
                        break
        if not rivals:
            return None
        return Contest(buffer, access, bytes_in(buffer.data, access.region).copy(), rivals, not has_writes(site))

    def settle(self, contest: Contest) -> None:
        buffer, write, before, rivals, first_write = contest
        changed = bytes_in(buffer.data, write.region) != before
        any_changed = changed.any()
        equals: list[Access] = []
        # Writes first: whether a read was safe depends on which of them this one equals.
        for past in rivals:
            if past.party.mode == READ:
                continue
            if not any_changed or not (past.region == write.region or any_within(write.region, changed, past.region)):
                equals.append(past)
                lines = frozenset((past.party.line, write.party.line))
                if lines not in self._coincidences and self._sources_differ(past.party, write.party):
                    self._coincidences[lines] = buffer, past, write
            else:
                self._conflict("race", buffer, past, write)
        if equals:
            self._equals.join(buffer, write, equals)
        for past in rivals:
            if past.party.mode == READ and not self._equals.excuse(buffer, past, write, read_is_past=True):
                # A read that beat every write was most likely meant to follow this one.
                self._conflict("race", buffer, *((write, past) if first_write else (past, write)))

    def _sources_differ(self, a: Party, b: Party) -> bool:
        for op in (a.ops[-1], b.ops[-1]):
            if op not in self._sources:
                self._sources[op] = sources_of(op)
        mine, theirs, one, other = self._sources[a.ops[-1]], self._sources[b.ops[-1]], a.agent.core, b.agent.core
        if mine.reads != theirs.reads or (mine.reads and one.rank != other.rank):
            return True
        return any(it.by_subblock or (it.by_block and one.block != other.block) for it in (mine, theirs))

    def still_cached(self, buffer: Buffer, write: Access, later: Access) -> None:
        """Report an access that follows a scalar write, but no `dcci` of its line."""
        if self._is_new("race", write.party, later.party) and self._claim("scalar-order", write.party, later.party):
            self._report("scalar-order", *wording.still_cached(buffer, write, later))

    def shared_line(self, buffer: Buffer, first: Access, second: Access) -> bool:
        """False if the two lines race, which says it all."""
        if not self._is_new("race", first.party, second.party):
            return False
        if self._claim("scalar-order", first.party, second.party):
            self._report("scalar-order", *wording.shared_line(self._target, buffer, first, second))
        return True

    def note_unwritten(self, buffer: Buffer, read: Access) -> None:
        if read.party.fed_at != read.time:  # a tile may be read as several regions
            self._uninitialised.setdefault(read.party.line, (buffer, read))

    def finish(self) -> None:
        for buffer, first, second in self._coincidences.values():
            if self._claim("race", first.party, second.party):
                self._report("race", *wording.coincidence(buffer, first, second), severity="warning")
        # A read that races with the first write finds nothing there only when it wins, and the race says it all.
        for line, (buffer, read) in self._uninitialised.items():
            if line not in self._racing_reads:
                self._report("uninitialised", *wording.uninitialised(buffer, read))
        self._uninitialised.clear()
        while self.watched:  # freed here in one pass, where the cycle collector would take several
            self.watched.pop().history = None

    def _is_new(self, kind: str, a: Party, b: Party) -> bool:
        return (kind, a.line, b.line) not in self._reported

    def _claim(self, kind: str, a: Party, b: Party) -> bool:
        """Whether this pair of lines is still to be reported. It no longer is afterwards."""
        new = self._is_new(kind, a, b)
        self._reported.update(((kind, a.line, b.line), (kind, b.line, a.line)))
        return new

    def _conflict(self, kind: str, buffer: Buffer, first: Access, second: Access) -> None:
        if not self._claim(kind, first.party, second.party):
            return
        if kind == "race":
            self._racing_reads.update(access.party.line for access in (first, second) if access.party.mode == READ)
            if first.party.agent.core is second.party.agent.core:
                first, second = sorted((first, second), key=_program_order)
        text = wording.conflict(kind, self._target, buffer, first, second)
        if kind == "pipe-overlap" and first.party.agent.pipe is Pipe.V:
            self._report(kind, *text, severity="error")  # working kernels omit the other pipes' barriers, not this one
        elif kind == "race" and _pushes_early(first.party, second.party):
            self._report(kind, *text, severity="warning")  # real programs count on their peers being done by then
        else:
            self._report(kind, *text)


def _bytes_may_excuse(buffer: Buffer, a: Party, b: Party) -> bool:
    """Whether the two would be harmless if the write changed nothing."""
    if a.agent.core is b.agent.core or a.mode == ADD or b.mode == ADD:
        return False
    # A vector function announces its writes to UB only after it has made them, too late to see what they changed.
    return buffer.space is not _UB or not any(it.mode == WRITE and it.agent.pipe is Pipe.V for it in (a, b))


def _pushes_early(a: Party, b: Party) -> bool:
    """Whether one is a collective that writes to the other's rank without waiting for it."""
    pushes = any(isinstance(op, CollectiveOp) and op.PUSHES_FIRST for op in (a.ops[-1], b.ops[-1]))
    return pushes and a.agent.core.rank != b.agent.core.rank


def _program_order(access: Access) -> tuple[int, int]:
    return access.time >> ORDER_SHIFT, access.party.source.line
