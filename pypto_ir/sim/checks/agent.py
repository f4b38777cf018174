"""One pipe of one core, as the scheduler drives it. It records in full only what its core's screen cannot clear."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pypto_ir.sim.checks.accesses import ADD, READ, WRITE
from pypto_ir.sim.checks.cache_lines import DataCaches
from pypto_ir.sim.checks.clocks import ORDER_SHIFT, CoreInfo
from pypto_ir.sim.checks.history import History, is_element, record
from pypto_ir.sim.checks.judge import Judge
from pypto_ir.sim.checks.recorder import Recorder
from pypto_ir.sim.checks.screen import Screen, Spot
from pypto_ir.sim.memory import Buffer, Region, Touch
from pypto_ir.target import Pipe, Space

_GM = Space.DDR  # an enum's attribute is slow to look up


class Footprint:
    """The accesses of one instruction on one core, as `Agent.repeat` needs them."""

    __slots__ = ("history", "run", "spots", "starts", "steps")

    def __init__(self) -> None:
        self.spots: tuple[Spot, ...] = ()
        self.starts: dict[int, int] | None = None
        """If it has a window in GM: the deferred times of such windows. The rest describes them."""
        self.history: History
        self.run: int
        self.steps: tuple[tuple[int, int], ...]


class Agent(Recorder):
    __slots__ = ("_peers", "_screen")

    def __init__(
        self,
        core: CoreInfo,
        pipe: Pipe,
        slot: int,
        weak_slot: int,
        peers: Sequence[Agent],
        judge: Judge,
        caches: DataCaches,
        screen: Screen,
    ) -> None:
        """`peers` has a place for each slot, and will hold its agent."""
        super().__init__(core, pipe, slot, weak_slot, len(peers), judge, caches)
        self._peers, self._screen = peers, screen

    def reading(self, buffer: Buffer, region: Region, label: str) -> None:
        if region.run and (type(buffer.history) is History or not self._clears(buffer, region, label, READ)):
            self._record_read(buffer, region, label)

    def writing(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        """Call this before any byte changes. Only the V pipe may call it afterwards, for UB."""
        mode = ADD if atomic else WRITE
        if region.run and (type(buffer.history) is History or not self._clears(buffer, region, label, mode)):
            self._record_write(buffer, region, label, atomic)

    def footprint(self, touches: Iterable[Touch]) -> Footprint | None:
        """For repeats of the instruction that has just made these accesses. None if each needs a closer look."""
        footprint, screen = Footprint(), self._screen
        for buffer, region, label, writes in touches:
            mode, history = WRITE if writes else READ, buffer.history
            if not region.run or is_element(region):
                return None
            if history is screen:
                footprint.spots += (screen.spots[id(self._op), buffer.space, region, label, mode],)
            elif type(history) is History and history.deferred and not self._caches.has_writes(buffer):
                footprint.history, (_, footprint.run, footprint.steps) = history, region
                footprint.starts = history.deferred[self.party(self._op, mode, label), region.run, region.steps]
            else:
                return None
        return footprint

    def repeat(self, footprint: Footprint, order: int, start: int) -> bool:
        """As `begin` and all the accesses, that to GM from byte `start`. False, with nothing done, if in any doubt."""
        screen, known, spots, now = self._screen, self.known, footprint.spots, order << ORDER_SHIFT
        if (times := screen.times) is None or now <= self.time:
            return False
        for spot in spots:
            for rival in spot.rivals:
                if rival in times and times[rival] > known[screen.first_slot + rival.pipe]:
                    return False
        if (starts := footprint.starts) is not None:
            history = footprint.history
            if history.deferred is None:
                return False
            if (tiling := history.tiling) is not None and not tiling.claim(start, footprint.run, footprint.steps):
                return False
            starts[start] = now
        self.time = now
        for spot in spots:
            times[spot] = now
        return True

    def _clears(self, buffer: Buffer, region: Region, label: str, mode: int) -> bool:
        """Whether the screen has taken the access. If not, the buffer has a history afterwards."""
        screen = self._screen
        if buffer.history is None:
            self._judge.watched.append(buffer)
            buffer.history = screen if buffer.space is not _GM and screen.cover(buffer) else History(buffer)
        if buffer.history is screen and (times := screen.times) is not None:
            key = id(self._op), buffer.space, region, label, mode
            spot = screen.spots.get(key) or self._new_spot(key, buffer.space, region, label, mode)
            if spot is not None and (mode != READ or spot in times or not times.keys().isdisjoint(spot.sources)):
                for rival in spot.rivals:
                    if rival in times and times[rival] > self.known[screen.first_slot + rival.pipe]:
                        break
                else:
                    times[spot] = self.time
                    return True
        if type(buffer.history) is Screen:
            self._lift(buffer.history)
        return False

    def _new_spot(self, key: tuple[object, ...], space: Space, region: Region, label: str, mode: int) -> Spot | None:
        if mode == ADD or is_element(region):
            return None
        statement, screen = self._statement(self._op), self._screen
        after = statement.after_reads >= 0, statement.after_writes[mode] >= 0
        return screen.spots.add(key, Spot(self._op, self.slot - screen.first_slot, space, region, label, mode, after))

    def _lift(self, screen: Screen) -> None:
        """Give each of its buffers the history that it would have had."""
        times, screen.times = screen.times or {}, None
        for buffer in screen.buffers.values():
            buffer.history = History(buffer)
        # Findings come in the order of first accesses, and then a party's times must arrive in order.
        for spot in (*times, *sorted(times, key=times.__getitem__)):
            history = screen.buffers[spot.space].history
            party = self._peers[screen.first_slot + spot.pipe].party(spot.op, spot.mode, spot.label)
            site = history.sites.get(spot.region) or history.locate(spot.region)
            if spot.mode == READ:
                party.fed_at = times[spot]
            elif not site.stored:
                history.mark_written(site, spot.region)
            record(site, party, spot.region, times[spot])
