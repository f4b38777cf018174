"""The counters between cores, and `sync_all`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from pypto_ir.dialects.pipe import BARRIER_IDS, CrossCoreSyncMode, SignalOp, SyncAllMode, SyncAllOp, SyncCoreType
from pypto_ir.sim.checks.clocks import Stamp
from pypto_ir.sim.chip.cores import Chip, CoreState, list_cores
from pypto_ir.sim.chip.lanes import STEP, Lane, Stall, Step, Token
from pypto_ir.sim.semantics import Fault
from pypto_ir.target import Core

if TYPE_CHECKING:
    from pypto_ir.sim.scalar.unit import ScalarUnit

_SYNCED_CORES = {
    SyncCoreType.AIV_ONLY: (Core.vector,),
    SyncCoreType.AIC_ONLY: (Core.cube,),
    SyncCoreType.MIX: tuple(Core),
}


class _Round:
    """The k-th set of each setter, which the k-th wait of each waiter takes."""

    def __init__(self) -> None:
        self.sets: dict[CoreState, Token] = {}
        self.set_at: list[tuple[Stamp, Operation]] = []
        self.takers: dict[CoreState, tuple[Stamp, Operation]] = {}
        self.stalled: list[Lane] = []
        self.overflowing: list[Lane] = []


class _Channel:
    """Each waiter's counter gains one when every setter has set. Either side is empty if the kernel lacks its cores."""

    def __init__(self, title: str, setters: Sequence[CoreState], waiters: Sequence[CoreState], mend: str) -> None:
        self.title, self.setters, self.waiters, self.mend = title, setters, waiters, mend
        self.issued_sets: Counter[CoreState] = Counter()
        self.issued_waits: Counter[CoreState] = Counter()
        self.rounds: dict[int, _Round] = {}
        """Those that some waiter has yet to take."""
        self.unseen_waits: dict[int, list[tuple[Stamp, Operation]]] = {}
        """By round, the waits that make room for its sets, less those that one of its setters knows of."""

    def _next_round(self, counts: Counter[CoreState], core: CoreState) -> int:
        number = counts[core]
        counts[core] += 1
        if number not in self.rounds:
            self.rounds[number] = _Round()
        return number

    def next_set(self, core: CoreState) -> Step:
        return _Set(self, self._next_round(self.issued_sets, core))

    def next_wait(self, core: CoreState) -> Step:
        return _Wait(self, self._next_round(self.issued_waits, core))


class _Side(Step):
    def __init__(self, channel: _Channel, number: int) -> None:
        self.channel, self.number, self.round = channel, number, channel.rounds[number]


class _Set(_Side):
    def attempt(self, lane: Lane, op: Operation) -> bool:
        # A set that would overflow is held back, so overflow is an error only if no timing could have avoided it.
        if oldest := self.channel.rounds.get(self.number - lane.core.target.signal_count_limit):
            oldest.overflowing.append(lane)
            return False
        self.round.set_at.append((lane.agent.mark(), op))
        self.round.sets[lane.core] = Token(None, lane, op).fire()
        if unseen := self.channel.unseen_waits.get(self.number):
            unseen[:] = [wait for wait in unseen if not lane.agent.knows(wait[0])]
        if len(self.round.sets) == len(self.channel.setters):
            if unseen := self.channel.unseen_waits.pop(self.number, None):
                self._warn_of_overflow(lane, op, unseen[0][1])
            for waiter in self.round.stalled:
                waiter.wake()
        return True

    def _warn_of_overflow(self, lane: Lane, op: Operation, wait: Operation) -> None:
        """Only a warning, since a device's queues or pace may keep the setter back."""
        message = (
            f"nothing keeps {lane} from getting over {lane.core.target.signal_count_limit} sets of "
            f"{self.channel.title} ahead of their waits, which overflows the counter; make it wait for a signal back"
        )
        notes = ("runs ahead", "falls behind")
        lane.core.chip.log.at_ops("event-id", message, op, wait, notes=notes, severity="warning")

    def stall(self, lane: Lane) -> Stall:
        limit = lane.core.target.signal_count_limit
        cause = f"this set takes its counter past {limit}"
        mend = f"make the setter wait for an answer before it is over {limit} sets ahead"
        return Stall(f"room in {self.channel.title}", cause, mend, "event-id")


class _Wait(_Side):
    def attempt(self, lane: Lane, op: Operation) -> bool:
        if len(self.round.sets) < max(1, len(self.channel.setters)):
            self.round.stalled.append(lane)
            return False
        for token in sorted(self.round.sets.values(), key=lambda token: -token.time):
            token.take(lane, op)
        self.round.takers[lane.core] = lane.agent.mark(), op
        if len(self.round.takers) == len(self.channel.waiters):
            del self.channel.rounds[self.number]
            room_for = self.number + lane.core.target.signal_count_limit
            self.channel.unseen_waits[room_for] = list(self.round.takers.values())
            for setter in self.round.overflowing:
                setter.wake()
        return True

    def stall(self, lane: Lane) -> Stall:
        channel = self.channel
        if not channel.setters:
            return Stall(channel.title, "this kernel has no core of the kind that would signal", channel.mend)
        missing = [core for core in channel.setters if core not in self.round.sets]
        silent = [core for core in missing if channel.issued_sets[core] <= self.number]
        if ended := [core for core in silent if core.finished]:
            return Stall(channel.title, f"{list_cores(ended)} ended without signalling for this wait", channel.mend)
        if silent:
            return Stall(channel.title, f"{list_cores(silent)} cannot reach the signal")
        return Stall(channel.title, f"the signal of {list_cores(missing)} is held up in its pipe")


class _SoleUse(Step):
    """Follows a wait, and warns if its id is certain to hold a set that was made in another mode."""

    def __init__(self, title: str, number: int, rivals: list[_Channel], waits: dict[_Channel, int]) -> None:
        self._title, self._number, self._rivals, self._waits = title, number, rivals, waits

    def attempt(self, lane: Lane, op: Operation) -> bool:
        for rival in self._rivals:
            if rival.title != self._title and (pending := rival.rounds.get(self._waits.get(rival, 0))):
                for stamp, setter in pending.set_at:
                    if lane.agent.knows(stamp):
                        message = (
                            f"this takes id {self._number} of {lane.core.title} for another mode while a set of "
                            f"{rival.title} is pending; wait for that set first, or give it another id"
                        )
                        notes = ("uses the id", "still pending")
                        lane.core.chip.log.at_ops("event-id", message, op, setter, notes=notes, severity="warning")
        return True


class Switchboard:
    """The channels of a launch."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._channels: dict[object, _Channel] = {}
        self.arriving: defaultdict[tuple[CoreState, int], list[_Channel]] = defaultdict(list)
        """The channels of `set_cross_core` that end at each core and id."""

    def channel(
        self, title: str, setters: Sequence[CoreState], waiters: Sequence[CoreState], mend: str, number: int = -1
    ) -> _Channel:
        key = title, tuple(setters), tuple(waiters)
        if key not in self._channels:
            self._channels[key] = _Channel(title, setters, waiters, mend)
            for waiter in waiters:
                self.arriving[waiter, number].append(self._channels[key])
        return self._channels[key]

    def report_leftovers(self) -> None:
        for channel in self._channels.values():
            for left in channel.rounds.values():
                idle = list_cores([core for core in channel.waiters if core not in left.takers])
                outcome = f"which {idle} never waited for" if idle else "which no core of this kernel can wait for"
                for core, token in left.sets.items():
                    message = f"{core.title} set {channel.title}, {outcome}; add a wait_cross_core, or drop the set"
                    self._chip.log.at_ops("leftover", message, token.op)


class Signals:
    """One core's end of the channels."""

    def __init__(self, unit: ScalarUnit, switchboard: Switchboard) -> None:
        self._unit, self._core, self._switchboard = unit, unit.core, switchboard
        self._known: dict[object, list[_Channel]] = {}

    def set(self, op: SignalOp, lane: Lane | None, number: int) -> None:
        for channel in self._channels(op.sync_mode, number, True):
            self._unit.put(self._unit.require_lane(lane, op), STEP, channel.next_set(self._core), op)

    def wait(self, op: SignalOp, lane: Lane | None, number: int) -> None:
        channels, lane = self._channels(op.sync_mode, number, False), self._unit.require_lane(lane, op)
        for channel in channels:
            self._unit.put(lane, STEP, channel.next_wait(self._core), op)
        self._claim(op, lane, channels[0].title, number % self._core.target.signal_ids)

    def _claim(self, op: Operation, lane: Lane, title: str, number: int) -> None:
        rivals = self._switchboard.arriving[self._core, number]
        waits = {rival: rival.issued_waits[self._core] for rival in rivals}
        self._unit.put(lane, STEP, _SoleUse(title, number, rivals, waits), op)

    def _channels(self, mode: CrossCoreSyncMode, number: int, sets: bool) -> list[_Channel]:
        key = mode, number, sets
        if key not in self._known:
            self._known[key] = self._connect(*key)
        return self._known[key]

    def _connect(self, mode: CrossCoreSyncMode, number: int, sets: bool) -> list[_Channel]:
        core, target = self._core, self._core.target
        picks_half = mode is CrossCoreSyncMode.UNICAST_BLOCK and core.core is Core.cube
        ids = target.signal_ids * (target.vector_cores_per_block if picks_half else 1)
        if number not in range(ids):
            raise Fault("event-id", f"the cross-core event id is {number}; use 0..{ids - 1}")
        half, number = divmod(number, target.signal_ids)
        title, mend = f"cross-core event {number}", "give each wait one set_cross_core with the same id, on every path"
        if mode in (CrossCoreSyncMode.INTER_BLOCK, CrossCoreSyncMode.INTER_SUBBLOCK):
            peers = [peer for peer in core.chip.cores if peer.core is core.core]
            if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
                if core.core is Core.cube:
                    raise Fault("event-id", f"{mode} joins the vector cores of a block; use it in a vector section")
                first = peers.index(core) // target.vector_cores_per_block * target.vector_cores_per_block
                peers = peers[first : first + target.vector_cores_per_block]
            return [self._switchboard.channel(f"{title} ({mode})", peers, peers, mend, number)]
        # The other two modes share their counters: one for each vector core, direction and id.
        others = [[other] for other in core.chip.blocks[core.block] if other.core is not core.core]
        ends = (others[half : half + 1] if picks_half else others) or [[]]
        pairs = [([core], end) if sets else (end, [core]) for end in ends]
        return [self._switchboard.channel(title, setters, waiters, mend, number) for setters, waiters in pairs]

    def sync_all(self, op: SyncAllOp, used_cores: int) -> None:
        unit, key = self._unit, (op.core_type, op.mode, used_cores)
        if key not in self._known:
            self._known[key] = self._join(op, used_cores)
        unit.drain(op)
        for channel in self._known[key]:
            unit.put(unit.lane, STEP, channel.next_set(self._core), op)
            unit.put(unit.lane, STEP, channel.next_wait(self._core), op)
            if op.mode is SyncAllMode.HARD:
                for number in BARRIER_IDS[op.core_type][self._core.core]:
                    self._claim(op, unit.lane, channel.title, number)
        unit.resume_pipes(op)

    def _join(self, op: SyncAllOp, used_cores: int) -> list[_Channel]:
        """The barrier's channel; none for a core that takes no part."""
        kinds, title = _SYNCED_CORES[op.core_type], f"sync_all ({op.core_type}, {op.mode})"
        members = [core for core in self._core.chip.cores if core.core in kinds]
        if self._core not in members:
            return []
        if op.mode is SyncAllMode.HARD and len({core.core for core in members}) < len(kinds):
            own = SyncCoreType.AIV_ONLY if self._core.core is Core.vector else SyncCoreType.AIC_ONLY
            raise Fault("deadlock", f"{title} waits for a kind of core that this kernel lacks; use core_type={own}")
        if op.mode is SyncAllMode.SOFT and used_cores:
            if not 0 < used_cores <= len(members):
                cause = f"{title} waits for {used_cores} cores, but {len(members)} run"
                raise Fault("deadlock", f"{cause}; pass at most that many, or 0 for all")
            members = members[:used_cores]
        mend = "have every participating core call sync_all equally often"
        return [self._switchboard.channel(title, members, members, mend)] if self._core in members else []
