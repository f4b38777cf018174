"""Terminators that MLIR's text may leave out."""

from xdsl.ir import Block, Operation, Region
from xdsl.traits import IsTerminator


def terminated(region: Region, terminator: type[Operation]) -> Region:
    """End a region that has just been parsed with a terminator of no operands, unless it has one."""
    if region.last_block is None:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator, value_if_unregistered=False):
        block.add_op(terminator.create())
    return region
