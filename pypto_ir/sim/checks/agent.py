"""One pipe of one core, as the scheduler drives it."""

from __future__ import annotations

from dataclasses import dataclass

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.accesses import ADD, CONFLICTS, READ, WRITE, Access, Party
from pypto_ir.sim.checks.cache_lines import DataCaches
from pypto_ir.sim.checks.clocks import ORDER_SHIFT, CoreInfo, Timeline
from pypto_ir.sim.checks.history import History, Site, record
from pypto_ir.sim.checks.judge import Contest, Judge
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Pipe

_V = Pipe.V  # an enum's attribute is slow to look up


@dataclass(slots=True)
class _Statement:
    """What an agent keeps for each op."""

    source: SourceLocation
    line: int
    follows: bool
    parties: tuple[dict[str, Party], ...]
    """By mode, then by label. The ops of one line share them."""


class Agent(Timeline):
    """Announce each instruction with `begin`, then its accesses, then `end` once its bytes have changed."""

    __slots__ = ("_cached", "_caches", "_contests", "_judge", "_parties", "_statement", "_statements", "_unwritten")

    def __init__(
        self, core: CoreInfo, pipe: Pipe, slot: int, weak_slot: int, slots: int, judge: Judge, caches: DataCaches
    ) -> None:
        super().__init__(core, pipe, slot, weak_slot, slots)
        self._judge = judge
        self._caches = caches if pipe is Pipe.S else None
        self._cached: list[tuple[Buffer, Access]] = []
        self._statements: dict[int, _Statement] = {}
        self._parties: dict[SourceLocation, tuple[dict[str, Party], ...]] = {}
        self._contests: list[Contest] = []
        self._unwritten: list[tuple[Buffer, Access]] = []

    def begin(self, op: Instruction, order: int = 0) -> None:
        """`order` counts the instructions that this core has issued. It tells a finding which line came first."""
        time = order << ORDER_SHIFT
        self.time = time if time > self.time else self.time + 1
        statement = self._statements.get(id(op))
        if statement is None:
            _, source, line, follows = self._judge.describe(op)
            parties = self._parties.setdefault(source, ({}, {}, {}))
            statement = self._statements[id(op)] = _Statement(source, line, follows, parties)
        self._statement = statement

    def reading(self, buffer: Buffer, region: Region, label: str) -> None:
        if not region.run:
            return
        party = self._statement.parties[READ].get(label) or self._enrol(READ, label)
        history = buffer.history or self._start_history(buffer)
        if history.deferred is not None:
            history.defer(party, region, self.time)
            return
        site = history.sites.get(region) or history.locate(region)
        if site.written or history.is_written(site, region):
            party.fed_at = self.time
        else:
            self._unwritten.append((buffer, Access(party, region, self.time)))
        self._access(buffer, site, party, region)

    def writing(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        """Call this before any byte changes. Only the V pipe may call it afterwards, for UB."""
        if not region.run:
            return
        mode = ADD if atomic else WRITE
        party = self._statement.parties[mode].get(label) or self._enrol(mode, label)
        history = buffer.history or self._start_history(buffer)
        if history.deferred is not None:
            history.stop_deferring()
        site = history.sites.get(region) or history.locate(region)
        if not site.stored:
            history.mark_written(site, region)
        if self._caches is not None and not (history.on_chip or atomic):
            self._cached.append((buffer, Access(party, region, self.time)))
        self._access(buffer, site, party, region)

    def end(self) -> None:
        while self._cached and self._caches is not None:
            self._caches.wrote(*self._cached.pop())
        if self._contests:
            for contest in self._contests:
                self._judge.settle(contest)
            self._contests.clear()
        if self._unwritten:
            for buffer, read in self._unwritten:
                if read.party.fed_at != read.time:  # a tile may be read as several regions
                    self._judge.note_uninitialised(buffer, read)
            self._unwritten.clear()

    def clean_cache(self, buffer: Buffer | None, region: Region | None) -> None:
        """On the scalar unit, a `dcci`: write back the lines that hold `region`, or with None the whole cache."""
        if self._caches is not None:
            self._caches.clean(self, buffer, region)

    def _start_history(self, buffer: Buffer) -> History:
        history = buffer.history = History(buffer)
        self._judge.watched.append(buffer)
        return history

    def _enrol(self, mode: int, label: str) -> Party:
        statement, serial = self._statement, next(self._judge.serials)
        party = Party(self, self.slot, mode, label, statement.source, statement.line, serial)
        statement.parties[mode][label] = party
        return party

    def _access(self, buffer: Buffer, site: Site, party: Party, region: Region) -> None:
        """Compare clocks only. Bytes are left to the judge, for the rare party that the clocks do not clear."""
        known, mode, own, around = self.known, party.mode, self.slot, site.around
        # Within a pipe, only two writes can go wrong; but V, where it is not in order, also reads what it wrote.
        if self._statement.follows:
            exempt = exempt_reads = own
        elif self.pipe is _V:
            exempt = exempt_reads = -1
        else:
            exempt, exempt_reads = own if mode == READ else -1, own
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
            self._contests.append(contest)
        record(site, party, region, self.time)
