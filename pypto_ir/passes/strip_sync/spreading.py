"""Follows the news that one op has finished, along every path: as the written sync spreads it, and as data will.

Both go side by side, since only an order that a path has in the first and lacks in the second is lost.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from pypto_ir.analysis.hazards import Hazards, aged
from pypto_ir.analysis.outline import Step
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import BarrierOp, FlagOp, MutexLockOp, MutexOp, SyncAllOp, SyncSrcOp, WaitCrossCoreOp
from pypto_ir.target import Pipe

Knowers = frozenset[Hashable]
"""The pipes that have the news, and the flags, mutexes and phases that carry it."""

_EVERYONE: Knowers = frozenset(Pipe)
_MAX_FORMS = 64
"""How many sets of knowers a visit keeps apart. Beyond that, we assume the worst."""


class Spreading:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards, self._unfolding = hazards, hazards.unfolding

    def from_step(self, source: Step, followers: set[Step]) -> tuple[set[Step], set[Step]]:
        """The followers that on some path only the written sync puts after `source`, and those that it may not."""
        found = [self._from_visit(visit, followers) for visit in self._unfolding.visits_of[source.number]]
        return {step for lost, _ in found for step in lost}, {step for _, unordered in found for step in unordered}

    def _from_visit(self, origin: Visit, followers: set[Step]) -> tuple[set[Step], set[Step]]:
        source = origin.step
        assert source.pipe is not None
        pipes = {step.pipe for step in followers}
        start: Knowers = frozenset({source.pipe})
        start = _told(start, source.pipe) if isinstance(source.op, WaitCrossCoreOp) else start
        lost: set[Step] = set()
        unordered: set[Step] = set()
        # For each form, the accesses that are certain to have come after the source.
        forms: dict[Visit, dict[tuple[Knowers, Knowers], int]] = {}
        pending = [(origin, start, start, 0)]
        while pending:
            visit, written, by_data, later = pending.pop()
            step, seen = visit.step, forms.setdefault(visit, {})
            if (known := seen.get((written, by_data))) is not None and known & later == known:
                continue
            if len(seen) > _MAX_FORMS:
                return followers, followers
            seen[written, by_data] = later = later if known is None else later & known
            by_data, later = self._through_data(visit, by_data, later)
            for after in self._through_sync(visit, written):
                if step in followers and step.pipe not in after:
                    unordered.add(step)
                elif step in followers and step.pipe not in by_data:
                    lost.add(step)
                if not (pipes <= after and pipes <= by_data):
                    pending += [(successor, after, by_data, later) for successor in visit.successors]
        return lost, unordered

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
        elif isinstance(op, FlagOp):
            gives = isinstance(op, SyncSrcOp)
            ids = [self._unfolding.evaluator.integer(visit.valuation, op.event_id)]
            yield from _exchange(
                knowers, op.set_pipe if gives else op.wait_pipe, gives, (op.set_pipe, op.wait_pipe), ids
            )
        elif isinstance(op, MutexOp):
            ids = [self._unfolding.evaluator.integer(visit.valuation, mutex) for mutex in op.mutex_ids]
            yield from _exchange(knowers, op.pipe, not isinstance(op, MutexLockOp), MutexOp, ids)
        else:
            yield self._through_phase(visit, knowers)


def _exchange(knowers: Knowers, pipe: Pipe, gives: bool, family: Hashable, ids: list[int | None]) -> Iterator[Knowers]:
    """The outcomes of a set or unlock, or of a wait or lock. An id that is not known may or may not match."""
    carriers = {(family, number) for number in ids if number is None or number >= 0}
    if gives:
        yield knowers | carriers if pipe in knowers else knowers
        return
    held = {knower[1] for knower in knowers if isinstance(knower, tuple) and knower[0] == family}
    certain = not held.isdisjoint(number for number in ids if number is not None)
    if certain or (held and (None in held or None in ids)):
        yield _told(knowers, pipe)
    if not certain:
        yield knowers


def _told(knowers: Knowers, pipe: Pipe) -> Knowers:
    """S issues all that follows, so every pipe learns with it."""
    return _EVERYONE if pipe is Pipe.S else knowers | {pipe}
