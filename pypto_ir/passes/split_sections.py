"""split-sections: one program for each kind of core."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.control import ReturnOp, SectionOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp, kernels
from pypto_ir.dialects.system.scalars import BlockIdxOp, BlockOp, SubblockIdxOp, SubblockNumOp
from pypto_ir.passes.support.dead_code import remove_dead_code, unbounded_loops
from pypto_ir.passes.support.editing import (
    decided_kind,
    discard,
    insert_before,
    integer_constant,
    replace,
    take_ops,
    undefined_before,
)
from pypto_ir.passes.support.folding import Folder, inline_body, replace_with_index
from pypto_ir.target import Core, KernelKind


@dataclass(frozen=True)
class SplitSectionsPass(ModulePass):
    """Give each kind of core its own copy of a kernel, with only what that core needs."""

    name = "split-sections"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            if not kernel.cores():
                _split(kernel)


def _split(kernel: KernelOp) -> None:
    kind, body = decided_kind(kernel), kernel.body.block
    blocks = [_copy(body, core, {}, Block()) for core in kind.cores[:-1]]
    blocks.append(Block(take_ops(body)))
    for core, block in zip(kind.cores, blocks, strict=True):
        program = located(CoreOp(core, Region(block)), kernel)
        body.add_op(program)
        paired = kind is KernelKind.hybrid and core is Core.vector
        specializer = _Specializer(core, kernel.target.vector_cores_per_block if paired else 1)
        specializer.fold(block)
        if isinstance(block.last_op, ReturnOp):
            discard(block.last_op)
        remove_dead_code(program, keep=specializer.own_loops)


def _copy(source: Block, core: Core, copies: dict[SSAValue, SSAValue], target: Block) -> Block:
    """Clone in one sweep, leaving the other core's sections empty."""
    for op in source.ops:
        copy = op.clone_without_regions(copies)
        target.add_op(copy)
        if isinstance(op, SectionOp) and op.core is not core:
            continue
        for region, new_region in zip(op.regions, copy.regions, strict=True):
            for block in region.blocks:
                new_block = Block(arg_types=block.arg_types)
                for old, new in zip(block.args, new_block.args, strict=True):
                    copies[old], new.name_hint = new, old.name_hint
                new_region.add_block(_copy(block, core, copies, new_block))
    return target


class _Specializer(Folder):
    def __init__(self, core: Core, subblocks: int) -> None:
        super().__init__()
        self._core, self._subblocks = core, subblocks
        self.own_loops: set[Operation] = set()
        """A shared loop may end only on the other core, so only those in this core's sections are kept."""

    def rewrite(self, op: Operation) -> bool:
        if isinstance(op, SectionOp):
            if op.core is self._core:
                self.own_loops.update(unbounded_loops(op))
                inline_body(op, op.body.block)
            else:
                replace(op, undefined_before(op, op.result_types))
        elif isinstance(op, BlockIdxOp):
            replace(op, [self._block_idx(op)])
        elif isinstance(op, SubblockNumOp):
            replace_with_index(op, self._subblocks)
        elif isinstance(op, SubblockIdxOp) and self._subblocks == 1:
            replace_with_index(op, 0)
        else:
            return super().rewrite(op)
        return True

    def _block_idx(self, op: BlockIdxOp) -> SSAValue:
        block = insert_before(op, BlockOp()).result
        if self._subblocks == 1:
            return block
        count = insert_before(op, integer_constant(self._subblocks))
        first = insert_before(op, arith.MuliOp(block, count))
        return insert_before(op, arith.AddiOp(first, insert_before(op, SubblockIdxOp()))).result
