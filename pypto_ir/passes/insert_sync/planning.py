"""From hazards to a lean plan: propose generously, remove all that the rest implies, then make ids safe to reuse."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Generic

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.happens_before import GivenSync, WrittenSync
from pypto_ir.analysis.hazards import AnyPipe, Hazards, HazardsAmong
from pypto_ir.passes.insert_sync.candidates import Candidates
from pypto_ir.passes.insert_sync.checking import Checker
from pypto_ir.passes.insert_sync.plan import MAX_LEAD, RELAYED, Barrier, Handover, Plan, Planned, Position
from pypto_ir.target import Pipe

_WORK_PER_STEP = 1_500
_WORK_FLOOR = 1_500_000


class Planner(ABC, Generic[AnyPipe]):
    def __init__(self, hazards: HazardsAmong[AnyPipe], given: GivenSync[AnyPipe]) -> None:
        self._hazards, self._given = hazards, given
        self._work_left = _WORK_FLOOR + _WORK_PER_STEP * len(hazards.unfolding.tree.steps)

    @property
    def gave_up_pruning(self) -> bool:
        return self._work_left < 0

    def plan(self) -> Plan[AnyPipe]:
        plan = self._ordering_plan()
        if any(isinstance(planned, Handover) and planned.body.loops for planned in plan):
            plan = self._with_safe_reuse(plan)
        return plan

    def _ordering_plan(self) -> Plan[AnyPipe]:
        """Its checker holds a large state for every visit, which is freed on return, before the next is made."""
        unordered = self._check([]).unordered()
        if not unordered:
            return []
        candidates = Candidates(self._hazards, unordered)
        plan: Plan[AnyPipe] = [*self._legalised(candidates.handovers()), *candidates.barriers()]
        checker = self._check(plan)
        # Where paths meet, the check can lose an order that holds on each. What it cannot see, we do not rely on.
        if unseen := checker.unordered():
            plan += self._legalised(Candidates(self._hazards, unseen).on_the_spot())
            checker = self._check(plan)
        return self._pruned(plan, checker)

    def _check(self, plan: Plan[AnyPipe], reuse: bool = False) -> Checker[AnyPipe]:
        return Checker(self._hazards, self._given, plan, reuse)

    def _pruned(self, plan: Plan[AnyPipe], checker: Checker[AnyPipe]) -> Plan[AnyPipe]:
        for planned in sorted(plan, key=_removal_order):
            if checker.work > self._work_left:
                break
            checker.try_removing(planned)
        self._work_left -= checker.work
        return [planned for planned in plan if planned.is_live]

    @abstractmethod
    def _legalised(self, handovers: Iterable[Handover[AnyPipe]]) -> Iterator[Handover[AnyPipe]]:
        """Handovers that order the same, and that the hardware has."""

    @abstractmethod
    def _with_safe_reuse(self, plan: Plan[AnyPipe]) -> Plan[AnyPipe]:
        """The plan, with what its loops need so that no id is used again too early."""


class FlagPlanner(Planner[Pipe]):
    """Plans the flags of one core, around the sync that it has."""

    def __init__(self, hazards: Hazards, legal_pairs: frozenset[tuple[Pipe, Pipe]]) -> None:
        super().__init__(hazards, WrittenSync(hazards.unfolding))
        self._legal_pairs = legal_pairs

    def prime_early(self, plan: Plan[Pipe]) -> None:
        """A set waits for its pipe, so one that primes a loop goes ahead of the prologue unless it must order that."""
        early = []
        for planned in plan:
            if isinstance(planned, Handover) and planned.lead and (step := _prologue_of(planned)) is not None:
                planned.prime_before(step)
                early.append(planned)
        while early and (unordered := self._check(plan).unordered()):
            pipes = {visit.step.pipe for visit, _ in unordered}
            for handover in [each for each in early if each.target in pipes] or list(early):
                handover.prime_before(None)
                early.remove(handover)

    def _legalised(self, handovers: Iterable[Handover[Pipe]]) -> Iterator[Handover[Pipe]]:
        """Two pipes that have no flag between them go through a third."""
        for handover in handovers:
            source, target = handover.source, handover.target
            if (source, target) in self._legal_pairs:
                yield handover
                continue
            relay = next(pipe for pipe in Pipe if {(source, pipe), (pipe, target)} <= self._legal_pairs)
            onward = Position(handover.wait_at.step, RELAYED)
            yield replace(handover, target=relay)
            yield Handover(relay, target, onward, onward.beside(2), 0, handover.reason)

    def _with_safe_reuse(self, plan: Plan[Pipe]) -> Plan[Pipe]:
        """An id may be set again only after its last wait. Use more ids where rings overlap trips, else acknowledge."""
        depths: dict[Step, int] = {}
        for planned in plan:
            if isinstance(planned, Handover) and planned.depth > 1:
                nest = planned.body.loops[0]
                depths[nest] = max(depths.get(nest, 1), planned.depth)
        unsafe: dict[Hashable, list[Handover[Pipe]]] = defaultdict(list)
        for handover, more in self._check(plan, reuse=True).slots_lacking().items():
            ring_depth = depths.get(handover.body.loops[0], 0)
            if handover.slots + more <= min(ring_depth, MAX_LEAD) + 1:
                handover.slots += more
            else:
                # An acknowledgement holds an id for the whole nest, so a body's plain handovers share one.
                unsafe[handover if handover.lead else (handover.body, handover.source, handover.target)].append(
                    handover
                )
        if not unsafe:
            return plan
        plan += self._legalised(
            acknowledgement(group, depths.get(group[0].body.loops[0], 0)) for group in unsafe.values()
        )
        checker = self._check(plan, reuse=True)
        # What is still unsafe has no legal flag back. assign-event-ids sees that too, and falls back to a barrier.
        return plan if checker.slots_lacking() else self._pruned(plan, checker)


def _prologue_of(handover: Handover[Pipe]) -> Step | None:
    """The setting pipe's first instruction among those that lead straight up to the loop nest."""
    nest = handover.body.loops[0]
    straight = takewhile(lambda step: step.pipe is not None, reversed(nest.body.steps[: nest.index]))
    own = [step for step in straight if step.pipe is handover.source]
    return own[-1] if own else None


def acknowledgement(handovers: list[Handover[AnyPipe]], ring_depth: int) -> Handover[AnyPipe]:
    """The handover back, set just after their last wait and awaited just before their first set.

    It keeps their ids safe, and they keep its own.
    """
    for handover in handovers:
        handover.slots = max(handover.depth, min(ring_depth, MAX_LEAD))
    handover = min(handovers, key=lambda each: each.set_at.order)
    return Handover(
        handover.target,
        handover.source,
        max((each.wait_at for each in handovers), key=lambda position: position.order).beside(1),
        handover.set_at.beside(-1),
        handover.slots - handover.lead,
        handover.reason,
        handover.slots,
        acknowledges=handover,
    )


def _removal_order(planned: Planned[AnyPipe]) -> tuple[int, ...]:
    """Barriers are cheaper than handovers. A handover around a loop or a branch is coarser than those inside."""
    if isinstance(planned, Barrier):
        return 2, planned.reason.target.number
    return int(planned.acknowledges is None), planned.body.depth, -planned.lead, planned.wait_at.step.number
