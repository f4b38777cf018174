"""The counters between cores, and `sync_all`.

A group of cores is one word: the kinds that it is drawn from, and its first and its end among the job's cores of those
kinds. The empty group is 0.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.barriers import drain, resume_pipes
from pypto_ir.sim.engine.clocks import Clock
from pypto_ir.sim.engine.heap import Deque, Heap
from pypto_ir.sim.engine.host import NO_SUBBLOCKS, SIGNAL_ID
from pypto_ir.sim.engine.state import CLAIM_SIGNAL, CUBE, SET_SIGNAL, VECTOR, WAIT_SIGNAL, Core, Entry, Job, Queue
from pypto_ir.sim.llvm.subset import Struct, address_of

WITHIN_BLOCK, INTER_BLOCK, INTER_SUBBLOCK, FIRST_BARRIER = range(4)
"""The families of channels. Each kind of `sync_all` has its own."""

_GROUP_BITS = 24
_ALL = (1 << _GROUP_BITS) - 1
# What a key of `Job.signals` is for, besides a channel.
_ROUND, _UNSEEN, _SETS, _WAITS, _INBOX, _BARRIER = range(6)


class Arrival(Struct):
    """One core's set or wait."""

    queue: Queue
    op: int
    time: float
    stamp: int


class Round(Struct):
    """The k-th set of each setter, which the k-th wait of each waiter takes."""

    number: int
    sets: Deque[Arrival]
    clock: Clock | None
    takers: Deque[Arrival]
    stalled: Deque[Queue]
    overflowing: Deque[Queue]

    def delete(self, heap: Heap) -> None:
        for arrival in self.sets:
            heap.delete(Arrival, arrival)
        for arrival in self.takers:
            heap.delete(Arrival, arrival)
        if self.clock is not None:
            self.clock.drop(heap)
        self.sets.delete()
        self.takers.delete()
        self.stalled.delete()
        self.overflowing.delete()
        heap.delete(Round, self)


class Channel(Struct):
    """Each waiter's counter gains one when every setter has set. A side is empty if the kernel lacks its cores."""

    job: Job
    family: int
    number: int
    setters: Deque[Core]
    waiters: Deque[Core]
    oldest: int
    """Every waiter has taken the rounds before this one."""
    rounds: int

    @export
    def round(self, number: int) -> Round | None:
        """Return a round that some waiter has yet to take."""
        return cast(Round | None, self.job.signals.get(_ROUND, address_of(self), number))

    @export
    def issued_sets(self, core: Core) -> int:
        return self.job.signals.get(_SETS, address_of(self), core.number)

    def issued_waits(self, core: Core) -> int:
        return self.job.signals.get(_WAITS, address_of(self), core.number)

    def put(self, queue: Queue, op: int, sets: bool) -> None:
        core, heap = queue.core, queue.engine.heap
        number = self.issued_sets(core) if sets else self.issued_waits(core)
        self.job.signals.put(_SETS if sets else _WAITS, address_of(self), core.number, number + 1)
        if (current := self.round(number)) is None:
            current = heap.new(Round)
            current.number, current.sets, current.takers = number, heap.deque(Arrival), heap.deque(Arrival)
            current.stalled, current.overflowing = heap.deque(Queue), heap.deque(Queue)
            self.job.signals.put(_ROUND, address_of(self), number, address_of(current))
            self.rounds = number + 1
        entry = queue.put(SET_SIGNAL if sets else WAIT_SIGNAL, op)
        entry.first, entry.second = address_of(self), address_of(current)


@export
def group(kinds: int, first: int, stop: int) -> int:
    return (kinds << _GROUP_BITS | first) << _GROUP_BITS | stop


def _members(core: Core, chosen: int) -> Deque[Core]:
    members, place = core.engine.heap.deque(Core), 0
    for other in core.job.cores:
        if other.kind & chosen >> 2 * _GROUP_BITS:
            if chosen >> _GROUP_BITS & _ALL <= place < chosen & _ALL:
                members.append(other)
            place += 1
    return members


def _inbox(core: Core, number: int) -> Deque[Channel]:
    """Return the channels of `set_cross_core` that end at this core and id."""
    if not core.job.signals.get(_INBOX, core.number, number):
        core.job.signals.put(_INBOX, core.number, number, address_of(core.engine.heap.deque(Channel)))
    return cast(Deque[Channel], core.job.signals.get(_INBOX, core.number, number))


def _channel(core: Core, family: int, number: int, setters: int, waiters: int) -> Channel:
    job, name = core.job, ~(family << _GROUP_BITS | number)
    if found := job.signals.get(name, setters, waiters):
        return cast(Channel, found)
    channel = core.engine.heap.new(Channel)
    channel.job, channel.family, channel.number = job, family, number
    channel.setters, channel.waiters = _members(core, setters), _members(core, waiters)
    job.signals.put(name, setters, waiters, address_of(channel))
    job.channels.append(address_of(channel))
    if family < FIRST_BARRIER:
        for waiter in channel.waiters:
            _inbox(waiter, number).append(channel)
    return channel


def signal(queue: Queue, op: int, family: int, is_unicast: bool, sets: bool, number: int) -> None:
    """Issue a `set_cross_core` or a `wait_cross_core`."""
    core, limits = queue.core, queue.engine.limits
    halves, picks_half = limits.vector_cores_per_block, is_unicast and core.kind == CUBE
    ids = limits.signal_ids * (halves if picks_half else 1)
    if not 0 <= number < ids:
        core.fault(op, SIGNAL_ID, number, ids)
    half, number = number // limits.signal_ids, number % limits.signal_ids
    if family == WITHIN_BLOCK:  # there is one counter for each vector core, direction and id
        own, is_alone = group(core.kind, core.place, core.place + 1), core.job.kinds == core.kind
        first = core.block * halves + half if core.kind == CUBE else core.block
        for place in range(first, first + (1 if is_alone or picks_half or core.kind == VECTOR else halves)):
            other = 0 if is_alone else group(CUBE + VECTOR - core.kind, place, place + 1)
            _channel(core, family, number, own if sets else other, other if sets else own).put(queue, op, sets)
    else:
        peers = group(core.kind, 0, _ALL)
        if family == INTER_SUBBLOCK:
            if core.kind == CUBE:
                core.fault(op, NO_SUBBLOCKS, 0, 0)
            first = core.place - core.place % halves
            peers = group(VECTOR, first, first + halves)
        _channel(core, family, number, peers, peers).put(queue, op, sets)
    if not sets:
        _put_claim(queue, op, family, number)


def sync_all(core: Core, op: int, family: int, used_cores: int, claimed_ids: int) -> None:
    """Issue a `sync_all`. `claimed_ids` has a bit for each signal id that the device uses for it."""
    signals, key = core.job.signals, family << _GROUP_BITS | core.number
    if not signals.get(_BARRIER, key, used_cores):
        signals.put(_BARRIER, key, used_cores, ~core.engine.host.join_barrier(core.number, op, used_cores))
    drain(core, op)
    if members := ~signals.get(_BARRIER, key, used_cores):
        channel = _channel(core, family, 0, members, members)
        channel.put(core.scalar, op, True)
        channel.put(core.scalar, op, False)
        for number in range(core.engine.limits.signal_ids):
            if claimed_ids >> number & 1:
                _put_claim(core.scalar, op, family, number)
    resume_pipes(core, op)


def _put_claim(queue: Queue, op: int, family: int, number: int) -> None:
    waits, entry = queue.engine.heap.deque(int), queue.put(CLAIM_SIGNAL, op)
    for rival in _inbox(queue.core, number):
        waits.append(rival.issued_waits(queue.core))
    entry.first, entry.second = address_of(waits), family << _GROUP_BITS | number


def check_claim(queue: Queue, entry: Entry) -> None:
    """After a wait, warn if its id is certain to hold a set that was made in another mode."""
    waits, inbox = cast(Deque[int], entry.first), _inbox(queue.core, entry.second & _ALL)
    for index in range(len(inbox)):
        rival = inbox[index]
        if rival.family == entry.second >> _GROUP_BITS:
            continue
        if (pending := rival.round(waits[index] if index < len(waits) else 0)) is not None:
            for arrival in pending.sets:
                if _knows(queue, arrival):
                    queue.engine.reporter.shares_id(queue.number, entry.op, address_of(rival), arrival.op)
    waits.delete()


def _arrive(queue: Queue, op: int) -> Arrival:
    arrival = queue.engine.heap.new(Arrival)
    arrival.queue, arrival.op, arrival.time, arrival.stamp = queue, op, max(queue.free, queue.done), queue.agent.mark()
    return arrival


def _knows(queue: Queue, arrival: Arrival) -> bool:
    return queue.agent.knows(arrival.queue.agent.weak_slot, arrival.stamp)


def set_signal(queue: Queue, entry: Entry) -> bool:
    channel, current, heap = cast(Channel, entry.first), cast(Round, entry.second), queue.engine.heap
    # A set that would overflow is held back, so overflow is an error only if no timing could have avoided it.
    if (oldest := channel.round(current.number - queue.engine.limits.signal_count_limit)) is not None:
        oldest.overflowing.append(queue)
        return False
    current.sets.append(_arrive(queue, entry.op))
    clock = queue.agent.release()
    if current.clock is not None:
        clock = clock.merged(heap, current.clock)
        current.clock.drop(heap)
    current.clock = clock
    is_last = len(current.sets) == len(channel.setters)
    if found := channel.job.signals.get(_UNSEEN, address_of(channel), current.number):
        _check_room(queue, entry, cast(Round, found), is_last)
    if is_last:
        for waiter in current.stalled:
            waiter.wake()
    return True


def _check_room(queue: Queue, entry: Entry, earlier: Round, is_last: bool) -> None:
    """Warn if no setter of a round knows of some wait of the `earlier` round, which makes room for it."""
    heap, unseen = queue.engine.heap, earlier.takers
    for _ in range(len(unseen)):
        wait = unseen.popleft()
        if _knows(queue, wait):
            heap.delete(Arrival, wait)
        else:
            unseen.append(wait)
    if is_last:
        if len(unseen):
            queue.engine.reporter.may_overflow(queue.number, entry.op, entry.first, unseen[0].op)
        queue.core.job.signals.remove(_UNSEEN, entry.first, cast(Round, entry.second).number)
        earlier.delete(heap)


def wait_signal(queue: Queue, entry: Entry) -> bool:
    channel, current = cast(Channel, entry.first), cast(Round, entry.second)
    if current.clock is None or len(current.sets) < len(channel.setters):
        current.stalled.append(queue)
        return False
    latest = current.sets[0]
    for arrival in current.sets:
        latest = arrival if arrival.time > latest.time else latest
    queue.stall_until(entry.op, latest.time, latest.queue, latest.op)
    for arrival in current.sets:
        if arrival is not latest:
            queue.stall_until(entry.op, arrival.time, arrival.queue, arrival.op)
    queue.agent.acquire(current.clock)
    current.takers.append(_arrive(queue, entry.op))
    if len(current.takers) == len(channel.waiters):
        signals = channel.job.signals
        signals.remove(_ROUND, entry.first, current.number)
        signals.put(_UNSEEN, entry.first, current.number + queue.engine.limits.signal_count_limit, entry.second)
        while channel.oldest < channel.rounds and channel.round(channel.oldest) is None:
            channel.oldest += 1
        for setter in current.overflowing:
            setter.wake()
    return True


@export
def unfinished_channels(job: Job) -> Deque[Channel]:
    """Return those with a round that some waiter has not taken."""
    found = job.cores.heap.deque(Channel)
    for address in job.channels:
        if (channel := cast(Channel, address)).oldest < channel.rounds:
            found.append(channel)
    return found
