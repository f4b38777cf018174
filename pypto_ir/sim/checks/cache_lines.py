"""The scalar units' data caches, which write whole lines back to GM and know nothing of one another."""

from __future__ import annotations

from dataclasses import dataclass

from pypto_ir.sim.checks.accesses import Access, Party
from pypto_ir.sim.checks.clocks import Stamp, Timeline
from pypto_ir.sim.checks.judge import Judge
from pypto_ir.sim.memory import Buffer, Region

_Line = tuple[Buffer, int]


@dataclass(slots=True)
class _Store:
    """A party's last write to a line."""

    access: Access
    cleaned: Stamp | None = None


class DataCaches:
    """Two cores may write one line only if the first cleans it, and that happens before the second writes."""

    def __init__(self, line_bytes: int, judge: Judge) -> None:
        self._line_bytes, self._judge = line_bytes, judge
        self._stores: dict[_Line, dict[Party, _Store]] = {}
        self._dirty: dict[Timeline, set[_Line]] = {}

    def write(self, buffer: Buffer, access: Access) -> None:
        party, agent = access.party, access.party.agent
        for number in self._numbers(access.region):
            line = (buffer, number)
            stores = self._stores.setdefault(line, {})
            own = stores.get(party)
            if own is not None and own.cleaned is None:
                continue  # whoever else wrote since has met this store already
            for other, store in stores.items():
                if other.agent is not agent and (store.cleaned is None or not agent.knows(store.cleaned)):
                    self._judge.shared_line(buffer, store.access, access)
            stores[party] = _Store(access)
            self._dirty.setdefault(agent, set()).add(line)

    def clean(self, agent: Timeline, buffer: Buffer | None, region: Region | None) -> None:
        dirty = self._dirty.get(agent, set())
        if buffer is None or region is None:
            lines = set(dirty)
        else:
            lines = dirty & {(buffer, number) for number in self._numbers(region)}
        dirty -= lines
        now = agent.mark()
        for line in lines:
            for party, store in self._stores[line].items():
                if party.agent is agent and store.cleaned is None:
                    store.cleaned = now

    def _numbers(self, region: Region) -> range:
        return range(region.start // self._line_bytes, (region.stop - 1) // self._line_bytes + 1)
