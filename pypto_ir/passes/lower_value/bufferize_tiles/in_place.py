"""Gives one buffer to the tiles that control flow merges, so that `t = t + u` in a loop takes one and not three.

Later passes cannot do this: to them, a tile that is made anew is not a later value of the carried one.
"""

from __future__ import annotations

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.structure import as_branch
from pypto_ir.dialects.system.control import ForOp, YieldOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import MakeTileOp
from pypto_ir.dialects.tile.movement import MoveOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import Buffers
from pypto_ir.passes.support.editing import program_ops


def share_between_arms(b: Buffers, kernel: KernelOp) -> None:
    """Give one buffer to the tiles that the arms of a branch make for one result. The planner would keep both live."""
    for branch in filter(as_branch, reversed(program_ops(kernel))):
        ends = [
            end for region in branch.regions for block in region.blocks if isinstance(end := block.last_op, YieldOp)
        ]
        if len(ends) < 2:
            continue
        for result in branch.results:
            tiles = [end.operands[result.index] for end in ends]
            if all(isinstance(it.owner, MakeTileOp) and branch.is_ancestor(it.owner) for it in tiles):
                b.anchor = branch
                shared = b.limited(b.emit(MakeTileOp, result.type).result, None)
                shared.name_hint = result.name_hint
                tiles = [b.redirected(it, shared) for it in tiles]
            if isinstance(result.type, TileType) and tiles[0] is tiles[1]:
                result.replace_all_uses_with(tiles[0])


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
