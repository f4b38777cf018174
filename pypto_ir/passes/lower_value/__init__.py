"""lower-value: from tiles as values to buffers and instructions. `docs/value-dialect.md` describes the stages."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.collector import collector_paused
from pypto_ir.passes.lower_value.assign_cores import AssignCoresPass
from pypto_ir.passes.lower_value.bufferize_tiles import BufferizeTilesPass
from pypto_ir.passes.lower_value.flatten_axes import FlattenAxesPass
from pypto_ir.passes.lower_value.place_tiles import PlaceTilesPass
from pypto_ir.passes.lower_value.split_vector import SplitVectorPass
from pypto_ir.passes.lower_value.tile_matmul import TileMatmulPass


@dataclass(frozen=True)
class LowerValuePass(ModulePass):
    """Lower the `value` ops of each kernel to the `tile` dialect, with no addresses and no sync."""

    name = "lower-value"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            for stage in (
                FlattenAxesPass,
                TileMatmulPass,
                PlaceTilesPass,
                SplitVectorPass,
                BufferizeTilesPass,
                AssignCoresPass,
            ):
                stage().apply(ctx, op)
