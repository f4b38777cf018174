"""Rules out the paths on which conditions contradict each other or their loop.

That is what makes `if i > 0: wait`, `if i + 1 < n: set` and `if c: set ... if c: wait` balance. A path carries the
range of each sum that a condition around sync compares with a constant.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import SyncOp
from pypto_ir.dialects.structure import Bounds, Jump, constant_of
from pypto_ir.dialects.types import INDEX

_COUNTED_TRIPS = 4
"""The first trips of a loop that are told apart."""
_MAX_DEPTH = 8
_DIFFERENCES = ((0, 0), (0, 0), (-inf, -1), (-inf, 0), (1, inf), (0, inf))
"""The range of `lhs - rhs` for eq, ne (negated), slt, sle, sgt and sge."""

_Terms = frozenset[tuple[SSAValue, int]]


class _Sum(NamedTuple):
    terms: _Terms
    constant: int

    def plus(self, other: _Sum, factor: int = 1) -> _Sum:
        terms = dict(self.terms)
        for value, weight in other.terms:
            terms[value] = terms.get(value, 0) + weight * factor
        kept = frozenset(term for term in terms.items() if term[1])
        return _Sum(kept, self.constant + other.constant * factor)


class _Range(NamedTuple):
    low: float = -inf
    high: float = inf
    holes: frozenset[float] = frozenset()


Facts = frozenset[tuple[_Terms, _Range]]
_Ranges = dict[_Terms, _Range]
_ZERO = _Sum(frozenset(), 0)


def _sum_of(value: SSAValue, depth: int = 0) -> _Sum:
    op = value.owner
    if (constant := constant_of(value)) is not None:
        return _Sum(frozenset(), constant)
    if isinstance(op, arith.AddiOp | arith.SubiOp) and value.type == INDEX and depth < _MAX_DEPTH:
        sign = 1 if isinstance(op, arith.AddiOp) else -1
        return _sum_of(op.lhs, depth + 1).plus(_sum_of(op.rhs, depth + 1), sign)
    return _Sum(frozenset({(value, 1)}), 0)


def _test_of(condition: SSAValue) -> tuple[_Sum, float, float, bool]:
    """A sum, a range, and whether the condition says that the sum is inside it or outside."""
    op = condition.owner
    if isinstance(op, arith.CmpiOp) and op.lhs.type == INDEX and (kind := op.predicate.value.data) < len(_DIFFERENCES):
        low, high = _DIFFERENCES[kind]
        return _sum_of(op.lhs).plus(_sum_of(op.rhs), -1), low, high, kind != 1
    return _sum_of(condition), 0, 0, False


def _is_sync(step: Step) -> bool:
    return isinstance(step.op, SyncOp) or (isinstance(step.op, Instruction) and step.op.unit_flag() is not None)


class Guards:
    def __init__(self, tree: ControlTree) -> None:
        self._order: dict[SSAValue, int] = {}
        self._last_use: dict[_Terms, int] = {}
        """The sums that are followed, and the number of the last step that can ask for each."""
        self._tests = {
            step: _test_of(step.branch.condition)
            for step in tree.steps
            if step.branch and (step.escapes or any(map(_is_sync, tree.steps[step.number : step.last])))
        }
        for step, (tested, *_) in self._tests.items():
            self._follow(tested, step)
        compared = {value for terms in self._last_use for value, _ in terms}
        for step in tree.steps:
            if (bounds := _rising_bounds(step)) is not None:
                counter, start, stop = map(_sum_of, bounds[:3])
                if compared & {value for value, _ in counter.terms | stop.terms}:
                    for lhs, rhs in ((counter, start), (counter, stop), (stop, start)):
                        self._follow(lhs.plus(rhs, -1), step)

    def __bool__(self) -> bool:
        return bool(self._last_use)

    def along(self, facts: Facts, step: Step, following: Step) -> Facts | None:
        """What is known after going from one step to the next; None if no run can."""
        ranges = dict(facts)
        repeats = step.exit is not None and step.exit.jump is Jump.REPEAT
        if step in self._tests:
            tested, low, high, inside = self._tests[step]
            if not self._assume(ranges, tested, low, high, inside == (following.body is step.bodies[0])):
                return None
        elif (loop := step.destination if repeats else step) is not None and loop.loop is not None:
            bounds = _rising_bounds(loop)
            if bounds is not None and not self._advance(ranges, bounds, repeats, loop.holds(following)):
                return None
            counter = bounds.counter if bounds is not None and loop.holds(following) else None
            ranges = {terms: known for terms, known in ranges.items() if not self._varies(terms, loop, counter)}
        return frozenset(fact for fact in ranges.items() if following.number <= self._last_use[fact[0]])

    def _advance(self, ranges: _Ranges, bounds: Bounds, repeats: bool, enters: bool) -> bool:
        counter, start, stop, stride = map(_sum_of, bounds)
        done, ahead, length = counter.plus(start, -1), counter.plus(stop, -1), stop.plus(start, -1)
        for terms in [terms for terms in ranges if bounds.counter in dict(terms)]:
            low, high, _ = ranges.pop(terms)
            if repeats:
                shift = dict(terms)[bounds.counter] * stride.constant
                ranges[terms] = _Range(low + shift, high + shift)
        low, high = self._range(ranges, done) if repeats else (0, 0)
        low = max(low, stride.constant * repeats)
        if not enters:
            return self._assume(ranges, ahead, 0, inf) and self._assume(ranges, length, -inf, high)
        shortest, longest = self._range(ranges, length)
        if not (
            self._assume(ranges, length, low + 1, inf)
            and self._assume(ranges, done, low, high)
            and self._assume(ranges, ahead, low - longest, min(high - shortest, -1))
        ):
            return False
        # Widen, so that the trips have finitely many forms. A distance to a run-time end only shrinks.
        kept = {self._oriented(ahead)[0]} - {self._oriented(done)[0]}
        for terms in [terms for terms in ranges if bounds.counter in dict(terms) and terms not in kept]:
            del ranges[terms]
        limit = _COUNTED_TRIPS * stride.constant
        return self._assume(ranges, done, min(low, limit), high if high < limit else inf) and self._assume(
            ranges, ahead, -inf, -1
        )

    def _follow(self, total: _Sum, step: Step) -> None:
        if terms := self._oriented(total)[0]:
            around = next((loop for loop in step.body.loops if not self._varies(terms, loop)), step)
            self._last_use[terms] = max(self._last_use.get(terms, 0), around.last)

    @staticmethod
    def _varies(terms: _Terms, loop: Step, apart_from: SSAValue | None = None) -> bool:
        op = loop.op
        assert op is not None
        return any(
            value is not apart_from and value.owner is not op and op.is_ancestor(value.owner) for value, _ in terms
        )

    def _oriented(self, total: _Sum) -> tuple[_Terms, int]:
        """A sum and its negation share their terms, and differ in the sign."""
        for value, _ in total.terms:
            self._order.setdefault(value, len(self._order))
        if total.terms and min(total.terms, key=lambda term: self._order[term[0]])[1] < 0:
            return _ZERO.plus(total, -1).terms, -1
        return total.terms, 1

    def _range(self, ranges: _Ranges, total: _Sum) -> tuple[float, float]:
        terms, sign = self._oriented(total)
        known = ranges.get(terms, _Range()) if terms else _Range(0, 0)
        low, high = sorted(total.constant + sign * end for end in (known.low, known.high))
        return low, high

    def _assume(self, ranges: _Ranges, total: _Sum, low: float, high: float, inside: bool = True) -> bool:
        """Narrow `ranges`. Returns False on a contradiction."""
        if not inside and low != high:
            low, high, inside = (high + 1, inf, True) if low == -inf else (-inf, low - 1, True)
        terms, sign = self._oriented(total)
        known = ranges.get(terms, _Range()) if terms else _Range(0, 0)
        low, high = sorted(sign * (end - total.constant) for end in (low, high)) if low <= high else (inf, -inf)
        holes = known.holes if inside else known.holes | {low}
        low, high = (max(low, known.low), min(high, known.high)) if inside else (known.low, known.high)
        while low in holes:
            low += 1
        while high in holes:
            high -= 1
        if terms in self._last_use:
            ranges[terms] = _Range(low, high, frozenset(hole for hole in holes if low < hole < high))
        return low <= high


def _rising_bounds(step: Step) -> Bounds | None:
    bounds = step.loop.bounds if step.loop else None
    return bounds if bounds is not None and (constant_of(bounds.step) or 0) > 0 else None
