"""A first plan: a handover or a barrier for each hazard, each as weak as its hazard allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Generic

from pypto_ir.analysis.control_tree import Body, Step
from pypto_ir.analysis.dependences.facts import bits_of
from pypto_ir.analysis.dependences.hazards import AnyPipe, HazardsAmong
from pypto_ir.passes.insert_sync.plan import EARLY, LATE, USUAL_LEAD, Barrier, Handover, Position, Reason

_SOURCES_MEASURED = 6
"""How many earlier steps get a lead of their own before one handover covers all the rest."""
_SEARCH_BUDGET = 400_000


class Candidates(Generic[AnyPipe]):
    """Hazards between steps of different bodies are handled in the innermost body that holds both."""

    def __init__(self, hazards: HazardsAmong[AnyPipe], unordered: Mapping[Step, int], max_lead: int) -> None:
        self._hazards, self._lacking, self._max_lead = hazards, unordered, max_lead
        steps = hazards.graph.steps
        self._touched = [hazards.whole(bits) for bits in hazards.touches]
        self._needed: list[dict[AnyPipe, int]] = [{} for _ in steps]
        """By step number, counting the steps inside: the accesses made, and those that each pipe must wait for."""
        self._firsts = sum(1 << block.first for block in hazards.blocks.values())
        self._search_left = _SEARCH_BUDGET
        for step, bits in unordered.items():
            if (pipe := hazards.pipe_at(step)) is not None:
                self._add_need(step, pipe, hazards.whole(bits))
        for step in reversed(steps):
            if (owner := step.body.owner) is not None:
                self._touched[owner.number] |= self._touched[step.number]
                for pipe, bits in self._needed[step.number].items():
                    self._add_need(owner, pipe, bits)

    def _add_need(self, step: Step, pipe: AnyPipe, bits: int) -> None:
        self._needed[step.number][pipe] = self._needed[step.number].get(pipe, 0) | bits

    def _hands_over(self, source: AnyPipe, target: AnyPipe) -> bool:
        return source != target or not self._hazards.pipes.has_barriers

    def barriers(self) -> Iterator[Barrier[AnyPipe]]:
        for step in self._hazards.slots.tree.steps:
            # One before a loop may spare those inside it, if they wait only for what came before the loop.
            if self._hazards.pipes.has_barriers and (step.loop or not step.bodies):
                for pipe, bits in self._needed[step.number].items():
                    if own := bits & self._hazards.of_pipe[pipe]:
                        yield Barrier(pipe, Reason(step, step, own))

    def handovers(self) -> Iterator[Handover[AnyPipe]]:
        by_body: dict[Body, list[Handover[AnyPipe]]] = {body: [] for body in self._hazards.slots.tree.bodies}
        for body in by_body:
            for handover in self._in_body(body):
                by_body[handover.body].append(handover)
        for handovers in by_body.values():
            yield from _undominated(handovers)

    def on_the_spot(self) -> Iterator[Handover[AnyPipe]]:
        """Handovers that are set just before they are awaited, which is slow but orders everything."""
        for step in self._hazards.slots.tree.steps:
            for target, needed in () if step.bodies else self._needed[step.number].items():
                for source, facts in self._hazards.of_pipe.items():
                    if self._hands_over(source, target) and needed & facts:
                        reason = Reason(step, step, needed & facts)
                        yield Handover(source, target, Position(step, EARLY), Position(step, LATE), 0, reason)

    def _in_body(self, body: Body) -> Iterator[Handover[AnyPipe]]:
        before: dict[int, list[int]] = defaultdict(list)
        anywhere: dict[int, list[int]] = defaultdict(list)
        for step in body.steps if body.loops else ():
            for bit in bits_of(self._touched[step.number] & self._firsts):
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
            for bit in bits_of(self._touched[step.number] & self._firsts):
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
                lead = self._lead(reason, target, least, loops[0])
                # A ring such as `g[i % 2]` may repeat a slot only when its loop starts again. Then just that waits.
                inner = self._lead(reason, target, least, loops[-1]) if len(loops) > 1 else lead
                if inner > lead and (lead == least or not least):
                    lead = inner
                    yield _restart(loops[-1], source, target, reason)
                elif lead == least == 1 and (around := list(self._around_guard(reason, source, target))):
                    yield from around
                    continue
            yield Handover(source, target, Position(origin.following, EARLY), Position(step, LATE), lead, reason)
            if lead == least:
                return

    def _around_guard(self, reason: Reason, source: AnyPipe, target: AnyPipe) -> Iterator[Handover[AnyPipe]]:
        """A ring that turns even on the trips that skip a branch has its lead in trips, not in runs of the branch."""
        guard, loops = reason.target, reason.target.body.loops
        while guard.body.owner is not None and guard.body.owner is not loops[-1]:
            guard = guard.body.owner
        if guard is not reason.target:
            outer = Reason(guard, guard, reason.bits)
            lead, inner = (self._lead(outer, target, 1, nest) for nest in (loops[0], loops[-1]))
            if inner > 1:
                yield Handover(source, target, Position(guard.following, EARLY), Position(guard, LATE), inner, reason)
            if lead < inner:
                yield _restart(loops[-1], source, target, reason)

    def _lead(self, reason: Reason, target: AnyPipe, least: int, nest: Step) -> int:
        """Count how many more times than `least` control passes the wait before the hazard can arise, plus `least`.

        Only paths within the loop `nest` count.
        """
        origin, step, bits = reason
        hazards, leaving = self._hazards, self._hazards.graph.leaving
        if self._search_left < 0 or not bits & ~self._firsts:
            return least

        def onwards(start: Step, facts: int) -> Iterator[tuple[Step, int]]:
            for edge in leaving[start.number]:
                renaming = hazards.renaming(edge)
                yield edge.target, facts if renaming is None else renaming.applied()(facts)

        seen: dict[Step, int] = {}
        made = [(inner, hazards.touches[inner.number] & bits) for inner in hazards.graph.inside(origin)]
        frontier = [arrival for inner, touched in made if touched for arrival in onwards(inner, touched)]
        for passes in range(self._max_lead + 1):
            pending, frontier = frontier, []
            while pending:
                at, facts = pending.pop()
                if not passes and at is step:
                    frontier.append((at, facts))
                elif (facts := facts & ~seen.get(at, 0)) and nest.holds(at) and at is not nest:
                    self._search_left -= 1
                    if passes and step.holds(at) and self._is_hit(at, facts, target):
                        return passes - 1 + least
                    # What follows the origin before the wait is passed must be looked at again after it.
                    seen[at] = seen.get(at, 0) | facts
                    for arrival in onwards(at, facts):
                        (frontier if arrival[0] is step else pending).append(arrival)
            if not passes:
                seen.clear()
        return min(self._max_lead, USUAL_LEAD) - 1 + least

    def _is_hit(self, step: Step, facts: int, target: AnyPipe) -> bool:
        return bool(facts & self._lacking.get(step, 0)) and self._hazards.pipe_at(step) == target


def _restart(loop: Step, source: AnyPipe, target: AnyPipe, reason: Reason) -> Handover[AnyPipe]:
    """Return the handover from one run of a loop to the next."""
    at = Position(loop.following, EARLY), Position(loop, LATE)
    return Handover(source, target, *at, 1, Reason(loop, loop, reason.bits))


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
