"""Bounds a polynomial by eliminating its symbols one by one, as in Fourier-Motzkin elimination."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from math import gcd, inf
from typing import NamedTuple

from pypto_ir.analysis.integers.congruences import UNKNOWN, Congruence
from pypto_ir.analysis.integers.polynomials import Polynomial
from pypto_ir.interval import ANY, Interval, exactly

Facts = tuple[Polynomial, ...]
"""Polynomials that are known not to be negative."""

_PROOF_STEPS, _RANGE_STEPS, _MAX_DEPTH = 300, 60, 24
_MAX_BITS = 960
"""The widest integer in a bound. It must fit a float, since bounds are added to infinities."""


class Case(NamedTuple):
    """One value that a symbol may have, and what holds when it does."""

    value: Polynomial
    facts: Facts = ()


@dataclass(slots=True)
class _Symbol:
    interval: Interval
    congruence: Congruence
    cases: Sequence[Case]
    meaning: Hashable
    support: int
    """A bit mask of this symbol and the older ones that its cases and constraints depend on."""
    constraints: list[Polynomial] = field(default_factory=list)


class Solver:
    """Holds the symbols of one analysis. Each is described only in terms of older ones."""

    def __init__(self) -> None:
        self._symbols: list[_Symbol] = []
        self._evaluated: dict[Polynomial, Interval] = {}
        self._answers: dict[tuple[Polynomial, Facts, float], float] = {}
        self._steps = 0

    def symbol(
        self,
        interval: Interval = ANY,
        congruence: Congruence = UNKNOWN,
        cases: Sequence[Case] = (),
        meaning: Hashable = None,
    ) -> Polynomial:
        """Make a new unknown. If it has `cases`, it equals one of them."""
        number = len(self._symbols)
        support = self._support([it for case in cases for it in (case.value, *case.facts)])[0] | 1 << number
        self._symbols.append(
            _Symbol(ANY if interval.passes(1 << 63) else interval, congruence, cases, meaning, support)
        )
        return Polynomial(frozenset([((number,), 1)]))

    def constrain(self, unknown: Polynomial, *facts: Polynomial) -> Polynomial:
        """State facts about the symbol that was just made, and return it."""
        symbol = self._symbols[max(unknown.symbols)]
        symbol.constraints += [fact for fact in facts if len(fact.symbols) > 1]  # the interval covers the others
        symbol.support |= self._support(facts)[0]
        return unknown

    def meaning(self, number: int) -> Hashable:
        return self._symbols[number].meaning

    def congruence(self, form: Polynomial) -> Congruence:
        total = Congruence(0)
        for product, coefficient in form.terms:
            factors = (self._symbols[number].congruence for number in product)
            total = total.plus(reduce(Congruence.times, factors, Congruence(coefficient)))
        return total

    def evaluate(self, form: Polynomial) -> Interval:
        """Bound a polynomial quickly, as if its symbols were unrelated."""
        if (total := self._evaluated.get(form)) is None:
            total = exactly(0)
            for product, coefficient in form.terms:
                if len(product) * 64 + coefficient.bit_length() > _MAX_BITS:
                    return ANY
                term = exactly(coefficient)
                for number in product:
                    term = term.times(self._symbols[number].interval)
                total = total.plus(term)
            self._evaluated[form] = total
        return total

    def range(self, form: Polynomial, facts: Facts = ()) -> Interval:
        if not facts and not self._support([form])[1]:
            return self.evaluate(form)
        low = self._answer(form, facts, inf)
        return Interval(low, max(low, -self._answer(form * -1, facts, inf)))  # the ends cross only in dead code

    def proves_nonnegative(self, form: Polynomial, facts: Facts = ()) -> bool:
        return self._answer(form, facts, 0) >= 0

    def _answer(self, form: Polynomial, facts: Facts, goal: float) -> float:
        if (key := (form, facts, goal)) not in self._answers:
            self._steps = _RANGE_STEPS if goal == inf else _PROOF_STEPS
            self._answers[key] = self._lowest(form, facts, goal, _MAX_DEPTH)
        return self._answers[key]

    def _support(self, forms: Sequence[Polynomial]) -> tuple[int, bool]:
        """Return a mask of the symbols that these forms depend on, and whether any is reached twice."""
        support, is_related = 0, False
        for number in (number for form in forms for product, _ in form.terms for number in product):
            is_related = is_related or bool(support & self._symbols[number].support)
            support |= self._symbols[number].support
        return support, is_related

    def _lowest(self, form: Polynomial, facts: Facts, goal: float, depth: int) -> float:
        """Return a lower bound. The search stops once it reaches `goal`, or sees that a finite goal is out of reach."""
        best, highest = self.evaluate(form)
        if best >= goal or best == highest or highest < goal < inf or self._steps <= 0 or not depth:
            return best
        support, is_related = self._support([form])
        if not is_related and not support & self._support(facts)[0]:
            return best
        self._steps -= 1
        newest = max(form.symbols)
        slope, rest = form.split(newest)
        for fact, scale, factor in self._eliminations(newest, slope, facts, depth):
            others = tuple(it for it in facts if it is not fact)
            bound = self._lowest(form * scale - fact * factor, others, (goal - 1) * scale + 1, depth - 1)
            if bound > -inf and (best := max(best, -(-bound // scale))) >= goal:
                return best
        worst = inf
        for case in self._symbols[newest].cases:
            worst = min(worst, self._lowest(slope * case.value + rest, facts + case.facts, goal, depth - 1))
            if worst <= best or worst < goal < inf:
                break
        return best if worst == inf else max(best, worst)

    def _eliminations(
        self, number: int, slope: Polynomial, facts: Facts, depth: int
    ) -> Iterator[tuple[Polynomial, int, Polynomial]]:
        """Yield each fact that cancels `scale * slope * symbol` when multiplied by a factor that is not negative."""
        symbol, unknown = self._symbols[number], Polynomial(frozenset([((number,), 1)]))
        sign = next((it for it in (1, -1) if self._lowest(slope * it, facts, 0, depth - 1) >= 0), 0)
        for fact in (*facts, *symbol.constraints):
            pitch = fact.split(number)[0]
            if (constant := pitch.constant) is None:
                scale = gcd(*(coefficient for _, coefficient in pitch.terms))
                factor = (slope * scale).divided(pitch)
                if factor is not None and self._lowest(factor, facts, 0, depth - 1) >= 0:
                    yield fact, scale, factor
            elif constant * sign > 0 and abs(constant) < 1 << 32:
                yield fact, abs(constant), slope * sign
        if sign and abs(end := symbol.interval[sign < 0]) < inf:
            yield (unknown - int(end)) * sign, 1, slope * sign
