"""A first plan: a handover or a barrier for each hazard, each as weak as its hazard allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic

from pypto_ir.analysis.control_tree import Body, Step
from pypto_ir.analysis.hazards import AnyPipe, HazardsAmong, aged, bits_of
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.passes.insert_sync.plan import EARLY, LATE, MAX_LEAD, Barrier, Handover, Position, Reason

_SOURCES_MEASURED = 6
"""How many earlier steps get a lead of their own before one handover covers all the rest."""
_SEARCH_BUDGET = 400_000


class Candidates(Generic[AnyPipe]):
    """Hazards between steps of different bodies are handled in the innermost body that holds both."""

    def __init__(self, hazards: HazardsAmong[AnyPipe], unordered: Iterable[tuple[Visit, int]]) -> None:
        self._hazards, self._visits_of = hazards, hazards.unfolding.visits_of
        steps = hazards.unfolding.tree.steps
        self._lacking = {visit.number: bits for visit, bits in unordered}
        self._touched = [0] * len(steps)
        self._needed: list[dict[AnyPipe, int]] = [{} for _ in steps]
        """By step number, counting the steps inside: the accesses made, and those that each pipe must wait for."""
        self._search_left = _SEARCH_BUDGET
        for visit in hazards.unfolding.visits:
            self._touched[visit.step.number] |= hazards.touches[visit.number]
            if visit.number in self._lacking and (pipe := hazards.pipe_at(visit.step)) is not None:
                self._add_need(visit.step, pipe, self._own_bits(self._lacking[visit.number]))
        for step in reversed(steps):
            if (owner := step.body.owner) is not None:
                self._touched[owner.number] |= self._touched[step.number]
                for pipe, bits in self._needed[step.number].items():
                    self._add_need(owner, pipe, bits)

    def _add_need(self, step: Step, pipe: AnyPipe, bits: int) -> None:
        self._needed[step.number][pipe] = self._needed[step.number].get(pipe, 0) | bits

    def _own_bits(self, bits: int) -> int:
        return sum({1 << self._hazards.own_bit[self._hazards.access_of[bit]] for bit in bits_of(bits)})

    def _hands_over(self, source: AnyPipe, target: AnyPipe) -> bool:
        return source != target or not self._hazards.pipes.has_barriers

    def barriers(self) -> Iterator[Barrier[AnyPipe]]:
        for step in self._hazards.unfolding.tree.steps:
            if self._hazards.pipes.has_barriers and not step.bodies:
                for pipe, bits in self._needed[step.number].items():
                    if own := bits & self._hazards.of_pipe[pipe]:
                        yield Barrier(pipe, Reason(step, step, own))

    def handovers(self) -> Iterator[Handover[AnyPipe]]:
        by_body: dict[Body, list[Handover[AnyPipe]]] = {body: [] for body in self._hazards.unfolding.tree.bodies}
        for body in by_body:
            for handover in self._in_body(body):
                by_body[handover.body].append(handover)
        for handovers in by_body.values():
            yield from _undominated(handovers)

    def on_the_spot(self) -> Iterator[Handover[AnyPipe]]:
        """Handovers that are set just before they are awaited, which is slow but orders everything."""
        for step in self._hazards.unfolding.tree.steps:
            for target, needed in () if step.bodies else self._needed[step.number].items():
                for source, facts in self._hazards.of_pipe.items():
                    if self._hands_over(source, target) and needed & facts:
                        reason = Reason(step, step, needed & facts)
                        yield Handover(source, target, Position(step, EARLY), Position(step, LATE), 0, reason)

    def _in_body(self, body: Body) -> Iterator[Handover[AnyPipe]]:
        before: dict[int, list[int]] = defaultdict(list)
        anywhere: dict[int, list[int]] = defaultdict(list)
        for step in body.steps if body.loops else ():
            for bit in bits_of(self._touched[step.number]):
                anywhere[bit].append(step.index)
        for step in body.steps:
            for target, needed in self._needed[step.number].items():
                for source, facts in self._hazards.of_pipe.items():
                    if self._hands_over(source, target) and (bits := needed & facts):
                        earlier = _latest(before, bits)
                        yield from self._from_sources([body.steps[at] for at in earlier], step, source, target, bits)
                        later = [body.steps[at] for at in _latest(anywhere, bits) if at > step.index]
                        later += [step] * self._crosses_arms(step, target, bits)
                        yield from self._from_sources(later, step, source, target, bits)
            for bit in bits_of(self._touched[step.number]):
                before[bit].append(step.index)

    def _crosses_arms(self, step: Step, target: AnyPipe, bits: int) -> bool:
        """Whether one arm of a branch in a loop depends on what the other did in an earlier trip."""
        if step.branch is None or not step.body.loops:
            return False
        return any(
            self._touched[writer.number] & self._needed[reader.number].get(target, 0) & bits
            for one, other in (step.bodies, step.bodies[::-1])
            for writer in one.steps
            for reader in other.steps
        )

    def _from_sources(
        self, sources: list[Step], step: Step, source: AnyPipe, target: AnyPipe, bits: int
    ) -> Iterator[Handover[AnyPipe]]:
        """`sources` are all before `step` or all not, latest first. One with the least lead covers those behind it."""
        for count, origin in enumerate(sources, 1):
            least = int(origin.index >= step.index)
            reason = Reason(origin, step, bits & self._touched[origin.number])
            lead, loops = least, step.body.loops
            if count < _SOURCES_MEASURED and loops:
                found = self._lead(reason, target, least, loops[0])
                lead = MAX_LEAD - 1 + least if found is None else found
                # A ring such as `g[i % 2]` may repeat a slot only when its loop starts again. Then just that waits.
                if lead == least == 1 < len(loops) and (inner := self._lead(reason, target, least, loops[-1]) or 1) > 1:
                    lead, restart = inner, Reason(loops[-1], loops[-1], reason.bits)
                    yield Handover(
                        source, target, Position(loops[-1].following, EARLY), Position(loops[-1], LATE), 1, restart
                    )
            yield Handover(source, target, Position(origin.following, EARLY), Position(step, LATE), lead, reason)
            if lead == least:
                return

    def _lead(self, reason: Reason, target: AnyPipe, least: int, nest: Step) -> int | None:
        """How many more times than `least` control passes the wait before the hazard can arise, plus `least`.

        Only paths within the loop `nest` count. None if none of them reaches the hazard within the longest lead.
        """
        origin, step, bits = reason
        hazards, visits_of = self._hazards, self._visits_of
        if self._search_left < 0:
            return least
        inside = [visit for number in range(origin.number, origin.last + 1) for visit in visits_of[number]]
        moves = any(hazards.access_of[bit].loops for bit in bits_of(bits))
        if not moves and len(inside) == origin.last + 1 - origin.number and len(visits_of[step.number]) == 1:
            return least
        seen: dict[Visit, int] = {}
        frontier = [(visit, touched) for visit in inside if (touched := hazards.touches[visit.number] & bits)]
        frontier = [(successor, touched) for visit, touched in frontier for successor in visit.successors]
        for passes in range(MAX_LEAD + 1 - least):
            pending, frontier = frontier, []
            while pending:
                visit, facts = pending.pop()
                if not passes and visit.step is step:
                    frontier.append((visit, facts))
                elif (facts := facts & ~seen.get(visit, 0)) and nest.holds(visit.step) and visit.step is not nest:
                    self._search_left -= 1
                    if passes and step.holds(visit.step) and self._is_hit(visit, facts, target):
                        return passes - 1 + least
                    # What follows the origin before the wait is passed must be looked at again after it.
                    seen[visit] = seen.get(visit, 0) | facts
                    ageing = hazards.ageing_at(visit.step)
                    facts = facts if ageing is None else aged(facts, ageing)
                    for successor in visit.successors:
                        (frontier if successor.step is step else pending).append((successor, facts))
            if not passes:
                seen.clear()
        return None

    def _is_hit(self, visit: Visit, facts: int, target: AnyPipe) -> bool:
        return bool(facts & self._lacking.get(visit.number, 0)) and self._hazards.pipe_at(visit.step) == target


def _latest(indices: dict[int, list[int]], bits: int) -> list[int]:
    recent = {index for bit in bits_of(bits) for index in indices.get(bit, ())[-_SOURCES_MEASURED:]}
    return sorted(recent, reverse=True)[:_SOURCES_MEASURED]


def _undominated(handovers: list[Handover[AnyPipe]]) -> Iterator[Handover[AnyPipe]]:
    """Of one body's handovers, drop each for which another of equal lead sets no earlier and waits no later."""
    latest_set: dict[tuple[AnyPipe, AnyPipe, int], int] = {}
    for handover in sorted(handovers, key=lambda each: (each.wait_at.step.index, -each.set_at.step.index)):
        key = handover.source, handover.target, handover.lead
        if handover.set_at.step.index > latest_set.get(key, -1):
            latest_set[key] = handover.set_at.step.index
            yield handover
