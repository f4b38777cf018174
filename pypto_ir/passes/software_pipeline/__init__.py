"""software-pipeline: overlap the trips of a loop. `docs/pipelining.md` describes the method."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.dialects.pipe import SignalOp
from pypto_ir.dialects.system.kernel import MAX_BUFFERS, KernelOp, SyncMode
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.insert_cross_sync.given import orders_its_own_hand_overs
from pypto_ir.passes.plan_memory.rings import keep_carried_tiles, unplaced_tiles
from pypto_ir.passes.software_pipeline.automatic import Pipeliner
from pypto_ir.passes.software_pipeline.marked import pipeline_marked_loops
from pypto_ir.passes.support.editing import program_ops


@dataclass(frozen=True)
class SoftwarePipelinePass(ModulePass):
    """Run the later stages of a loop some trips behind the earlier ones, so that its pipes and cores overlap.

    With `preload`, the stages are the marked sections. With a `multi_buffer` of 2 or more, the pass finds the stages,
    and chooses their lags and every tile's buffers by the cost model. That turns on auto sync.
    """

    name = "software-pipeline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            if kernel.setting("preload") is not None or kernel.setting("preloads") is not None:
                pipeline_marked_loops(kernel)
            if 1 < kernel.setting("multi_buffer") <= MAX_BUFFERS and unplaced_tiles(kernel) and _follows_text(kernel):
                if kernel.setting("sync") is SyncMode.keep:
                    kernel.configure(sync=SyncMode.complete)
                keep_carried_tiles(kernel)
                if Pipeliner(kernel).run():
                    kernel.configure(multi_buffer=1)


def _follows_text(kernel: KernelOp) -> bool:
    """Tell whether the cores work in the order of the text, with no signals of the author's to guard single buffers."""
    return not any(isinstance(op, SignalOp) for op in program_ops(kernel)) and not orders_its_own_hand_overs(kernel)
