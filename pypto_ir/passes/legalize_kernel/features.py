"""Checks a kernel against the features and dtypes of its target, and adapts it where they differ."""

from collections.abc import Sequence

from xdsl.ir import Operation

from pypto_ir.diagnostics import Topic, remark, warn
from pypto_ir.dialects import pipe
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.structure import ancestors, as_loop
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import CoreIdOp
from pypto_ir.dialects.tile.quantisation import QuantOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.support.editing import program_ops, substitute
from pypto_ir.target import TARGETS, Feature, Pipe, Space, Target

_FIXES = {
    Feature.vector_functions: "use tile ops",
    Feature.unicast_signals: "signal both vector cores with INTRA_BLOCK",
}


def _lacks(op: Operation, target: Target, what: str, fix: str, others: list[str]) -> Exception:
    elsewhere = f", or compile for {' or '.join(others)}" if others else ""
    return refuse(op, f"{op.name} needs {what}, which {target.name} lacks; {fix}{elsewhere}")


def check_feature(op: Operation, feature: Feature | None, target: Target) -> None:
    if feature is not None and feature not in target.features:
        others = [other.name for other in TARGETS.values() if feature in other.features]
        raise _lacks(op, target, feature.value, _FIXES.get(feature, "do without it"), others)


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


def adapt_to_target(kernel: KernelOp) -> None:
    """Name the pipe that each cross-core wait really stalls, so that no later pass needs the rule."""
    target, ops = kernel.target, program_ops(kernel)
    for op in ops:
        if isinstance(op, pipe.WaitCrossCoreOp) and (stalled := target.stalled_by_wait(op.pipe)) is not op.pipe:
            substitute(op, op.rebuilt(pipe=stalled))
    if target.name in ON_A2A3:
        _warn_of_spent_sources(ops)
    if Feature.system_variables in target.features or kernel.cores():
        return
    if first := next((op for op in ops if isinstance(op, CoreIdOp)), None):
        cause = f"PyPTO Pro does not offer the system variables, such as get_block_idx, on {target.name}"
        remark(f"{cause}; here they mean what they mean on the 950", source_of(first), topic=Topic.pro_language_only)


def _warn_of_spent_sources(ops: Sequence[Operation]) -> None:
    """Warn if the `src` of a `quant` is read again, since pto-isa overwrites it on the A2/A3."""
    for place, op in enumerate(ops):
        if not isinstance(op, QuantOp):
            continue
        loop = next((it for it in ancestors(op) if as_loop(it)), None)
        is_outside = loop is not None and not loop.is_ancestor(op.src.owner)
        next_trip = [it for it in ops[: place + 1] if loop is not None and is_outside and loop.is_ancestor(it)]
        for later in (it for it in (*ops[place + 1 :], *next_trip) if isinstance(it, Instruction)):
            effects = [effect for effect in later.effects() if effect.value is op.src]
            if any(effect.reads for effect in effects):
                cause = "on a2a3 pto-isa overwrites the `src` of quant, which is read again"
                warn("unsettled", f"{cause}; quantise a copy", source_of(op), source_of(later))
            if effects:
                break
