"""Integer polynomials over bounded symbols, and a small prover of `p >= 0`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

_PROOF_STEPS = 200


@dataclass(frozen=True, slots=True)
class Polynomial:
    terms: frozenset[tuple[tuple[int, ...], int]]
    """Each product of symbols, sorted, with its non-zero coefficient."""

    @staticmethod
    def collect(terms: Iterable[tuple[tuple[int, ...], int]]) -> Polynomial:
        sums: dict[tuple[int, ...], int] = {}
        for product, coefficient in terms:
            sums[product] = sums.get(product, 0) + coefficient
        return Polynomial(frozenset(term for term in sums.items() if term[1]))

    @staticmethod
    def of(value: Polynomial | int) -> Polynomial:
        return value if isinstance(value, Polynomial) else Polynomial(frozenset([((), value)] if value else ()))

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial.collect([*self.terms, *Polynomial.of(other).terms])

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        factors = Polynomial.of(other).terms
        return Polynomial.collect((tuple(sorted(p + q)), c * d) for p, c in self.terms for q, d in factors)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial.collect([*self.terms, *((product, -c) for product, c in Polynomial.of(other).terms)])

    @property
    def symbols(self) -> set[int]:
        return {symbol for product, _ in self.terms for symbol in product}

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(coefficient for _, coefficient in self.terms)

    def split(self, symbol: int) -> tuple[Polynomial, Polynomial]:
        """`(slope, rest)` such that it equals `slope * symbol + rest`, with no `symbol` in `rest`."""
        slope, rest = [], []
        for product, coefficient in self.terms:
            if symbol in product:
                place = product.index(symbol)
                slope.append((product[:place] + product[place + 1 :], coefficient))
            else:
                rest.append((product, coefficient))
        return Polynomial.collect(slope), Polynomial.collect(rest)


Limits = tuple[Sequence[Polynomial], Sequence[Polynomial]]
"""A symbol's lower and upper bounds, inclusive, in terms of older symbols."""


class Symbols:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, Polynomial] = {}
        self._limits: list[Limits] = []
        self._steps_left = 0
        self._verdicts: dict[Polynomial, bool] = {}
        self.keys: list[Hashable] = []

    def symbol(self, key: Hashable, limits: Callable[[], Limits] = lambda: ((), ())) -> Polynomial:
        if key not in self._by_key:
            self._limits.append(limits())
            self.keys.append(key)
            self._by_key[key] = Polynomial.collect([((len(self._limits) - 1,), 1)])
        return self._by_key[key]

    def proves_nonnegative(self, value: Polynomial) -> bool:
        if value not in self._verdicts:
            self._steps_left = _PROOF_STEPS
            self._verdicts[value] = self._prove(value)
        return self._verdicts[value]

    def _prove(self, value: Polynomial) -> bool:
        """Replace the newest symbol by whichever bound makes the value smallest, until none is left."""
        if (constant := value.constant) is not None:
            return constant >= 0
        self._steps_left -= 1
        if self._steps_left < 0:
            return False
        symbol = max(value.symbols)
        slope, rest = value.split(symbol)
        lower, upper = self._limits[symbol]
        worst = lower if self._prove(slope) else upper if self._prove(slope * -1) else ()
        return any(self._prove(slope * bound + rest) for bound in worst)
