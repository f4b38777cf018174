"""Follows every path of a core at once. Paths merge where they hold the same flags and mutexes."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush

from pypto_ir.analysis.hazards import Hazards
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.passes.verify_sync.guards import Facts, Guards
from pypto_ir.passes.verify_sync.ordering import Rules, State, Token
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.target import Target

_MAX_CASES = 64
"""How many states one visit may keep apart."""

_Case = tuple[frozenset[Token], Facts]


class Proof:
    """`matters` picks the problems that end the proof. Without `guards`, every path of the graph counts."""

    def __init__(
        self, hazards: Hazards, target: Target, core: CoreOp, matters: Callable[[Problem], bool], guards: Guards | None
    ) -> None:
        self._hazards, self._core, self._matters, self._guards = hazards, core, matters, guards
        self._rules = Rules(hazards, target, core.core, self._note)
        self._problem: Problem | None = None
        self._joins: dict[Visit, dict[_Case, State]] = {}
        self._changed: dict[int, dict[_Case, None]] = {}
        self._queue: list[int] = []

    def first_problem(self) -> Problem | None:
        unfolding = self._hazards.unfolding
        for entry in unfolding.entries:
            self._merge(entry, self._rules.start(), frozenset())
        while self._queue and self._problem is None:
            visit = unfolding.visits[heappop(self._queue)]
            for case in self._changed.pop(visit.number):
                self._follow(visit, self._joins[visit][case].copy(), case[1])
        return self._problem

    def _note(self, problem: Problem) -> None:
        if self._problem is None and self._matters(problem):
            self._problem = problem

    def _follow(self, start: Visit, state: State, facts: Facts) -> None:
        """Run up to the next joins, which alone keep a state."""
        pending = [(start, state, facts)]
        while pending and self._problem is None:
            visit, state, facts = pending.pop()
            self._rules.run(visit, state)
            for successor in visit.successors:
                known = facts if self._guards is None else self._guards.along(facts, visit.step, successor.step)
                if known is None:
                    continue
                passed = state if successor is visit.successors[-1] else state.copy()
                if len(successor.predecessors) == 1:
                    pending.append((successor, passed, known))
                else:
                    self._merge(successor, passed, known)

    def _merge(self, visit: Visit, state: State, facts: Facts) -> None:
        cases, case = self._joins.setdefault(visit, {}), (frozenset(state.held), facts)
        if case not in cases:
            if len(cases) == _MAX_CASES:
                cause = f"over {_MAX_CASES} combinations of held flags and conditions reach this line"
                self._note(Problem(None, cause, "", visit.step.op or self._core))
                return
            cases[case] = state
        elif not cases[case].absorb(state):
            return
        if visit.number not in self._changed:
            heappush(self._queue, visit.number)
        self._changed.setdefault(visit.number, {})[case] = None
