"""Makes a planned tile undefined when its life begins, and refills it, so that stale bytes cannot pass for results.

A life begins in program order, but pipes run out of order. So the refill waits for the first instruction that uses the
tile, and runs on its pipe just before it. It takes no time, orders nothing, and is no access for the race detector.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine.backlog import defer
from pypto_ir.sim.engine.plans import IssueSite, PlannedTile
from pypto_ir.sim.engine.state import REFILL, Core, Entry, Queue, Use
from pypto_ir.sim.engine.steps import shadows_of
from pypto_ir.sim.llvm.subset import address_of

_REMEMBERED_USES = 1024


def begin_life(core: Core, allocation: int, address: int) -> None:
    core.unused_tiles.put(allocation, address, 0, 1)


def _use(core: Core, tile: PlannedTile) -> Use:
    use, registers = core.engine.heap.new(Use), core.registers
    use.order, use.base, use.start = core.issued + 1, tile.base, registers[tile.address] - registers[tile.offset]
    use.stop = use.start + registers[tile.size]
    return use


def _overlap(a: Use, b: Use) -> bool:
    return a.base == b.base and a.start < b.stop and b.start < a.stop


def use_tiles(queue: Queue, site: IssueSite) -> None:
    """Call this just before an instruction is issued."""
    core, uses = queue.core, queue.uses
    while len(uses) >= _REMEMBERED_USES:
        queue.forgotten = uses[0].order
        core.engine.heap.delete(Use, uses.popleft())
    first = len(uses)
    for index in range(site.tile_count):
        uses.append(_use(core, site.tiles[index]))
    for index in range(site.tile_count):
        use, allocation = uses[first + index], core.registers[site.tiles[index].allocation]
        if not core.unused_tiles.remove(allocation, use.start, 0):
            continue
        replaces = False  # a result may take the place of an operand
        for place in range(site.tile_count):
            other = uses[first + place]
            is_same = other.start == use.start and core.registers[site.tiles[place].allocation] == allocation
            replaces = replaces or (not is_same and _overlap(use, other))
        if not replaces:
            queue.put(REFILL, site.op).first = address_of(_use(core, site.tiles[index]))


def _is_in_order(other: Queue, use: Use) -> bool:
    """Tell whether another pipe has made all uses of these bytes that precede `use`, and no later one."""
    low, high = min(use.order, other.executed), max(use.order, other.executed)
    index = len(other.uses) - 1
    while index >= 0 and other.uses[index].order > low:
        if other.uses[index].order <= high and _overlap(other.uses[index], use):
            return False
        index -= 1
    return other.forgotten <= low


def refill(queue: Queue, entry: Entry) -> None:
    """The refill is dropped if another pipe is working on part of the tile out of order, as a right kernel may."""
    core, use = queue.core, cast(Use, entry.first)
    in_order = queue is core.scalar or _is_in_order(core.scalar, use)
    for other in core.others:
        in_order = in_order and (other is queue or _is_in_order(other, use))
    if in_order:
        start, stop = max(use.start, 0), min(use.stop, core.memory(use.base, entry.op).size)
        if start < stop:
            shadow = address_of(shadows_of(core.bases)[use.base])
            defer(core, stop - start, 0, shadow, start, stop << 8 | core.engine.limits.fill_byte)
    core.engine.heap.delete(Use, use)
