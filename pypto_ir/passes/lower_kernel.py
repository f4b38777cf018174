"""lower-kernel: the one pipeline that `@pl.jit`, `pypto-run` and `pypto-opt` share."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.collector import collector_paused
from pypto_ir.dialects.structure import walk
from pypto_ir.passes import load_class
from pypto_ir.passes.convert_to_interp import ConvertToInterpPass
from pypto_ir.passes.stages import stages_to_final_ids
from pypto_ir.passes.verify_sync import VerifySyncPass


def lower_value_ops(ctx: Context, module: ModuleOp) -> None:
    """Run `lower-value` if the module needs it. Most do not, and importing it takes a while."""
    if any(op.dialect_name() == "value" for op in walk(module)):
        load_class("lower-value")().apply(ctx, module)


@dataclass(frozen=True)
class LowerKernelPass(ModulePass):
    """Lower each kernel, from whichever stage it is at, to its machine program."""

    name = "lower-kernel"

    stop_after: str | None = None
    """The last stage to run, such as `plan-memory`. Running `lower-kernel` on the result finishes it."""

    def __post_init__(self) -> None:
        self.stages()

    def stages(self) -> list[ModulePass]:
        """Return the passes in order. Each reads a kernel's settings from the IR, and leaves its own output alone."""
        stages = [*stages_to_final_ids(), VerifySyncPass(inserted_only=True), ConvertToInterpPass(check_sync=False)]
        if self.stop_after is None:
            return stages
        names = [stage.name for stage in stages]
        if self.stop_after not in names:
            raise ValueError(f"lower-kernel has no stage `{self.stop_after}`; use one of {', '.join(names)}")
        return stages[: names.index(self.stop_after) + 1]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            lower_value_ops(ctx, op)
            for stage in self.stages():
                stage.apply(ctx, op)
