"""Enters a pipe's accesses in their buffers' histories, and gives the judge those that its clock leaves in doubt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.accesses import ADD, CONFLICTS, READ, WRITE, Access, Party
from pypto_ir.sim.checks.cache_lines import DataCaches
from pypto_ir.sim.checks.clocks import ORDER_SHIFT, CoreInfo, PipeClock
from pypto_ir.sim.checks.history import Site, record
from pypto_ir.sim.checks.judge import Judge
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Pipe

_S = Pipe.S  # an enum's attribute is slow to look up


@dataclass(slots=True)
class _Statement:
    """What a pipe keeps for each op."""

    source: SourceLocation
    line: int
    ops: list[Instruction]
    """Those of its line, which share this list and the parties."""
    parties: tuple[dict[str, Party], ...]
    """By mode, then by label."""
    after_reads: int
    """The agent's slot if this op keeps its order after the pipe's own earlier reads, or else -1."""
    after_writes: tuple[int, int, int]
    """Likewise for earlier writes, by this op's mode."""


class Recorder(PipeClock):
    """Announce each instruction with `begin`, then its accesses, then `end` once its bytes have changed.

    `end` may be left out while nothing is `unsettled`.
    """

    __slots__ = ("_caches", "_judge", "_lines", "_op", "_statements", "unsettled")

    def __init__(
        self, core: CoreInfo, pipe: Pipe, slot: int, weak_slot: int, slots: int, judge: Judge, caches: DataCaches
    ) -> None:
        super().__init__(core, pipe, slot, weak_slot, slots)
        self._judge = judge
        self._caches = caches
        self._statements: dict[int, _Statement] = {}
        self._lines: dict[SourceLocation, tuple[list[Instruction], tuple[dict[str, Party], ...]]] = {}
        self.unsettled: list[Callable[[], None]] = []
        """What can be judged only once the instruction has made all its accesses."""

    def begin(self, op: Instruction, order: int = 0) -> None:
        """`order` counts the instructions that this core has issued. It tells a finding which line came first."""
        time = order << ORDER_SHIFT
        self.time = time if time > self.time else self.time + 1
        self._op = op

    def party(self, op: Instruction, mode: int, label: str) -> Party:
        statement = self._statement(op)
        if label not in (parties := statement.parties[mode]):
            serial = next(self._judge.serials)
            parties[label] = Party(
                self, self.slot, mode, label, statement.source, statement.line, statement.ops, serial
            )
        return parties[label]

    def _record_read(self, buffer: Buffer, region: Region, label: str) -> None:
        history, now = buffer.history, self.time
        statement = self._statements.get(id(self._op)) or self._statement(self._op)
        party = statement.parties[READ].get(label) or self.party(self._op, READ, label)
        if self._caches.has_writes(buffer):
            self.unsettled.append(partial(self._caches.check_visible, buffer, Access(party, region, now)))
        if history.deferred is not None and history.defer(party, region, now):
            return
        site = history.sites.get(region) or history.locate(region)
        if site.written or history.is_written(site, region):
            party.fed_at = now
        else:
            self.unsettled.append(partial(self._judge.note_unwritten, buffer, Access(party, region, now)))
        reads, writes, adds = site.own
        if site.alone and not adds:  # the usual case, decided here in a few steps
            known = self.known
            for other in writes:
                if writes[other] > known[other.slot] and other.slot != statement.after_writes[READ]:
                    break
            else:
                reads[party] = now
                return
        self._access(statement, buffer, site, party, region)

    def _record_write(self, buffer: Buffer, region: Region, label: str, atomic: bool) -> None:
        mode, history, now = ADD if atomic else WRITE, buffer.history, self.time
        statement = self._statements.get(id(self._op)) or self._statement(self._op)
        party = statement.parties[mode].get(label) or self.party(self._op, mode, label)
        if self._caches.has_writes(buffer):
            self.unsettled.append(partial(self._caches.check_visible, buffer, Access(party, region, now)))
        if self.pipe is _S and not (history.on_chip or atomic):
            self.unsettled.append(partial(self._caches.wrote, buffer, Access(party, region, now)))
        if history.deferred is not None and history.defer(party, region, now):
            return
        site = history.sites.get(region) or history.locate(region)
        if not site.stored:
            history.mark_written(site, region)
        reads, writes, adds = site.own
        if site.alone and not (adds or atomic):
            known = self.known
            for other, time in (reads | writes).items():
                if time > known[other.slot]:
                    break
            else:
                writes[party] = now
                return
        self._access(statement, buffer, site, party, region)

    def end(self) -> None:
        for settle in self.unsettled:
            settle()
        self.unsettled.clear()

    def clean_cache(self, buffer: Buffer | None, region: Region | None) -> None:
        """On the scalar unit, a `dcci`: write back the lines that hold `region`, or with None the whole cache."""
        if self.pipe is _S:
            self._caches.clean(self, buffer, region)

    def _statement(self, op: Instruction) -> _Statement:
        if id(op) in self._statements:
            return self._statements[id(op)]
        _, source, line, follows = self._judge.describe(op)
        # Within a pipe, only two writes can go wrong; but V, where it is not in order, also reads what it wrote.
        loosely = self.slot if follows or self.pipe is not Pipe.V else -1
        strictly = self.slot if follows else -1
        ops, parties = self._lines.setdefault(source, ([], ({}, {}, {})))
        ops.append(op)
        self._statements[id(op)] = _Statement(source, line, ops, parties, loosely, (loosely, strictly, strictly))
        return self._statements[id(op)]

    def _access(self, statement: _Statement, buffer: Buffer, site: Site, party: Party, region: Region) -> None:
        """Compare clocks only. Bytes are left to the judge, for the rare party that the clocks do not clear."""
        known, mode, around = self.known, party.mode, site.around
        exempt, exempt_reads = statement.after_writes[mode], statement.after_reads
        suspects: dict[Party, None] = {}
        for other_mode in CONFLICTS[mode]:
            if times := around[other_mode]:
                for other in times:
                    if times[other] > known[other.slot] and other.slot != (exempt if other_mode else exempt_reads):
                        suspects[other] = None
            if site.larger:
                for large in site.larger:
                    for other, time in large.own[other_mode].items():
                        if time > known[other.slot] and other.slot != (exempt if other_mode else exempt_reads):
                            suspects[other] = None
        if suspects and (contest := self._judge.examine(buffer, site, Access(party, region, self.time), suspects)):
            self.unsettled.append(partial(self._judge.settle, contest))
        record(site, party, region, self.time)
