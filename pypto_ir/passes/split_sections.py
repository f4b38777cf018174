"""split-sections: one program for each kind of core."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter, RewritePattern
from xdsl.transforms.canonicalization_patterns.arith import SelectConstPattern

from pypto_ir.diagnostics import collect_remarks, collect_warnings
from pypto_ir.dialects.canonicalization.arithmetic import FoldIntegers, integer_constant
from pypto_ir.dialects.canonicalization.control_flow import (
    EraseLoopWithoutTrips,
    InlineConstantBranch,
    InlineScope,
    inline_body,
)
from pypto_ir.dialects.canonicalization.dead_values import remove_dead_values
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.pipe import SignalOp
from pypto_ir.dialects.structure import is_unbounded_loop
from pypto_ir.dialects.system.control import ReturnOp, SectionOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp, SyncMode, kernels
from pypto_ir.dialects.system.scalars import BlockIdxOp, BlockOp, ChooseOp, SubblockIdxOp, SubblockNumOp, UndefinedOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.insert_cross_sync import InsertCrossSyncPass
from pypto_ir.passes.support.editing import decided_kind, discard, take_ops
from pypto_ir.passes.support.rewriting import apply_patterns
from pypto_ir.target import Core, KernelKind


@dataclass(frozen=True)
class SplitSectionsPass(ModulePass):
    """Give each kind of core its own copy of a kernel, with only what that core needs."""

    name = "split-sections"

    check_signals: bool = True
    """Refuse a kernel that still needs `insert-cross-sync`, which cannot work on a split one."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        whole = [kernel for kernel in adopted_kernels(op) if not kernel.cores()]
        if self.check_signals and any(kernel.setting("sync") is not SyncMode.keep for kernel in whole):
            _require_signals(ctx, op)
        for kernel in whole:
            _split(kernel)


def _require_signals(ctx: Context, module: ModuleOp) -> None:
    """A kernel may need no signal, so only a trial on a copy shows whether the pass has run."""
    trial = module.clone()
    with collect_remarks(), collect_warnings():
        InsertCrossSyncPass().apply(ctx, trial)
    for kernel, synchronised in zip(kernels(module), kernels(trial), strict=True):
        if _count_signals(synchronised) > _count_signals(kernel):
            raise refuse(kernel, "the kernel's cores need signals, and have none yet; run insert-cross-sync first")


def _count_signals(kernel: KernelOp) -> int:
    return sum(isinstance(op, SignalOp) for op in kernel.walk())


def _split(kernel: KernelOp) -> None:
    kind, body = decided_kind(kernel), kernel.body.block
    blocks = [_copy(body, core, {}, Block()) for core in kind.cores[:-1]]
    blocks.append(Block(take_ops(body)))
    for core, block in zip(kind.cores, blocks, strict=True):
        program = located(CoreOp(core, Region(block)), kernel)
        body.add_op(program)
        paired = kind is KernelKind.hybrid and core is Core.vector
        specializer = _Specializer(core, kernel.target.vector_cores_per_block if paired else 1)
        apply_patterns(program.body, specializer)
        if isinstance(block.last_op, ReturnOp):
            discard(block.last_op)
        remove_dead_values(program.body, keep=specializer.own_loops.__contains__)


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


class _Specializer(RewritePattern):
    """Resolve what depends on the kind of core: its sections and ids. Then fold what those decide."""

    def __init__(self, core: Core, subblocks: int) -> None:
        self._core, self._subblocks = core, subblocks
        control = [InlineConstantBranch(), EraseLoopWithoutTrips(), InlineScope()]
        patterns = [FoldIntegers(), SelectConstPattern(), *control]
        self._folding = GreedyRewritePatternApplier(patterns, dce_enabled=False)
        self.own_loops: set[Operation] = set()
        """The loops in this core's sections, which stay even if empty. A shared loop may end only on the other core."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (op.regions or op.results):
            return
        if isinstance(op, SectionOp) and op.core is self._core:
            self.own_loops.update(filter(is_unbounded_loop, op.walk()))
            inline_body(op, op.body.block, rewriter)
        elif isinstance(op, SectionOp):
            undefined = [UndefinedOp(result_types=[kind]) for kind in op.result_types]
            rewriter.replace(op, undefined, [each.result for each in undefined])
        elif isinstance(op, BlockIdxOp):
            rewriter.replace(op, self._block_idx())
        elif isinstance(op, SubblockNumOp):
            rewriter.replace(op, integer_constant(self._subblocks))
        elif isinstance(op, SubblockIdxOp) and self._subblocks == 1:
            rewriter.replace(op, integer_constant(0))
        elif isinstance(op, ChooseOp) and (chosen := op.fold()):
            rewriter.replace(op, (), chosen)
        else:
            self._folding.match_and_rewrite(op, rewriter)

    def _block_idx(self) -> list[Operation]:
        block = BlockOp()
        if self._subblocks == 1:
            return [block]
        count, subblock = integer_constant(self._subblocks), SubblockIdxOp()
        first = arith.MuliOp(block, count)
        return [block, count, first, subblock, arith.AddiOp(first, subblock)]
