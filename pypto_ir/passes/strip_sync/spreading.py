"""Follows the news that one op has finished, along every path: as the written sync spreads it, and as data will.

Both go side by side, since only an order that a path has in the first and lacks in the second is lost.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.hazards import Hazards, aged
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import BarrierOp, FlagOp, MutexLockOp, MutexOp, SyncAllOp, SyncSrcOp, WaitCrossCoreOp
from pypto_ir.target import Pipe

Knowers = frozenset[Hashable]
"""The pipes that have the news, and the flags, mutexes and phases that carry it."""

_EVERYONE: Knowers = frozenset(Pipe)
_BUDGET = 200_000
"""How many visits the searches of one core may make in all. Beyond that, every follower counts as lost."""


class _Carrier(NamedTuple):
    """A flag, or with no pipes a mutex. The number is None where it is not known."""

    giver: Pipe | None
    taker: Pipe | None
    number: int | None


class Spreading:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards, self._unfolding = hazards, hazards.unfolding
        self._work_left = _BUDGET

    def lost(self, source: Step, followers: set[Step]) -> set[Step]:
        """The followers that, on some path, only the written sync puts after `source`."""
        origins = self._unfolding.visits_of[source.number]
        found = {step for origin in origins for step in self._lost_from(origin, followers)}
        return followers if self._work_left < 0 else found

    def always_after(self, source: Step, followers: set[Step]) -> set[Step]:
        """The followers that the written sync puts after `source` on every path."""
        left = set(followers)
        pending = [(origin, _first_knowers(source)) for origin in self._unfolding.visits_of[source.number]]
        seen = set(pending)
        while pending and left and self._spend():
            visit, knowers = pending.pop()
            for after in self._through_sync(visit, knowers):
                if visit.step.pipe not in after:
                    left.discard(visit.step)
                if any(step.pipe not in after for step in left):
                    fresh = [(successor, after) for successor in visit.successors if (successor, after) not in seen]
                    seen.update(fresh)
                    pending += fresh
        return set() if self._work_left < 0 else left

    def _spend(self) -> bool:
        self._work_left -= 1
        return self._work_left >= 0

    def _lost_from(self, origin: Visit, followers: set[Step]) -> Iterator[Step]:
        pipes, start = {step.pipe for step in followers}, _first_knowers(origin.step)
        # For each form of the knowledge, the accesses that are certain to have come after the source.
        forms: dict[tuple[Visit, Knowers, Knowers], int] = {(origin, start, start): 0}
        arrivals = count(1)
        pending, queued = [(origin.number, 0, (origin, start, start))], set(forms)
        while pending and self._spend():
            form = heappop(pending)[2]
            queued.remove(form)
            visit, written, by_data = form
            by_data, later = self._through_data(visit, by_data, forms[form])
            for after in () if pipes <= by_data else self._through_sync(visit, written):
                if visit.step in followers and visit.step.pipe in after and visit.step.pipe not in by_data:
                    yield visit.step
                for successor in visit.successors:
                    form = successor, after, by_data
                    if (met := later & forms.get(form, later)) != forms.get(form):
                        forms[form] = met
                        if form not in queued:
                            queued.add(form)
                            heappush(pending, (successor.number, next(arrivals), form))

    def _through_data(self, visit: Visit, knowers: Knowers, later: int) -> tuple[Knowers, int]:
        hazards, pipe = self._hazards, visit.step.pipe
        if isinstance(visit.step.op, SyncAllOp):
            return _EVERYONE, later
        if pipe is None:
            ageing = hazards.ageing_at(visit.step)
            return knowers, later if ageing is None else aged(later, ageing)
        if hazards.conflicts[visit.number] & later & ~hazards.of_pipe[pipe]:
            knowers = _told(knowers, pipe)
        knowers = self._through_phase(visit, knowers)
        return knowers, later | hazards.touches[visit.number] if pipe in knowers else later

    def _through_phase(self, visit: Visit, knowers: Knowers) -> Knowers:
        op, pipe = visit.step.op, visit.step.pipe
        if not isinstance(op, Instruction) or pipe is None or (flag := op.unit_flag()) is None:
            return knowers
        places = {access.where for access in self._hazards.made[visit.number] if access.phased}
        if not places.isdisjoint(knowers):
            knowers = _told(knowers, pipe)
        return knowers | places if flag.final and pipe in knowers else knowers

    def _through_sync(self, visit: Visit, knowers: Knowers) -> Iterator[Knowers]:
        op = visit.step.op
        if isinstance(op, SyncAllOp) or (isinstance(op, BarrierOp) and op.pipe is Pipe.ALL):
            yield _EVERYONE
        elif isinstance(op, FlagOp) and op.wait_pipe not in knowers:
            gives = isinstance(op, SyncSrcOp)
            ids = [self._unfolding.evaluator.integer(visit.valuation, op.event_id)]
            yield from _exchange(
                knowers, op.set_pipe if gives else op.wait_pipe, gives, (op.set_pipe, op.wait_pipe), ids
            )
        elif isinstance(op, MutexOp):
            ids = [self._unfolding.evaluator.integer(visit.valuation, mutex) for mutex in op.mutex_ids]
            yield from _exchange(knowers, op.pipe, not isinstance(op, MutexLockOp), (None, None), ids)
        else:
            yield self._through_phase(visit, knowers)


def _exchange(
    knowers: Knowers, pipe: Pipe, gives: bool, ends: tuple[Pipe | None, Pipe | None], ids: list[int | None]
) -> Iterator[Knowers]:
    """The outcomes of a set or unlock, or of a wait or lock. An id that is not known may or may not match."""
    carriers = {_Carrier(*ends, number) for number in ids if number is None or number >= 0}
    if gives:
        yield knowers | carriers if pipe in knowers else knowers
        return
    held = {each.number for each in knowers if isinstance(each, _Carrier) and (each.giver, each.taker) == ends}
    certain = not held.isdisjoint(number for number in ids if number is not None)
    if certain or (held and (None in held or None in ids)):
        yield _told(knowers, pipe)
    if not certain:
        yield knowers


def _first_knowers(source: Step) -> Knowers:
    assert source.pipe is not None
    return _told(frozenset(), source.pipe) if isinstance(source.op, WaitCrossCoreOp) else frozenset({source.pipe})


def _told(knowers: Knowers, pipe: Pipe) -> Knowers:
    """S issues all that follows, so every pipe learns with it. The flags to a pipe that knows no longer matter."""
    if pipe is Pipe.S:
        return _EVERYONE
    return frozenset(each for each in knowers if not (isinstance(each, _Carrier) and each.taker is pipe)) | {pipe}
