"""lower-kernel: the one pipeline that `@pl.jit`, `pypto-run` and `pypto-opt` share."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.collector import collector_paused
from pypto_ir.passes.assign_event_ids import AssignEventIdsPass
from pypto_ir.passes.convert_to_interp import ConvertToInterpPass
from pypto_ir.passes.insert_cross_sync import InsertCrossSyncPass
from pypto_ir.passes.insert_mutex import InsertMutexPass
from pypto_ir.passes.insert_sync import InsertSyncPass
from pypto_ir.passes.legalize_kernel import LegalizeKernelPass
from pypto_ir.passes.lower_mutex import LowerMutexPass
from pypto_ir.passes.multi_buffer import MultiBufferPass
from pypto_ir.passes.plan_memory import PlanMemoryPass
from pypto_ir.passes.split_sections import SplitSectionsPass
from pypto_ir.passes.strip_sync import StripSyncPass
from pypto_ir.passes.verify_sync import VerifySyncPass


@dataclass(frozen=True)
class LowerKernelPass(ModulePass):
    """Lower each kernel, from whichever stage it is at, to its machine program."""

    name = "lower-kernel"

    def stages(self) -> list[ModulePass]:
        """The passes in order. Each reads a kernel's settings from the IR, and leaves alone what it has done."""
        return [
            LegalizeKernelPass(),
            MultiBufferPass(),
            PlanMemoryPass(),
            StripSyncPass(),
            InsertCrossSyncPass(),
            LowerMutexPass(),
            SplitSectionsPass(),
            InsertMutexPass(),
            InsertSyncPass(),
            AssignEventIdsPass(),
            VerifySyncPass(inserted_only=True),
            ConvertToInterpPass(),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            for stage in self.stages():
                stage.apply(ctx, op)
