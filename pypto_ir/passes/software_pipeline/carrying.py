"""Carries new values through the loops and branches around an op, as if they were variables."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.dialects.locations import located
from pypto_ir.dialects.structure import ancestors, as_exit, as_loop, with_results

State = Sequence[SSAValue]


def carry(scope: Operation, initial: State, anchor: Operation, update: Callable[[State], State]) -> Operation:
    """Add variables to the loop `scope`, which `update` assigns at `anchor`. Return the loop that replaces it.

    Its last results are the final values. No exit may jump out of `scope`.
    """
    path = {*ancestors(anchor, below=scope), scope}

    def visit(block: Block, state: State) -> None:
        for op in list(block.ops):
            if op in path:
                state = extend(op, state).results[-len(state) :]
                continue
            state = update(state) if op is anchor else state
            for inner in op.walk():
                if inner.next_op is None and (leaving := as_exit(inner)) and leaving.destination in path:
                    inner.operands = [*inner.operands, *state]

    def extend(op: Operation, state: State) -> Operation:
        types = [value.type for value in state]
        if (loop := as_loop(op)) is not None:
            op.operands = [*op.operands, *state]
            state = [loop.body.insert_arg(kind, len(loop.body.args)) for kind in types]
        for region in op.regions:
            if not region.blocks:
                region.add_block(Block([located(scf.YieldOp(), op)]))
            visit(region.block, state)
        longer = with_results(op, [*op.result_types, *types])
        Rewriter.replace_op(op, longer, longer.results[: len(op.results)])
        return longer

    return extend(scope, initial)
