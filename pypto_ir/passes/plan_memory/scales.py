"""Pairs MX scale tiles with their operands, whose addresses decide theirs."""

from xdsl.ir import Operation

from pypto_ir.analysis.allocations import allocations_of, slot_count
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.tile.descriptors import AllocationOp

FIX = "give each operand one scale tile, or a group of as many, or give them all addresses"


def operands_of_scales(ops: list[Operation], origins: Origins) -> dict[AllocationOp, AllocationOp]:
    """Map each scale tile to its operand, where either has no address. Groups pair slot by slot."""
    found: dict[AllocationOp, AllocationOp] = {}
    for op in ops:
        for pair in op.scaled_operands() if isinstance(op, Instruction) else ():
            operands, scales = (allocations_of(value, origins) for value in pair)
            if all(tile.slot_addresses() is not None for tile in operands | scales):
                continue
            if len(operands) != 1:
                raise refuse(op, f"an operand of this may be several tiles, so its scales cannot be placed; {FIX}")
            (operand,) = operands
            for scale in scales:
                if found.setdefault(scale, operand) is not operand or slot_count(scale) != slot_count(operand):
                    raise refuse(op, f"a scale tile of this would need the addresses of several operands; {FIX}")
    return found
