"""The error for tiles that do not fit."""

from collections.abc import Collection

from pypto_ir.analysis.allocations import slot_count
from pypto_ir.diagnostics import KernelError, SourceLocation, Topic, invalid
from pypto_ir.dialects.hints import from_hint
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.tile.descriptors import AllocationOp
from pypto_ir.passes.plan_memory.planning import Plan, space_of
from pypto_ir.target import Space


def overflow_error(plan: Plan, space: Space) -> KernelError:
    memory = plan.kernel.target.memories[space]
    name, room = f"{space} ({memory.title})", sum(map(len, plan.free_ranges(space)))
    tiles = [tile for tile in plan.sizes if space_of(tile) is space]
    unplaced = {tile for tile in tiles if plan.address_of(tile) is None}
    holds = f"{name} holds {room}" if room == memory.capacity else f"the tiles with addresses leave {room} of {name}"

    def total(some: Collection[AllocationOp]) -> int:
        return sum(plan.sizes[tile] * slot_count(tile) for tile in some)

    def listed(some: Collection[AllocationOp]) -> list[SourceLocation]:
        return [_described(plan, tile) for tile in tiles if tile in some or tile not in unplaced]

    if not plan.adds_sync and plan.place(space, plan.free_ranges(space), adds_sync=True) is not None:
        message = (
            f"these tiles take {total(unplaced)} bytes, and {holds}. They fit by reusing the space of dead ones, "
            "which the kernel's own sync does not cover; use @pl.jit(auto_sync=True) or --sync=complete"
        )
        return invalid(message, *listed(unplaced), topic=Topic.memory_overflow)
    pinned = unplaced.intersection(plan.conflicts.pinned)
    moments = [(op, live & unplaced | pinned) for op, live in plan.conflicts.moments if live & unplaced]
    op, live = max(moments, key=lambda moment: total(moment[1]), default=(plan.kernel, unplaced))
    if total(live) > room:
        cause = f"the tiles that are live here take {total(live)} bytes, but {holds}"
    else:
        cause = f"{holds} bytes and at most {total(live)} are live, here, but no layout was found for these tiles"
        live = unplaced
    message = f"{cause}; shrink them, or finish with one before writing the next"
    return invalid(message, source_of(op), *listed(live), topic=Topic.memory_overflow)


def _described(plan: Plan, tile: AllocationOp) -> SourceLocation:
    slots, addresses = slot_count(tile), plan.address_of(tile)
    parts = [f"{slots} x {plan.sizes[tile]} bytes" if slots > 1 else f"{plan.sizes[tile]} bytes"]
    if addresses is not None:
        parts.append(f"at {addresses[0]:#x}")
    elif tile in plan.conflicts.pinned:
        parts.append(plan.conflicts.pinned[tile])
    name = from_hint(tile.result.name_hint or "")
    return source_of(tile).noted(f"`{name}`: {', '.join(parts)}" if name else ", ".join(parts))
