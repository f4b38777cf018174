"""Refills a planned tile with the fill byte when its life begins, so that stale bytes cannot pass for results.

A life begins in program order, but pipes run out of order. So the refill waits for the first instruction that uses the
tile, and runs on its pipe just before it. It takes no time, orders nothing, and is no access for the race detector.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation

from pypto_ir.sim.chip.lanes import STEP, Lane, Step
from pypto_ir.sim.chip.pool import FILL_BYTES
from pypto_ir.target import Space

if TYPE_CHECKING:
    from pypto_ir.sim.scalar.unit import ScalarUnit

TileKey = tuple[Any, int, int, int, int, int, int]
"""A planned tile in generated code: its site, address and valid shape, then the `extent` of its `interp.tile`."""

_REMEMBERED_USES = 256


class Lifetimes:
    def __init__(self, unit: ScalarUnit) -> None:
        self._unit = unit
        self._unused: set[tuple[int, int]] = set()
        """The allocation and address of each tile that no instruction has used since its life began."""
        self._uses: dict[Lane, deque[tuple[int, Sequence[TileKey]]]] = defaultdict(
            partial(deque, maxlen=_REMEMBERED_USES)
        )
        """The number and the planned tiles of each pipe's latest instructions."""

    def begin(self, allocation: int, addresses: Iterable[int]) -> None:
        self._unused.update((allocation, address) for address in addresses)

    def use(self, lane: Lane, op: Operation, tiles: Sequence[TileKey]) -> None:
        """Call this just before `op`, with these operands, is issued."""
        order = self._unit.issued + 1
        self._uses[lane].append((order, tiles))
        for site, address, _, _, allocation, offset, size in tiles if self._unused else ():
            if (life := (allocation, start := address - offset)) in self._unused:
                self._unused.remove(life)
                space, extent = site.spec.space, range(start, start + size)
                # A result may take the place of an operand.
                if not any(_overlaps(tile, space, extent) for tile in tiles if (tile[4], tile[1] - tile[5]) != life):
                    self._unit.put(lane, STEP, _Refill(self, order, space, extent), op)

    def is_in_order(self, lane: Lane, order: int, space: Space, extent: range) -> bool:
        """Whether other pipes have made all uses of these bytes that precede instruction `order`, and no later one."""
        for other, uses in self._uses.items():
            if other is lane:
                continue
            low, high = sorted((order, other.executed))
            if len(uses) == _REMEMBERED_USES and uses[0][0] > low:
                return False
            for number, tiles in reversed(uses):
                if number <= low:
                    break
                if number <= high and any(_overlaps(tile, space, extent) for tile in tiles):
                    return False
        return True


def _overlaps(tile: TileKey, space: Space, extent: range) -> bool:
    site, address, _, _, _, offset, size = tile
    return site.spec.space is space and extent.start - size < address - offset < extent.stop


class _Refill(Step):
    """It is dropped if another pipe is working on part of the tile out of order, which a right kernel may do."""

    takes_time = False

    def __init__(self, lifetimes: Lifetimes, order: int, space: Space, extent: range) -> None:
        self._lifetimes, self._order, self._space, self._extent = lifetimes, order, space, extent

    def attempt(self, lane: Lane, op: Operation) -> bool:
        core, extent = lane.core, self._extent
        if self._lifetimes.is_in_order(lane, self._order, self._space, extent):
            data = core.buffer(self._space).data[extent.start : extent.stop]
            core.chip.backlog.add(core.number, partial(data.fill, FILL_BYTES[core.chip.fill]), None, 0)
        return True
