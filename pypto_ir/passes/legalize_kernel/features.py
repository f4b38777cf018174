"""What one target has and another lacks: features and dtypes."""

from xdsl.ir import Operation

from pypto_ir.diagnostics import Topic, remark, warn
from pypto_ir.dialects import pipe
from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import CoreIdOp
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.passes.support.editing import program_ops, substitute
from pypto_ir.target import TARGETS, Feature, Pipe, Space, Target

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
    # Only the scalar unit reaches a memory other than through a tile, whose allocation has been checked.
    for effect in op.effects() if op.pipe() is Pipe.S else ():
        if effect.space is not Space.DDR and effect.space not in target.memories:
            others = [other.name for other in TARGETS.values() if effect.space in other.memories]
            raise _lacks(op, target, f"{effect.space} memory", "pass the data through GM", others)
    for _, value in op.memory_operands():
        if isinstance(value.type, TileType) and (dtype := value.type.data.dtype) not in target.dtypes:
            others = [other.name for other in TARGETS.values() if dtype in other.dtypes]
            raise _lacks(op, target, f"the dtype {dtype}", "use another dtype", others)
    for rule in op.rules(target):
        if (violation := rule.violation(op, target)) is None:
            continue
        if not rule.warns:
            raise refuse(op, f"{op.name}: {violation}")
        warn("invalid", f"{op.name}: {violation}", source_of(op))
    if op.name in target.op_dtypes or op.name in target.never_in_place:
        _check_operands(op, target)


def _check_operands(op: Instruction, target: Target) -> None:
    tiles = [(param.role, value) for param, value in op.memory_operands() if isinstance(value.type, TileType)]
    destination = tiles[0][1]
    source = next((value for role, value in tiles if role is Role.READ), destination)
    if op.name in target.never_in_place and source is destination:
        raise refuse(op, f"{op.name} cannot work in place on {target.name}; give it another tile as its destination")
    if (allowed := target.op_dtypes.get(op.name)) is None:
        return
    given, wanted = tile_spec(source).dtype, tile_spec(destination).dtype
    if not allowed:
        others = [other.name for other in TARGETS.values() if other.op_dtypes.get(op.name, True)]
        raise _lacks(op, target, "an instruction", "compute it with other ops", others)
    if given not in allowed:
        raise refuse(op, f"{op.name} does not take {given} on {target.name}; use {' or '.join(allowed)}")
    if allowed[given] and wanted not in allowed[given]:
        cause = f"{op.name} does not turn {given} into {wanted} on {target.name}"
        raise refuse(op, f"{cause}; go through {' or '.join(allowed[given])}")


def adapt_to_target(kernel: KernelOp) -> None:
    """Name the pipe that each cross-core wait really stalls, so that no later pass needs the rule."""
    target, ops = kernel.target, program_ops(kernel)
    for op in ops:
        if isinstance(op, pipe.WaitCrossCoreOp) and (stalled := target.stalled_by_wait(op.pipe)) is not op.pipe:
            substitute(op, op.rebuilt(pipe=stalled))
    if Feature.system_variables in target.features or kernel.cores():
        return
    if first := next((op for op in ops if isinstance(op, CoreIdOp)), None):
        cause = f"PyPTO Pro does not offer the system variables, such as get_block_idx, on {target.name}"
        remark(f"{cause}; here they mean what they mean on the 950", source_of(first), topic=Topic.pro_language_only)
