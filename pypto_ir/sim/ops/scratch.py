"""What an instruction leaves in its scratch tile, and how to tell such poison from data."""

import numpy as np

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile.scratch import scratch_rule
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views import TileView

POISON = 0xFF
"""Every byte of a value that means nothing. It makes a NaN in the common float formats."""


def clobber(machine: Machine, op: Instruction, tmp: TileView | None, data: TileView) -> None:
    """Poison the part of `tmp` that the device overwrites. `data` is the operand that the op's rule is sized by.

    Call it once the result is computed and before it is written, since `tmp` may lie over an input or the result.
    """
    rule = scratch_rule(op, machine.target)
    need = None if rule is None else rule.need(data.dtype, data.valid)
    # The rule has already reported a tile that is too small.
    if tmp is not None and need is not None and need.fits(tmp.spec):
        poison = np.full((need.rows, need.dtype.nbytes(need.cols)), POISON, np.uint8).view(numpy_dtype(need.dtype))
        tmp.area(need.rows, need.cols, seen_as=need.seen_in(tmp.spec)).write(poison)


def holds_nan(tile: TileView, cols: slice = slice(None)) -> bool:
    """Tell whether these valid columns hold a NaN that is not poison, which kernels may compute on and then drop."""
    if not tile.dtype.is_float():
        return False
    values = tile.valid_area.peek()[:, cols]
    return bool((np.ascontiguousarray(values[np.isnan(values)]).view(np.uint8) != POISON).any())
