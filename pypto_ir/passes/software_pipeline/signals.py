"""Checks that a pipelined kernel has enough ids for its cross-core signals, since it is slow without them."""

from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.passes.insert_cross_sync.hazards import CrossHazards
from pypto_ir.passes.insert_cross_sync.joint import Joint
from pypto_ir.passes.insert_cross_sync.planning import SignalPlanner
from pypto_ir.passes.plan_memory import place_tiles
from pypto_ir.passes.plan_memory.planning import Plan
from pypto_ir.passes.support.editing import program_ops, standing_beside
from pypto_ir.target import KernelKind, Pipe

_SIGNALS_PER_COPY = 3
"""With no more ids than this for each copy that leaves a core, the signals are planned in order to count them."""


def has_enough_signals(plan: Plan) -> bool:
    """`plan` is that of a copy of the kernel, which this may edit."""
    kernel = plan.kernel
    copies = sum(isinstance(op, Instruction) and op.pipe() in (Pipe.FIX, Pipe.MTE3) for op in program_ops(kernel))
    if kernel.kind is not KernelKind.hybrid or copies * _SIGNALS_PER_COPY <= kernel.target.signal_ids:
        return True
    place_tiles(plan)
    joint = Joint(kernel)
    with standing_beside(kernel, joint.program), collect_remarks():
        signals = SignalPlanner(CrossHazards(joint)).signals()
    return len(signals.ids) == len(signals.handovers)
