"""insert-sync: order every hazard between the pipes of a core. `docs/sync.md` describes the method."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.analysis.effects import Effects
from pypto_ir.analysis.hazards import Hazards
from pypto_ir.diagnostics import remark, warn
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.pipe import FlagOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp, SyncMode
from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.insert_sync.emission import Emitter
from pypto_ir.passes.insert_sync.explanation import explain
from pypto_ir.passes.insert_sync.planning import FlagPlanner
from pypto_ir.passes.support.editing import split_cores, substitute

_FAR = 1 << 32
"""More bytes than UB has."""


def _state_assumptions(kernel: KernelOp) -> None:
    """Write on each call the bytes that its sync takes it to keep to, so that the simulator can check them."""
    effects = Effects()
    for call in [op for op in kernel.walk() if isinstance(op, CallOp)]:
        limits = sorted(effects.assumed_limits(call).items())
        ends = [(place, max(low, -_FAR), min(high + 1, _FAR)) for place, (low, high) in limits]
        if (within := tuple(tuple(map(int, each)) for each in ends) or None) != call.within:
            substitute(call, call.rebuilt(within=within))


@dataclass(frozen=True)
class InsertSyncPass(ModulePass):
    """Add the flags, on symbolic events, and the barriers that a kernel lacks, unless its `sync` is `keep`."""

    name = "insert-sync"

    explain: bool = False
    """Give a remark for each pair and barrier: its two lines, the bytes and the hazard."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            if kernel.setting("sync") is SyncMode.keep:
                continue
            cores = split_cores(kernel, self.name)
            _state_assumptions(kernel)
            for core in cores:
                self._synchronise(kernel, core)

    def _synchronise(self, kernel: KernelOp, core: CoreOp) -> None:
        hazards = Hazards(kernel, core)
        planner = FlagPlanner(hazards, kernel.target.flag_pairs[core.core])
        plan = planner.plan()
        if plan and hazards.unfolding.forgotten and any(isinstance(op, FlagOp) and op.automatic for op in core.walk()):
            message = "this kernel is synchronised already, with more rings than insert-sync can follow a second time"
            warn("race", f"{message}, so no flag is added; after an edit use `sync = replace`", source_of(kernel))
            return
        if planner.gave_up_pruning:
            message = "this kernel is too tangled to look for every surplus flag; its sync is safe, but may be slow"
            remark(message, source_of(kernel))
        for planned in sorted(plan, key=lambda each: each.reason.target.number) if self.explain else ():
            explain(planned, hazards, kernel)
        planner.prime_early(plan)
        Emitter(core).emit(plan)
