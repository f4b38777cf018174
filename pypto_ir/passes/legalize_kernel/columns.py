"""Lets an elementwise op take `[n, 1]` columns with no address, which an author cannot redeclare as rows."""

from xdsl.dialects.builtin import UnitAttr

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.elementwise import ElementwiseOp
from pypto_ir.dialects.tile.streaming import AS_ROWS
from pypto_ir.passes.support.editing import program_ops


def mark_columns(kernel: KernelOp) -> None:
    """Mark the ops whose columns are to be read as rows. A view would hide their exact effects from the planner."""
    ops = [op for op in program_ops(kernel) if isinstance(op, ElementwiseOp) and op.takes_columns()]
    if not ops:
        return
    origins = Origins(kernel)
    for op in ops:
        tiles = (tile for _, value in op.memory_operands() for tile in allocations_of(value, origins))
        if any(tile.slot_addresses() is None for tile in tiles):
            op.attributes[AS_ROWS] = UnitAttr()
