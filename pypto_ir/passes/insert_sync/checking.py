"""Whether a plan orders every hazard, and whether it still would without one of its parts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Generic

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.happens_before import GivenSync, StateLayout, Tokens, Transfer, solve
from pypto_ir.analysis.hazards import AnyPipe, HazardsAmong
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.passes.insert_sync.plan import MAX_LEAD, Barrier, Handover, Plan, Planned, Site, sites_by_step

_WAITS_KEPT = MAX_LEAD + 1
"""With `reuse`, a handover in a loop has a fact for each of its latest waits, newest lowest."""

_Action = tuple[Planned[AnyPipe] | None, int, Transfer | None]
"""While its owner is live, it demands these bits of the state, then changes the state."""


class Checker(Generic[AnyPipe]):
    """The knowledge of each pipe under a plan. With `reuse`, a set also demands the last wait on its id."""

    def __init__(
        self, hazards: HazardsAmong[AnyPipe], given: GivenSync[AnyPipe], plan: Plan[AnyPipe], reuse: bool
    ) -> None:
        self._hazards, self._unfolding = hazards, hazards.unfolding
        self._sites = sites_by_step(plan)
        handovers = [planned for planned in plan if isinstance(planned, Handover)]
        tokens = Tokens(given.tokens.counts)
        firsts = tokens.share([(*each.span, each.target, each.depth) for each in handovers])
        self._token = dict(zip(handovers, firsts, strict=True))
        facts_of = defaultdict(int, hazards.of_pipe)
        self._first_wait: dict[Handover[AnyPipe], int] = {}
        width = self._number_waits(handovers, facts_of) if reuse else len(hazards.access_of)
        self._lanes = lanes = StateLayout(hazards.pipes, width, tokens, facts_of)
        self._all_waits = lanes.in_every_field((1 << width) - (1 << len(hazards.access_of)))
        self._starts: dict[int, Transfer] = {}
        self._before = {
            step: [action for site in sites for action in self._actions(site)] for step, sites in self._sites.items()
        }
        self._programs = [self._program(visit, given) for visit in self._unfolding.visits]
        self.work = 0
        self._states = solve(self._unfolding, lanes.everything, self._run)

    def _number_waits(self, handovers: list[Handover[AnyPipe]], facts_of: dict[AnyPipe, int]) -> int:
        """Loop nests run one after another, so they share these facts. Returns the number of all facts."""
        width = len(self._hazards.access_of)
        shared: dict[tuple[AnyPipe, int], int] = {}
        taken: dict[tuple[Step, AnyPipe], int] = defaultdict(int)
        for handover in handovers:
            # A wait of the issuing pipe is over before any later set is issued.
            if handover.body.loops and handover.target != self._hazards.pipes.issuer:
                key = handover.target, taken[handover.body.loops[0], handover.target]
                taken[handover.body.loops[0], handover.target] += 1
                if key not in shared:
                    shared[key], width = width, width + _WAITS_KEPT
                    facts_of[handover.target] |= (1 << width) - (1 << shared[key])
                self._first_wait[handover] = shared[key]
        return width

    def _actions(self, site: Site[AnyPipe]) -> Iterator[_Action[AnyPipe]]:
        owner, lanes = site.owner, self._lanes
        if isinstance(owner, Barrier):
            yield owner, 0, lanes.barrier(owner.pipe)
            return
        # Tokens move even when their handover is dead, so that removing it changes only what its waits taught.
        token, first_wait = self._token[owner], self._first_wait.get(owner)
        if site.is_set:
            if first_wait is not None and site.turn is None:
                newest_needed = lanes.offset(owner.source) + first_wait + owner.slots - site.raised - 1
                yield owner, 1 << newest_needed, None
            yield None, 0, lanes.publish(owner.source, (owner.target, token[1] + site.raised))
            return
        yield owner, 0, lanes.learn(token)
        if owner.depth > 1:
            yield None, 0, lanes.dequeue(token, owner.depth)
        if first_wait is not None and site.turn is None:
            waits = lanes.in_every_field(((1 << _WAITS_KEPT) - 1) << first_wait)
            others, older = lanes.everything ^ waits, waits >> 1 & waits
            yield None, 0, lambda state: state & others | (state & older) << 1

    def _program(self, visit: Visit, given: GivenSync[AnyPipe]) -> list[_Action[AnyPipe]]:
        step, lanes = visit.step, self._lanes
        actions = [*self._before.get(step, ()), *((None, 0, each) for each in given.transfers(visit, lanes))]
        touched, conflicts = self._hazards.touches[visit.number], self._hazards.conflicts[visit.number]
        if (touched or conflicts) and (pipe := self._hazards.pipe_at(step)) is not None:
            if touched not in self._starts:
                self._starts[touched] = lanes.start(touched)
            actions.append((None, conflicts << lanes.offset(pipe), self._starts[touched]))
        elif (ageing := self._hazards.ageing_at(step)) is not None:
            actions.append((None, 0, lanes.age(ageing)))
        elif self._first_wait and step.loop and not step.body.loops:
            actions.append((None, 0, self._all_waits.__or__))
        return actions

    def _run(self, visit: Visit, state: int) -> int:
        for owner, _, transfer in self._programs[visit.number]:
            if transfer is not None and (owner is None or owner.is_live):
                state = transfer(state)
        return state

    def _unmet(self) -> Iterator[tuple[Visit, Planned[AnyPipe] | None, int, int]]:
        """Each demand that fails, with its visit and owner before it and the state after it."""
        for visit, state in zip(self._unfolding.visits, self._states, strict=True):
            for owner, demanded, transfer in self._programs[visit.number]:
                if owner is None or owner.is_live:
                    if state & demanded != demanded:
                        yield visit, owner, demanded, state
                    state = state if transfer is None else transfer(state)

    def unordered(self) -> list[tuple[Visit, int]]:
        """Each visit that may start too early, with the accesses that it does not wait for."""
        return [
            (visit, self._lanes.known_to(pipe, demanded & ~state))
            for visit, owner, demanded, state in self._unmet()
            if owner is None and (pipe := self._hazards.pipe_at(visit.step)) is not None
        ]

    def slots_lacking(self) -> dict[Handover[AnyPipe], int]:
        """For each handover whose id may not be free in time, how many more would do, if any number does."""
        lacking: dict[Handover[AnyPipe], int] = {}
        for _, owner, demanded, state in self._unmet():
            if isinstance(owner, Handover):
                newest = demanded.bit_length() - 1
                kept = range(newest, self._lanes.offset(owner.source) + self._first_wait[owner] + _WAITS_KEPT)
                more = next((bit - newest for bit in kept if state >> bit & 1), _WAITS_KEPT)
                lacking[owner] = max(lacking.get(owner, 0), more)
        return lacking

    def try_removing(self, planned: Planned[AnyPipe]) -> bool:
        """Remove it if no demand then fails. Knowledge only shrinks, so the change is followed until it dies out."""
        planned.is_live = False
        visits, states, programs = self._unfolding.visits, self._states, self._programs
        steps = {site.at.step.number for site in planned.sites if not site.is_set}
        pending = sorted(visit.number for step in steps for visit in self._unfolding.visits_of[step])
        queued, previous = set(pending), dict[int, int]()
        while pending:
            number = heappop(pending)
            queued.remove(number)
            state = states[number]
            self.work += len(programs[number]) * (1 + state.bit_length() // 16_384)
            for owner, demanded, transfer in programs[number]:
                if owner is None or owner.is_live:
                    if state & demanded != demanded:
                        for place, old in previous.items():
                            states[place] = old
                        planned.is_live = True
                        return False
                    if transfer is not None:
                        state = transfer(state)
            for successor in visits[number].successors:
                place = successor.number
                if (met := states[place] & state) != states[place]:
                    previous.setdefault(place, states[place])
                    states[place] = met
                    if place not in queued:
                        queued.add(place)
                        heappush(pending, place)
        return True
