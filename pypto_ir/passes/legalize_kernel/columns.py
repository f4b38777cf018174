"""Lets an elementwise op take `[n, 1]` columns with no address, which an author cannot redeclare as rows."""

from xdsl.dialects.builtin import UnitAttr

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import MakeTileOp, SetValidShapeOp, ValidDimOp
from pypto_ir.dialects.tile.elementwise import AddOp, ElementwiseOp, MulOp, ReluOp
from pypto_ir.dialects.tile.fused import FusedMulAddOp, FusedMulAddReluOp, MulAddDstOp
from pypto_ir.dialects.tile.streaming import AS_ROWS
from pypto_ir.passes.support.editing import discard, insert_before, program_ops


def mark_columns(kernel: KernelOp) -> None:
    """Mark the ops whose columns are to be read as rows. A view would hide their exact effects from the planner."""
    ops = [op for op in program_ops(kernel) if isinstance(op, ElementwiseOp) and op.takes_columns()]
    if not ops:
        return
    origins = Origins(kernel)
    for op in ops:
        tiles = (tile for _, value in op.memory_operands() for tile in allocations_of(value, origins))
        if any(tile.slot_addresses() is None for tile in tiles):
            for step in _without_overwriting(op, origins):
                step.attributes[AS_ROWS] = UnitAttr()


def _without_overwriting(op: ElementwiseOp, origins: Origins) -> list[ElementwiseOp]:
    """Replace a multiply-add by the steps of its documented formula, and return the ops that remain.

    On rows the device overwrites the first factor. It has no form for columns, so nothing obliges us to do the same.
    """
    if isinstance(op, MulAddDstOp):
        factors, addend = (op.lhs, op.rhs), op.out
    elif isinstance(op, FusedMulAddOp):
        factors, addend = (op.lhs, op.out), op.rhs
    elif isinstance(op, FusedMulAddReluOp):
        factors, addend = (op.a, op.out), op.b
    else:
        return [op]
    product = op.out
    if not set(allocations_of(addend, origins)).isdisjoint(allocations_of(op.out, origins)):
        product = insert_before(op, MakeTileOp(result_types=[op.out.type])).result
        insert_before(op, SetValidShapeOp(product, [insert_before(op, ValidDimOp(op.out, 0)).result, 1]))
    steps: list[ElementwiseOp] = [MulOp(product, *factors), AddOp(op.out, product, addend)]
    if isinstance(op, FusedMulAddReluOp):
        steps.append(ReluOp(op.out, op.out))
    for step in steps:
        insert_before(op, step)
    discard(op)
    return steps
