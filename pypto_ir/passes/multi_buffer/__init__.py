"""multi-buffer: rotate buffers, so that copies overlap compute. `docs/memory-planning.md` describes the method."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.diagnostics import remark
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.kernel import MAX_BUFFERS, KernelOp, SyncMode
from pypto_ir.dialects.tile.descriptors import AllocationOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.multi_buffer.rotation import Rotations
from pypto_ir.passes.plan_memory.planning import Plan, space_of
from pypto_ir.passes.plan_memory.rings import keep_carried_tiles, unplaced_tiles
from pypto_ir.passes.support.editing import standing_beside
from pypto_ir.target import Space


@dataclass(frozen=True)
class MultiBufferPass(ModulePass):
    """Give several buffers to each tile with no address that a loop hands from pipe to pipe. It turns on auto sync."""

    name = "multi-buffer"

    count: int | None = None
    """How many buffers, in the place of each kernel's `multi_buffer`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            count = kernel.setting("multi_buffer") if self.count is None else self.count
            if not 1 <= count <= MAX_BUFFERS:
                raise refuse(kernel, f"a tile cannot have {count} buffers; use 1 to {MAX_BUFFERS}")
            kernel.configure(multi_buffer=1)
            if count > 1:
                if kernel.setting("sync") is SyncMode.keep:
                    kernel.configure(sync=SyncMode.complete)
                _rotate(kernel, count)


def _rotate(kernel: KernelOp, count: int) -> None:
    if not unplaced_tiles(kernel):
        remark("multi_buffer leaves tiles with addresses alone; leave out `addr`", source_of(kernel))
        return
    keep_carried_tiles(kernel)
    rotations = Rotations(kernel)
    if not (tiles := [each[0] for each in rotations.sets]):
        message = "no loop overwrites a tile on each trip and hands it to another pipe, so multi_buffer does nothing"
        remark(f"{message}; make a tile inside the loop if it carries nothing between trips", source_of(kernel))
        return
    depths = [count] * len(tiles)
    for space in _overflowing(kernel, depths):
        ladder = list(_fewer_and_fewer(tiles, depths, space))
        fitting = bisect_left(ladder, True, key=partial(_fits, kernel, space))
        if fitting == len(ladder):
            return  # not even single buffers fit, which plan-memory explains
        depths = ladder[fitting]
    for space in Space:
        fewer = [(tile, depth) for tile, depth in zip(tiles, depths, strict=True) if space_of(tile) is space]
        if places := [source_of(tile).noted(f"gets {depth}") for tile, depth in fewer if depth < count]:
            memory = kernel.target.memories[space]
            cause = f"the {memory.capacity} bytes of {space} ({memory.title}) are too few for {count} buffers of each"
            remark(f"{cause} tile, so these get fewer; shrink the tiles for more overlap", *places)
    rotations.apply(depths)


def _fewer_and_fewer(tiles: list[AllocationOp], depths: list[int], space: Space) -> Iterator[list[int]]:
    """A second buffer gains the most, so only those are given up one at a time: the largest and latest first."""
    while deep := [place for place, tile in enumerate(tiles) if space_of(tile) is space and depths[place] > 1]:
        lowered = deep if depths[deep[0]] > 2 else [max(deep, key=lambda place: (tiles[place].slot_bytes(), place))]
        depths = [depth - (place in lowered) for place, depth in enumerate(depths)]
        yield depths


def _fits(kernel: KernelOp, space: Space, depths: list[int]) -> bool:
    return space not in _overflowing(kernel, depths)


def _overflowing(kernel: KernelOp, depths: list[int]) -> list[Space]:
    with standing_beside(kernel, trial := kernel.clone()):
        Rotations(trial).apply(depths)
        plan = Plan(trial, optimises=False)
        return list(dict.fromkeys((*plan.overflowing, *plan.crowded)))
