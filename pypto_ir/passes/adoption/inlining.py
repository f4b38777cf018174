"""Inline `func.call`."""

from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import CallSiteLoc
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.parsing import MAX_NESTING
from pypto_ir.dialects.structure import ancestors
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes.support.editing import discard, replace

MAX_INLINED_OPS = 100_000


def calls_in(root: Operation | Block) -> list[func.CallOp]:
    return [op for op in root.walk() if isinstance(op, func.CallOp)]


def inline_calls(caller: Operation, functions: Mapping[str, func.FuncOp]) -> set[func.FuncOp]:
    """Replace each call under `caller` with a copy of its callee's body, and return the callees."""
    inlined: set[func.FuncOp] = set()
    pending: list[tuple[func.CallOp, tuple[Operation, ...]]] = [(call, (caller,)) for call in calls_in(caller)[::-1]]
    added = 0
    while pending:
        call, stack = pending.pop()
        callee = _callee(call, functions, stack)
        inlined.add(callee)
        body = _copy_body(callee, call)
        if (added := added + sum(1 for _ in body.walk())) > MAX_INLINED_OPS:
            raise refuse(caller, f"inlining adds over {MAX_INLINED_OPS:,} ops; put repeated calls in a loop")
        pending += [(inner, (*stack, callee)) for inner in calls_in(body)[::-1]]
        assert body.last_op is not None
        results = list(body.last_op.operands)
        discard(body.last_op)
        Rewriter.inline_block(body, InsertPoint.before(call))
        replace(call, results)
    if inlined:  # an op that is legal in a function, such as system.return, may not be legal where the call was
        verify_module(caller)
    return inlined


def _callee(call: func.CallOp, functions: Mapping[str, func.FuncOp], stack: tuple[Operation, ...]) -> func.FuncOp:
    name = call.callee.root_reference.data
    callee = functions.get(name)
    if callee is None or not callee.body.blocks:
        raise refuse(call, f"@{name} has no body to inline, and a kernel cannot call out; define it in this module")
    if callee in stack:
        raise refuse(call, f"this call of @{name} is recursive, so it cannot be inlined; use a loop")
    if len(callee.body.blocks) > 1 or not isinstance(callee.body.block.last_op, func.ReturnOp):
        raise refuse(call, f"@{name} is not one block that ends in func.return; use scf ops for its control flow")
    if len(stack) + sum(1 for _ in ancestors(call)) > MAX_NESTING:
        raise refuse(call, f"calls and regions are nested more than {MAX_NESTING} deep here; flatten them")
    return callee


def _copy_body(callee: func.FuncOp, call: func.CallOp) -> Block:
    values: dict[SSAValue, SSAValue] = dict(zip(callee.body.block.args, call.arguments, strict=True))
    body = Block([op.clone(values) for op in callee.body.block.ops])
    for op in body.walk():
        op.location = CallSiteLoc(op.location, call.location)
    return body
