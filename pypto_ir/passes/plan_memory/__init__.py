"""plan-memory: addresses for the tiles that have none. `docs/memory-planning.md` describes the method."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.dialects.tile.descriptors import MakeGroupOp, MakeTileOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.plan_memory.bounds import check_bounds
from pypto_ir.passes.plan_memory.overflow import overflow_error
from pypto_ir.passes.plan_memory.planning import Plan
from pypto_ir.passes.plan_memory.rings import keep_carried_tiles, unplaced_tiles
from pypto_ir.passes.support.editing import substitute


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Give an address to each tile that has none, reusing the space of dead tiles only where memory is short."""

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in filter(unplaced_tiles, adopted_kernels(op)):
            keep_carried_tiles(kernel)
            plan = Plan(kernel)
            if plan.overflowing:
                raise overflow_error(plan, plan.overflowing[0])
            shared = plan.shared_tiles()
            for tile, addresses in plan.addresses.items():
                size, is_shared, types = plan.sizes[tile], tile in shared, tile.result_types
                if isinstance(tile, MakeTileOp):
                    substitute(
                        tile, MakeTileOp(addresses[0], tile.size, planned=size, shared=is_shared, result_types=types)
                    )
                elif isinstance(tile, MakeGroupOp):
                    substitute(tile, tile.rebuilt(addrs=addresses, planned=size, shared=is_shared))
            check_bounds(kernel)
