"""What one target has and another lacks: features and dtypes."""

from xdsl.ir import Operation

from pypto_ir.diagnostics import remark
from pypto_ir.dialects import pipe
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import CoreIdOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.support.editing import program_ops, substitute
from pypto_ir.target import TARGETS, Feature, Space, Target

_MENDS = {
    Feature.vector_functions: "use tile ops",
    Feature.unicast_signals: "signal both vector cores with INTRA_BLOCK",
}


def _lacks(op: Operation, target: Target, what: str, mend: str, others: list[str]) -> Exception:
    elsewhere = f", or compile for {' or '.join(others)}" if others else ""
    return refuse(op, f"{op.name} needs {what}, which {target.name} lacks; {mend}{elsewhere}")


def check_feature(op: Operation, feature: Feature | None, target: Target) -> None:
    if feature is not None and feature not in target.features:
        others = [other.name for other in TARGETS.values() if feature in other.features]
        raise _lacks(op, target, feature.value, _MENDS.get(feature, "do without it"), others)


def check_support(op: Instruction, target: Target) -> None:
    check_feature(op, op.NEEDS, target)
    if len(target.memories) < len(Space) - 1:
        for space in {effect.space for effect in op.effects()} - {Space.DDR, *target.memories}:
            others = [other.name for other in TARGETS.values() if space in other.memories]
            raise _lacks(op, target, f"{space} memory", "pass the data through GM", others)
    for _, value in op.memory_operands():
        if isinstance(value.type, TileType) and (dtype := value.type.data.dtype) not in target.dtypes:
            others = [other.name for other in TARGETS.values() if dtype in other.dtypes]
            raise _lacks(op, target, f"the dtype {dtype}", "use another dtype", others)


def adapt_to_target(kernel: KernelOp) -> None:
    """Name the pipe that each cross-core wait really stalls, so that no later pass needs the rule."""
    target, ops = kernel.target, program_ops(kernel)
    for op in ops:
        if isinstance(op, pipe.WaitCrossCoreOp) and (stalled := target.stalled_by_wait(op.pipe)) is not op.pipe:
            substitute(op, op.rebuilt(pipe=stalled))
    if Feature.system_variables not in target.features and not kernel.cores():
        if first := next((op for op in ops if isinstance(op, CoreIdOp)), None):
            remark(
                f"PyPTO Pro does not offer the system variables, such as get_block_idx, on {target.name}; "
                "here they have the values that they have on the 950",
                source_of(first),
            )
