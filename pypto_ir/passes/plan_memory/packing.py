"""Places blocks of bytes in one memory. Nothing here knows about the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import inf
from random import Random

from pypto_ir.target.layouts import round_up

_SHUFFLES = 40
_IMPROVING_ROUNDS = 4
_FEW_BLOCKS = 64

Addresses = dict[int, int]
"""The address of each block, by the block's number."""


def pack_apart(sizes: Sequence[int], free: Sequence[range], alignment: int) -> Addresses | None:
    """Place the blocks with no overlap: in their own order if that fits, and otherwise the largest first."""
    blocks = range(len(sizes))
    for order in (blocks, sorted(blocks, key=lambda block: -sizes[block])):
        tops, placed = [round_up(gap.start, alignment) for gap in free], Addresses()
        for block in order:
            place = next((place for place, gap in enumerate(free) if tops[place] + sizes[block] <= gap.stop), None)
            if place is not None:
                placed[block] = tops[place]
                tops[place] = round_up(tops[place] + sizes[block], alignment)
        if len(placed) == len(sizes):
            return placed
    return None


@dataclass
class Packing:
    """Packs blocks that may overlap: greedily in a few orders, then by single moves while they lower the cost."""

    sizes: Sequence[int]
    free: Sequence[range]
    alignment: int
    cost: Callable[[int, int, bool], float]
    """The cost of overlapping two blocks, given whether they start at one address. It is infinite if forbidden."""

    def first(self) -> Addresses | None:
        return next(self._attempts(), None)

    def best(self) -> Addresses | None:
        attempts = sorted(self._attempts(), key=self._total)
        promising = attempts if len(self.sizes) <= _FEW_BLOCKS else attempts[:1]
        return min(map(self._improved, promising), key=self._total, default=None)

    def _attempts(self) -> Iterator[Addresses]:
        blocks, is_solved = list(range(len(self.sizes))), False
        orders = sorted(blocks, key=lambda block: -self.sizes[block]), blocks
        for spreads, order in product((False, True), orders):
            if placed := self._greedy(order, spreads):
                is_solved = True
                yield placed
        if not is_solved:
            shuffled = (Random(seed).sample(blocks, len(blocks)) for seed in range(_SHUFFLES))
            yield from islice(filter(None, (self._greedy(order, spreads=False) for order in shuffled)), 1)

    def _greedy(self, order: Sequence[int], spreads: bool) -> Addresses | None:
        placed = Addresses()
        for block in order:
            options = self._options(block, placed)
            if (best := min(options, default=None) if spreads else next(options, None)) is None:
                return None
            placed[block] = best[1]
        return placed

    def _options(self, block: int, placed: Addresses) -> Iterator[tuple[float, int]]:
        """Yield the cost and the address of each placement worth trying, lowest address first."""
        size, unit = self.sizes[block], self.alignment
        edges = {gap.start for gap in self.free} | {at + self.sizes[other] for other, at in placed.items()}
        starts = {round_up(edge, unit) for edge in edges} | {(gap.stop - size) // unit * unit for gap in self.free}
        for address in sorted(starts.union(placed.values())):
            fits = any(gap.start <= address <= gap.stop - size for gap in self.free)
            if fits and (price := self._price(block, address, placed)) < inf:
                yield price, address

    def _price(self, block: int, address: int, placed: Addresses) -> float:
        total, stop = 0.0, address + self.sizes[block]
        for other, at in placed.items():
            if at < stop and address < at + self.sizes[other] and other != block:
                total += self.cost(min(block, other), max(block, other), at == address)
                if total == inf:
                    break
        return total

    def _improved(self, placed: Addresses) -> Addresses:
        for _ in range(_IMPROVING_ROUNDS):
            before = dict(placed)
            for block, address in before.items():
                if price := self._price(block, address, placed):
                    lowest, better = min(self._options(block, placed))
                    placed[block] = better if lowest < price else address
            if placed == before:
                break
        return placed

    def _total(self, placed: Addresses) -> float:
        return sum(self._price(block, address, placed) for block, address in placed.items())
