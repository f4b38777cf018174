"""The cells of signals, which peers notify and their own rank waits on.

A wait is not paired with one notify, so it learns only what it would learn from every set of notifies that could
satisfy it. To see all those, it is released only when nothing else can advance. If a notify that it was not ordered
with still comes later, the run is repeated with what that showed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.ranks import NotifyMode, NotifyOp, WaitCmp, WaitOp
from pypto_ir.sim.checks.clocks import Stamp
from pypto_ir.sim.chip.queues import PipeQueue, Stall, Step, Token
from pypto_ir.sim.memory import Buffer
from pypto_ir.sim.views import Area

Times = dict[int, int]
Limits = dict[tuple[int, int], Times]
"""The most that a wait may learn of some pipes, by its queue's number and its place among that queue's waits."""


class Clue(NamedTuple):
    """No fault by itself, but the likely cause of a race or a deadlock on this core."""

    core: str
    kinds: tuple[str, ...]
    place: SourceLocation


class _Arrival(NamedTuple):
    token: Token
    stamp: Stamp
    times: Times
    sets: bool
    value: int
    before: int
    after: int


@dataclass
class _Waiter:
    """What one queue has seen of a cell."""

    seen: int = 0
    unknown: list[_Arrival] = field(default_factory=list)
    """The arrivals that it is not ordered after."""
    passed: list[_Wait] = field(default_factory=list)


@dataclass
class _Cell:
    area: Area
    arrivals: list[_Arrival] = field(default_factory=list)
    latest: dict[tuple[PipeQueue, bool], _Arrival] = field(default_factory=dict)
    """By sender, and whether it sets."""
    waiters: dict[PipeQueue, _Waiter] = field(default_factory=dict)
    is_overwritten: bool = False

    @property
    def value(self) -> int:
        return int(self.area.peek()[0, 0])


class _Wait(Step):
    def __init__(self, cell: _Cell, title: str, op: WaitOp, expected: int, queue: PipeQueue, number: int) -> None:
        self.cell, self.title, self.op, self.expected, self.queue = cell, title, op, expected, queue
        self.key = queue.number, number
        self.stamp: Stamp | None = None
        """Once it has passed."""
        self.start = 0
        """The cell's value without the candidates."""
        self.candidates: list[_Arrival] = []
        self.learnt: Times = {}

    @property
    def goal(self) -> str:
        return f"{self.title} to {'reach' if self.op.cmp is WaitCmp.Ge else 'equal'} {self.expected}"

    def accepts(self, value: int) -> bool:
        return value >= self.expected if self.op.cmp is WaitCmp.Ge else value == self.expected

    def _decisive(self, arrivals: Iterable[_Arrival]) -> _Arrival | None:
        """The first that, with some choice among those before it, could satisfy the wait."""
        starts, gain, loss, expected = {self.start}, 0, 0, self.expected
        for arrival in arrivals:
            if arrival.sets:
                starts.add(arrival.value)
            else:
                gain, loss = gain + max(arrival.value, 0), loss + min(arrival.value, 0)
            if any(expected <= it + gain and (self.op.cmp is WaitCmp.Ge or it + loss <= expected) for it in starts):
                return arrival
        return None

    def guaranteed(self) -> Times:
        """For each pipe, the least that any sufficient set of candidates knows of it."""
        candidates = self.candidates
        if self.accepts(self.start):
            return {}
        if len({arrival.token.queue for arrival in candidates}) == 1:
            return (self._decisive(candidates) or candidates[-1]).times
        found = {}
        for slot in {slot for arrival in candidates for slot in arrival.times}:
            ordered = sorted(candidates, key=lambda arrival: arrival.times.get(slot, 0))
            found[slot] = (self._decisive(ordered) or ordered[-1]).times.get(slot, 0)
        return found

    def attempt(self, queue: PipeQueue, op: Operation) -> bool:
        return self.stamp is not None

    def stall(self, queue: PipeQueue) -> Stall:
        cell = self.cell
        if cell.is_overwritten:
            fix = "a Set has overwritten another rank's arrival, so notify a shared cell with AtomicAdd"
        elif any(self.accepts(arrival.after) for arrival in cell.arrivals) or cell.value > self.expected:
            fix = "a later notify can change the cell first, so wait with Ge on a counter that only grows"
        else:
            fix = "have each rank notify before it waits, and check the notify's peer, offsets and value"
        return Stall(self.goal, f"it holds {cell.value}" if cell.arrivals else "no rank has notified that cell", fix)


def _without(arrivals: Sequence[_Arrival], value: int) -> int:
    """What a cell that holds `value` would hold, had these not arrived."""
    for arrival in reversed(arrivals):
        value = arrival.before if arrival.sets else value - arrival.value
    return value


class Notifications:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.is_revised = False
        """Whether a wait has learnt more than it should have, so that races may have been missed."""
        self.clues: dict[tuple[Operation, str], Clue] = {}
        self._cells: dict[tuple[Buffer, int], _Cell] = {}
        self._waiting: list[_Wait] = []
        self._counts: Counter[PipeQueue] = Counter()

    def _cell(self, area: Area) -> _Cell:
        return self._cells.setdefault((area.buffer, area.regions[0].start), _Cell(area))

    def notify(self, queue: PipeQueue, op: NotifyOp, area: Area, title: str, value: int, latency: float) -> None:
        cell, sets = self._cell(area), op.op is NotifyMode.Set
        before = cell.value
        area.announce_write(atomic=True)
        area.peek()[...] = np.int64(value if sets else before + value).astype(np.int32)
        stamp, token = queue.agent.mark(), Token.fired(queue, op, latency)
        arrival = _Arrival(token, stamp, token.clock, sets, value, before, cell.value)
        for other in cell.latest.values():
            if (sets or other.sets) and not queue.agent.knows(other.stamp):
                self._overwritten(cell, title, other, arrival)
        cell.arrivals.append(arrival)
        cell.latest[queue, sets] = arrival
        for waiter in cell.waiters.values():
            for wait in reversed(waiter.passed):
                if wait.stamp is None or queue.agent.knows(wait.stamp):
                    break
                self._reconsider(wait, arrival)

    def _overwritten(self, cell: _Cell, title: str, first: _Arrival, second: _Arrival) -> None:
        cell.is_overwritten = True
        one, other = (arrival.token.queue.core for arrival in (first, second))
        if first.sets and second.sets and first.value == second.value:  # right for "any peer has arrived"
            note = f"{one.title} and {other.title} both set {title}, which counts as one arrival; use AtomicAdd"
            clue = Clue("", ("race", "deadlock"), source_of(second.token.op).noted(note))
            self.clues.setdefault((second.token.op, ""), clue)
            return
        message = (
            f"{one.title} and {other.title} notify {title} in no fixed order, and a Set loses the other's arrival; "
            "use AtomicAdd for both, or give each rank a cell of its own"
        )
        notes = f"{one.title} notifies", f"{other.title} notifies"
        one.chip.log.at_ops("race", message, first.token.op, second.token.op, notes=notes)

    def _reconsider(self, wait: _Wait, late: _Arrival) -> None:
        """`late` could have come before this wait, which has passed."""
        sender = late.token.queue.core
        if not wait.accepts(late.after) and wait.accepts(late.before):
            message = (
                f"{sender.title} can change the cell to {late.after} while {wait.queue.core.title} still waits for "
                f"{wait.goal}, which then hangs; wait with Ge on a counter that only grows, or use another cell"
            )
            sender.chip.log.at_ops("race", message, wait.op, late.token.op, notes=("waits", "notifies"))
        if not wait.learnt:
            return
        wait.candidates.append(late)
        guaranteed = wait.guaranteed()
        if less := {slot: least for slot, time in wait.learnt.items() if (least := guaranteed.get(slot, 0)) < time}:
            wait.learnt |= less
            self.limits.setdefault(wait.key, {}).update(less)
            self.is_revised = True

    def wait(self, queue: PipeQueue, op: WaitOp, area: Area, title: str, expected: int) -> Step:
        self._counts[queue] += 1
        self._waiting.append(_Wait(self._cell(area), title, op, expected, queue, self._counts[queue]))
        return self._waiting[-1]

    def release(self) -> bool:
        """Once nothing else can advance, let the waits pass whose cells allow it. False if there are none."""
        ready = [wait for wait in self._waiting if wait.accepts(wait.cell.value)]
        for wait in ready:
            self._pass(wait)
        self._waiting = [wait for wait in self._waiting if wait.stamp is None]
        return bool(ready)

    def _pass(self, wait: _Wait) -> None:
        cell, queue, agent = wait.cell, wait.queue, wait.queue.agent
        waiter = cell.waiters.setdefault(queue, _Waiter())
        waiter.unknown = [it for it in (*waiter.unknown, *cell.arrivals[waiter.seen :]) if not agent.knows(it.stamp)]
        waiter.seen, wait.candidates = len(cell.arrivals), waiter.unknown.copy()
        wait.start = _without(wait.candidates, cell.value)
        guaranteed = wait.guaranteed()
        limit = self.limits.get(wait.key, {})
        learnt = {slot: min(time, limit.get(slot, time)) for slot, time in guaranteed.items()}
        wait.learnt = {slot: time for slot, time in learnt.items() if time > agent.known(slot)}
        self._explain(wait, is_partial=learnt != guaranteed)
        agent.acquire(wait.learnt)
        if (token := self._satisfier(wait)) is not None:
            queue.stall_until(wait.op, token)
        wait.stamp = agent.mark()
        waiter.passed.append(wait)
        queue.wake()

    def _satisfier(self, wait: _Wait) -> Token | None:
        """The notify that lands last among those that the wait needed in this run. It gives only the time."""
        arrivals = wait.cell.arrivals
        count = len(arrivals)
        while count and wait.accepts(arrivals[count - 1].before):
            count -= 1
        senders = len(wait.cell.latest)
        recent = (arrival.token for arrival in arrivals[max(0, count - senders) : count])
        return max(recent, key=lambda token: token.time, default=None)

    def _explain(self, wait: _Wait, is_partial: bool) -> None:
        title = wait.queue.core.title
        if wait.accepts(wait.start) and wait.cell.waiters[wait.queue].passed:
            note = f"passes early, as {wait.title} still holds {wait.start}; expect a higher count, or use a fresh cell"
        elif is_partial or len({it.token.queue for it in wait.candidates if not _follows(wait, it)}) > 1:
            note = f"more than one set of notifies satisfies this wait on {wait.title}; give each peer its own cell"
        else:
            return
        self.clues.setdefault((wait.op, title), Clue(title, ("race",), source_of(wait.op).noted(note)))


def _follows(wait: _Wait, arrival: _Arrival) -> bool:
    return wait.learnt.get(arrival.stamp.slot, 0) >= arrival.stamp.time
