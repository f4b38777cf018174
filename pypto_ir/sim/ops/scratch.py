"""What an instruction leaves in its scratch tile."""

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile.scratch import scratch_rule
from pypto_ir.sim.engine.shadows import SCRATCH_USE
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views import TileView


def clobber(machine: Machine, op: Instruction, tmp: TileView | None, data: TileView) -> None:
    """Undefine the part of `tmp` that the device overwrites. `data` is the operand that the op's rule is sized by.

    Call it once the result is computed and before it is written, since `tmp` may lie over an input or the result.
    """
    rule = scratch_rule(op, machine.target)
    need = None if rule is None else rule.need(data.dtype, data.valid)
    # The rule has already reported a tile that is too small.
    if tmp is not None and need is not None and need.fits(tmp.spec):
        tmp.area(need.rows, need.cols, seen_as=need.seen_in(tmp.spec)).undefine(SCRATCH_USE)
