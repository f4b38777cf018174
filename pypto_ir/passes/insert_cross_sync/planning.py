"""Plans signals as insert-sync plans flags, keeps their counters from overflowing, and gives them ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pypto_ir.analysis.control_tree import Body, Step
from pypto_ir.analysis.happens_before import GivenSync, StateLayout, Transfer
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.diagnostics import remark
from pypto_ir.dialects.locations import source_of
from pypto_ir.passes.insert_cross_sync.given import free_ids, joins_all_cores
from pypto_ir.passes.insert_cross_sync.hazards import Agent, CrossHazards
from pypto_ir.passes.insert_cross_sync.joint import BOTH
from pypto_ir.passes.insert_sync.plan import EARLY, LATE, MAX_LEAD, Handover, Plan, Position
from pypto_ir.passes.insert_sync.planning import Planner, acknowledgement

MEETING_IDS = 3
"""The last free ids, which are set aside for meetings once the others do not suffice."""


class Signals(NamedTuple):
    handovers: list[Handover[Agent]]
    ids: dict[Handover[Agent], int]
    """Where a handover has none, the cores drain and meet in the place of each of its waits."""


def joins_vectors(handover: Handover[Agent]) -> bool:
    return handover.source.core is handover.target.core


class _Barriers(GivenSync[Agent]):
    """A barrier of all cores orders everything before it."""

    def transfers(self, visit: Visit, lanes: StateLayout[Agent]) -> list[Transfer]:
        return [lanes.everything.__or__] if visit.step.op and joins_all_cores(visit.step.op) else []


class SignalPlanner(Planner[Agent]):
    """A handover's `slots` is the most that its counter can hold."""

    def __init__(self, hazards: CrossHazards) -> None:
        super().__init__(hazards, _Barriers())
        self._joint = hazards.joint

    def signals(self) -> Signals:
        handovers = [planned for planned in self.plan() if isinstance(planned, Handover)]
        handovers.sort(key=lambda each: each.wait_at.order)
        self._wait_late(handovers)
        kernel, free = self._joint.kernel, free_ids(self._joint.kernel)
        if len(handovers) <= len(free):
            return Signals(handovers, dict(zip(handovers, free, strict=False)))
        ids = self._shared_ids(handovers, free)
        outcome = "some share an id"
        if len(ids) < len(handovers):
            ids = self._shared_ids(handovers, free[:-MEETING_IDS])
            outcome = f"for {len(handovers) - len(ids)} of them the cores drain and meet, which is slow"
        remark(f"this kernel needs {len(handovers)} signals and has {len(free)} ids; {outcome}", source_of(kernel))
        return Signals(handovers, ids)

    def _wait_late(self, handovers: list[Handover[Agent]]) -> None:
        """A wait before a branch holds up all of it. Where its pipe has other work there first, it moves inside."""
        plan: Plan[Agent] = [*handovers]
        for handover in handovers:
            if steps := self._later_waits(handover):
                lacking = self._check(plan, reuse=True).slots_lacking()
                handover.wait_within(steps)
                checker = self._check(plan, reuse=True)
                if checker.unordered() or checker.slots_lacking() != lacking:
                    handover.wait_within([])

    def _later_waits(self, handover: Handover[Agent]) -> list[Step]:
        """The first step of each arm that needs the wait, or else its end. Empty unless that lets work through."""
        branch, hazards = handover.wait_at.step, self._hazards
        if not branch.branch or branch.escapes or handover.acknowledges or handover.wait_at.rank != LATE:
            return []
        if not self._is_common(branch.bodies[0], handover):
            return []
        inside = hazards.unfolding.tree.steps[branch.number : branch.last + 1]
        own = [step for step in inside if hazards.pipe_at(step) == handover.target]
        needing = [
            step
            for step in own
            if any(
                hazards.conflicts[visit.number] & hazards.of_pipe[handover.source]
                for visit in hazards.unfolding.visits_of[step.number]
            )
        ]
        waits = [
            next((step for step in arm.steps if any(map(step.holds, needing))), arm.steps[-1]) for arm in branch.bodies
        ]
        passes = any(wait.body.steps[0].number <= step.number < wait.number for wait in waits for step in own)
        return waits if passes else []

    def _shared_ids(self, handovers: list[Handover[Agent]], free: list[int]) -> dict[Handover[Agent], int]:
        """Handovers between the same pipes can take turns on a counter. Those in inner loops are served first."""
        users: list[list[Handover[Agent]]] = [[] for _ in free]
        limit = self._joint.kernel.target.signal_count_limit
        for handover in sorted(handovers, key=lambda each: -len(each.body.loops)):
            for others in users:
                has_room = sum(other.slots for other in others) + handover.slots <= limit
                if has_room and all(_take_turns(handover, other) for other in others):
                    others.append(handover)
                    break
        return {handover: number for number, sharing in zip(free, users, strict=True) for handover in sharing}

    def _legalised(self, handovers: Iterable[Handover[Agent]]) -> Iterator[Handover[Agent]]:
        """One that lies in a body which not all of its cores run alike goes just before that body."""
        for handover in handovers:
            step = handover.wait_at.step
            while step.body.owner is not None and not self._is_common(step.body, handover):
                step = step.body.owner
            if step is handover.wait_at.step:
                yield handover
            else:
                at = Position(step, EARLY), Position(step, LATE)
                yield Handover(handover.source, handover.target, *at, 0, handover.reason)

    def _is_common(self, body: Body, handover: Handover[Agent]) -> bool:
        assert body.owner is not None and body.owner.op is not None
        if not joins_vectors(handover):
            return self._joint.cores[body.owner.op] == BOTH
        op, divergence = self._joint.original[body.owner.op], self._joint.between_vectors
        return op not in divergence.ops and divergence.outermost(op) is None

    def _with_safe_reuse(self, plan: Plan[Agent]) -> Plan[Agent]:
        """A setter that nothing holds back waits for an answer, a few trips late."""
        unbounded = [each for each, more in self._check(plan, reuse=True).slots_lacking().items() if more > MAX_LEAD]
        plan = [*plan, *(acknowledgement([handover], MAX_LEAD) for handover in unbounded)]
        looping = [planned for planned in plan if isinstance(planned, Handover) and planned.body.loops]
        for handover in looping:
            handover.slots = handover.depth + MAX_LEAD
        if unbounded and not (checker := self._check(plan, reuse=True)).slots_lacking():
            plan = self._pruned(plan, checker)
        return plan


def _take_turns(one: Handover[Agent], other: Handover[Agent]) -> bool:
    if (one.source, one.target) != (other.source, other.target):
        return False
    first, second = sorted(([site.at.order for site in each.sites] for each in (one, other)), key=min)
    return max(first) < min(second)
