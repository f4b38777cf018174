"""Lets a loop update the tile that it carries in place, so that `t = t + u` takes one buffer and not three.

Only the front end can do this: to a pass, a tile that is made anew is not a later value of the carried one.
"""

from __future__ import annotations

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.system.control import ForOp, YieldOp
from pypto_ir.dialects.tile.descriptors import MakeTileOp
from pypto_ir.dialects.tile.movement import MoveOp


def update_in_place(entry: Block) -> None:
    for loop in [op for op in entry.walk() if isinstance(op, ForOp)]:
        for slot in range(len(loop.inits)):
            if _is_unshared(loop, slot, set()):
                _reuse(loop.body.block, slot)


def _reuse(body: Block, slot: int) -> None:
    end = body.last_op
    assert end is not None
    old, new = body.args[1 + slot], end.operands[slot]
    if not isinstance(made := new.owner, MakeTileOp) or not all(
        isinstance(use.operation, Instruction) for use in old.uses
    ):
        return
    writer = min((use.operation for use in new.uses), key=lambda op: _position(body, op))
    if not isinstance(writer, Instruction) or writer.parent is not body:
        return
    is_copy = isinstance(writer, MoveOp) and list(writer.operands) == [new, old]
    last_read = max((_position(body, use.operation) for use in old.uses), default=-1)
    if (is_copy or writer.replaceable_inputs()) and last_read <= _position(body, writer):
        if is_copy:
            Rewriter.erase_op(writer)
        elif old in writer.operands and old not in writer.replaceable_inputs():
            return
        Rewriter.replace_op(made, [], [old])


def _position(block: Block, op: Operation) -> int:
    ancestor = block.find_ancestor_op_in_block(op)
    assert ancestor is not None
    return block.get_operation_index(ancestor)


def _is_unshared(loop: ForOp, slot: int, assumed: set[tuple[ForOp, int]]) -> bool:
    """Tell whether each tile that enters this carried value of the loop has no other reference."""
    if (loop, slot) in assumed:
        return True
    assumed.add((loop, slot))
    ends = [block.last_op for op in loop.walk() for region in op.regions for block in region.blocks]
    if not all(isinstance(end, YieldOp) for end in ends):
        return False
    end = loop.body.block.last_op
    assert end is not None
    return _is_handed(loop.inits[slot], loop, assumed) and _is_handed(end.operands[slot], end, assumed)


def _is_handed(tile: SSAValue, taker: Operation, assumed: set[tuple[ForOp, int]]) -> bool:
    """Tell whether `taker` gets the only reference to the tile, which has no views and no later users."""
    block = tile.block if isinstance(tile, BlockArgument) else tile.owner.parent
    others = [use.operation for use in tile.uses if use.operation is not taker]
    if not isinstance(block, Block) or block is not taker.parent or list(taker.operands).count(tile) != 1:
        return False
    if not all(isinstance(op, Instruction) and _position(block, op) < _position(block, taker) for op in others):
        return False
    if isinstance(tile, BlockArgument):
        return isinstance(loop := block.parent_op(), ForOp) and _is_unshared(loop, tile.index - 1, assumed)
    assert isinstance(tile, OpResult)
    return _is_unshared(tile.op, tile.index, assumed) if isinstance(tile.op, ForOp) else isinstance(tile.op, MakeTileOp)
