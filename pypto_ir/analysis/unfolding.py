"""A body's control flow, unfolded until slots and ids are concrete.

A step appears once for each valuation of the scalars that rotate buffers: twice in a double-buffered loop, however
many trips it makes. Every run follows some path of the graph, so what holds on all paths holds on all runs.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.analysis.integers.congruences import UNKNOWN, Congruence
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.places import Places
from pypto_ir.analysis.tracking import Tracking
from pypto_ir.analysis.valuations import Evaluator, Valuation
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import Jump, Loop, constant_trips
from pypto_ir.dialects.system.scalars import CellsType

_VISIT_BUDGET = 12_000
_VISITS_PER_STEP = range(6, 49)
_LAST_KEPT = 2
"""How many values a crowded step keeps once the whole budget is spent."""
_SIFTED_FROM = 8
"""A smaller valuation is not worth the memory of a sieve."""


@dataclass(eq=False, slots=True)
class Visit:
    """One way to reach a step: the step, and the valuation after the scalar ops before it."""

    step: Step
    valuation: Valuation
    number: int = 0
    """Visits are numbered in the order of their steps."""
    successors: list[Visit] = field(default_factory=list)
    predecessors: list[Visit] = field(default_factory=list)


class _Sieve:
    """Filters valuations by name. xDSL hashes a value in Python, so this uses set operations, which reuse hashes."""

    def __init__(self, keeps: Callable[[SSAValue], bool]) -> None:
        self._keeps = keeps
        self._kept: set[SSAValue] = set()

    def sift(self, valuation: Valuation, but: Iterable[SSAValue] = ()) -> Valuation:
        names, sifted = set(valuation), valuation.copy()
        self._kept.update(filter(self._keeps, names - self._kept))
        for name in (names - self._kept) | names.intersection(but):
            del sifted[name]
        return sifted


class Unfolding:
    """Call `demand` for the values of interest, then `unfold`. `effort` scales how large the graph may grow."""

    def __init__(self, root: Operation, effort: int = 1) -> None:
        self.tree = ControlTree(root.regions[0].block)
        self.origins = Origins(root)
        self.places = Places(root, self.origins)
        self._tracking = Tracking(root, self.tree, self.origins, self.places)
        self.evaluator = Evaluator(self._tracking)
        self.entries: list[Visit] = []
        self.visits: list[Visit] = []
        self.visits_of: list[list[Visit]] = [[] for _ in self.tree.steps]
        """By step number."""
        self._by_valuation: dict[tuple[Step, Hashable], Visit] = {}
        self._relevant: dict[Step, list[Operation]] = {}
        self._live: dict[Step, _Sieve] = {}
        self._outer: dict[Step, _Sieve] = {}
        """For each step, the values that may still be used; for each loop, those that were defined before it."""
        self._uses: dict[SSAValue, list[int]] = {}
        self._demanded_at: dict[Index, list[Step]] = defaultdict(list)
        self._lifetimes: dict[SSAValue, range] = {}
        self.forgotten: dict[Step, set[SSAValue]] = {}
        """The values that were given up at a step to keep the graph small."""
        share = _VISIT_BUDGET // len(self.tree.steps)
        self._budget = effort * _VISIT_BUDGET
        self._limit = effort * min(max(share, _VISITS_PER_STEP[0]), _VISITS_PER_STEP[-1])

    def demand(self, values: Sequence[Index], step: Step) -> None:
        """Ask that the visits of a step know these integers and tiles, where they can be determined."""
        self._tracking.demand(values)
        for value in values:
            self._demanded_at[value].append(step)

    def unfold(self) -> None:
        self.entries = self._arrive(self.tree.top.steps[0], [{}])
        done = 0
        while done < len(self.visits):
            visit, done = self.visits[done], done + 1
            reached = (found for step, cases in self._continuations(visit) for found in self._arrive(step, cases))
            visit.successors = list(dict.fromkeys(reached))
            for successor in visit.successors:
                successor.predecessors.append(visit)
        self.visits = [visit for visits in self.visits_of for visit in visits]
        for number, visit in enumerate(self.visits):
            visit.number = number

    def visits_inside(self, step: Step) -> list[Visit]:
        """Return the visits of a step and of all the steps inside it."""
        return [visit for visits in self.visits_of[step.number : step.last + 1] for visit in visits]

    def _continuations(self, visit: Visit) -> Iterator[tuple[Step, list[Valuation]]]:
        step, valuation, evaluator = visit.step, visit.valuation, self.evaluator
        if step.loop is not None:
            yield from self._next_trip(step, step.loop, valuation, step.loop.inits, is_first=True)
        elif step.branch is not None:
            taken = evaluator.integer(valuation, step.branch.condition)
            for truth, body in zip((1, 0), step.bodies, strict=True):
                if taken in (None, truth):
                    yield body.steps[0], evaluator.bind(valuation, [(step.branch.condition, Congruence(truth))])
        elif step.bodies:
            yield step.bodies[0].steps[0], [valuation]
        elif step.exit is None:
            assert step.op is not None
            yield step.following, evaluator.bind(valuation, ((result, UNKNOWN) for result in step.op.results))
        elif (destination := step.destination) is not None:
            if step.exit.jump is Jump.REPEAT and destination.loop is not None:
                yield from self._next_trip(destination, destination.loop, valuation, step.exit.values, is_first=False)
            else:
                yield self._leave(destination, valuation, step.exit.values)

    def _leave(self, step: Step, valuation: Valuation, values: Iterable[SSAValue]) -> tuple[Step, list[Valuation]]:
        assert step.op is not None
        passed = [self.evaluator.value(valuation, value) for value in values]
        return step.following, self.evaluator.bind(valuation, zip(step.op.results, passed, strict=True))

    def _next_trip(
        self, step: Step, loop: Loop, valuation: Valuation, values: Iterable[SSAValue], is_first: bool
    ) -> Iterator[tuple[Step, list[Valuation]]]:
        evaluator, trips = self.evaluator, constant_trips(loop)
        if loop.bounds is not None and not (is_first and trips):
            yield self._leave(step, valuation, values)
        if trips is not None and trips < (1 if is_first else 2):
            return
        passed = zip(loop.carried, values, strict=True)
        bindings = [(name, evaluator.widened(name, evaluator.value(valuation, value))) for name, value in passed]
        if loop.bounds is not None:
            counter, start, _, stride = loop.bounds
            value = evaluator.value(valuation, start if is_first else counter)
            if not is_first:
                value = value.plus(evaluator.value(valuation, stride))
            bindings.append((counter, evaluator.widened(counter, value, is_counter=True)))
        if step not in self._outer:
            self._outer[step] = _Sieve(lambda name: self._lifetime(name).start <= step.number)
        outer = self._outer[step].sift(valuation)
        yield step.bodies[0].steps[0], evaluator.bind(outer, bindings)

    def _arrive(self, step: Step, cases: list[Valuation]) -> list[Visit]:
        if step not in self._relevant:
            self._relevant[step] = list(filter(self.evaluator.is_relevant, step.scalars))
        for op in self._relevant[step]:
            cases = [after for case in cases for after in self.evaluator.run(op, case)]
            if len(cases) > self._limit:
                cases = [_common(cases)]
        return [self._visit(step, case) for case in cases]

    def _visit(self, step: Step, valuation: Valuation) -> Visit:
        visits, forgotten = self.visits_of[step.number], self.forgotten.get(step, ())
        if len(valuation) < _SIFTED_FROM:
            live = (name for name in valuation if step.number in self._lifetime(name) and name not in forgotten)
            valuation = {name: valuation[name] for name in live}
        else:
            if step not in self._live:
                self._live[step] = _Sieve(lambda name: step.number in self._lifetime(name))
            valuation = self._live[step].sift(valuation, forgotten)
        key = (step, frozenset(zip(map(id, valuation), valuation.values(), strict=True)))
        if key not in self._by_valuation:
            self._by_valuation[key] = visit = Visit(step, valuation)
            visits.append(visit)
            self.visits.append(visit)
            if len(visits) % self._limit == 0:
                self._forget(step, [visit.valuation for visit in visits])
            elif len(visits) > self._limit and len(self.visits) > self._budget:
                # Independent rings start to turn one after another, so `_forget` would need a round for every few.
                self.forgotten[step].update(sorted(valuation, key=partial(self._urgency, step))[_LAST_KEPT:])
        return self._by_valuation[key]

    def _forget(self, step: Step, valuations: list[Valuation]) -> None:
        """Give up the values whose next use is furthest, until the step has few forms again."""
        forgotten, fixed = self.forgotten.setdefault(step, set()), _common(valuations)
        names = dict.fromkeys(name for valuation in valuations for name in valuation if name not in fixed)
        kept = sorted((name for name in names if name not in forgotten), key=partial(self._urgency, step))
        forms = {tuple(map(valuation.get, kept)) for valuation in valuations}
        while kept and len(forms) > self._limit // 3:
            forgotten.add(kept.pop())
            forms = {form[:-1] for form in forms}

    def _urgency(self, step: Step, name: SSAValue) -> tuple[bool, int]:
        uses = self._uses[name]
        upcoming = uses[bisect_left(uses, step.number) % len(uses)] if uses else step.number - 1
        return not isinstance(name.type, CellsType), (upcoming - step.number) % len(self.tree.steps)

    def _lifetime(self, name: SSAValue) -> range:
        """The numbers of the steps at which a value may still be used."""
        if name not in self._lifetimes:
            step_at, owner = self.tree.step_at, name.owner
            is_argument = isinstance(owner, Block)
            op = owner.parent_op() if isinstance(owner, Block) else owner
            definer = None if op is None else step_at.get(op)
            first = 0 if definer is None else definer.number + is_argument
            users = [step_at[use.operation] for use in name.uses if use.operation in step_at]
            users += self._demanded_at.get(name, ())
            last = definer.last if definer is not None and is_argument and definer.loop else first
            for user in users:
                repeating = next((loop for loop in (*user.body.loops, user) if loop.number >= first), user)
                last = max(last, repeating.last if repeating.loop else user.number)
            self._uses[name] = sorted(user.number for user in users)
            self._lifetimes[name] = range(first, last + 1)
        return self._lifetimes[name]


def _common(valuations: list[Valuation]) -> Valuation:
    return {name: value for name, value in valuations[0].items() if all(v.get(name) == value for v in valuations)}
