"""plan-memory: addresses for the tiles that have none. `docs/memory-planning.md` describes the method."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.dialects.tile.descriptors import MakeTileOp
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
            place_tiles(plan)
            check_bounds(kernel)


def place_tiles(plan: Plan) -> None:
    """Write a plan's addresses into its kernel."""
    shared = plan.shared_tiles()
    for tile, addresses in plan.addresses.items():
        place = {"addr": addresses[0]} if isinstance(tile, MakeTileOp) else {"addrs": addresses}
        substitute(tile, tile.rebuilt(**place, planned=plan.sizes[tile], shared=tile in shared))
