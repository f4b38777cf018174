"""Patterns that simplify loops, branches and scopes."""

from collections.abc import Iterable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto_ir.dialects.effects import may_divide_by_zero
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.structure import Jump, ancestors, as_branch, as_exit, as_loop, constant_of, constant_trips
from pypto_ir.dialects.system.control import ExitOp, ForOp, ScopeOp, SectionOp
from pypto_ir.dialects.system.kernel import KernelOp


def inline_body(op: Operation, body: Block, rewriter: PatternRewriter) -> None:
    """Replace an op by one of its blocks. If the block jumps elsewhere, erase the unreachable ops after it."""
    block, last = op.parent, body.last_op
    leaving = as_exit(last)
    assert block is not None and last is not None and leaving is not None
    rewriter.inline_block(body, InsertPoint.before(op))
    if leaving.destination is op:
        rewriter.erase(last)
        rewriter.replace(op, (), leaving.values)
    else:
        while (unreachable := block.last_op) is not last and unreachable is not None:
            rewriter.erase(unreachable)


def _decides_kind(op: Operation, dropped: Iterable[Operation]) -> bool:
    """Tell whether `dropped` holds a section that `legalize-kernel` still needs to decide the kernel's kind."""
    undecided = any(isinstance(around, KernelOp) and around.kind is None for around in ancestors(op))
    return undecided and any(isinstance(inner, SectionOp) for each in dropped for inner in each.walk())


def _dropped_by_inlining(op: Operation, body: Block | None) -> Iterator[Operation]:
    yield from (inner for region in op.regions for block in region.blocks if block is not body for inner in block.ops)
    if body is not None and (leaving := as_exit(body.last_op)) and leaving.destination is not op:
        following = op.next_op
        while following is not None:
            yield following
            following = following.next_op


class InlineConstantBranch(RewritePattern):
    """Replace a branch on a constant by the block that it takes."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (op.regions and (branch := as_branch(op))) or (condition := constant_of(branch.condition)) is None:
            return
        taken = branch.then if condition else branch.otherwise
        if _decides_kind(op, _dropped_by_inlining(op, taken)):
            return
        if taken is None:
            rewriter.erase(op)
        else:
            inline_body(op, taken, rewriter)


class InlineScope(RewritePattern):
    """Replace a scope that is never left early by its body."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (op.regions and isinstance(op, ScopeOp)):
            return
        body = op.body.block
        is_left_early = any(it.parent is not body and it.destination() is op for it in _exits_in(op))
        if not is_left_early and not _decides_kind(op, _dropped_by_inlining(op, body)):
            inline_body(op, body, rewriter)


class EraseLoopWithoutTrips(RewritePattern):
    """Replace a loop that never runs by its initial values."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.regions and (loop := as_loop(op)) and constant_trips(loop) == 0 and not _decides_kind(op, [op]):
            rewriter.replace(op, (), list(loop.inits))


class ForwardInvariantValues(RewritePattern):
    """Use the initial value in the place of a carried value that no trip changes."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (op.regions and op.results and (loop := as_loop(op))):
            return
        exits = [leaving for leaving in map(as_exit, op.walk()) if leaving and leaving.destination is op]
        for place, (init, carried) in enumerate(zip(loop.inits, loop.carried, strict=True)):
            changing = {leaving.jump for leaving in exits if leaving.values[place] not in (init, carried)}
            if Jump.REPEAT not in changing:
                rewriter.replace_all_uses_with(carried, init)
            if not changing:
                rewriter.replace_all_uses_with(op.results[place], init)


class ConvertToScfFor(RewritePattern):
    """Turn a loop that counts up and that nothing jumps out of into `scf.for`, which xDSL's passes know."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, ForOp) or (constant_of(op.step) or 0) <= 0 or may_divide_by_zero(op):
            return
        last = op.body.block.last_op
        assert last is not None
        for leaving in _exits_in(op):
            target = leaving.destination()
            if target is None or not op.is_ancestor(target) or (target is op and leaving is not last):
                return
        if (ending := as_exit(last)) and ending.jump is Jump.REPEAT:
            rewriter.replace(last, located(scf.YieldOp(*ending.values), last))
            loop = scf.ForOp(op.start, op.stop, op.step, op.inits, op.detach_region(op.body))
            loop.attributes.update(op.attributes)
            rewriter.replace(op, located(loop, op))


def _exits_in(op: Operation) -> Iterator[ExitOp]:
    return (inner for inner in op.walk() if inner.next_op is None and isinstance(inner, ExitOp))
