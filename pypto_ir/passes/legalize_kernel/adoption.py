"""Rewrite what embedders bring from `func` and `scf`, where the passes have no view of it."""

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.control import BreakOp, IfOp, LoopOp, YieldOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.passes.support.editing import (
    discard,
    insert_before,
    program_ops,
    replace,
    substitute,
    take_body,
    take_ops,
    undefined_before,
)


def adopt_functions(module: ModuleOp) -> None:
    """Turn each `func.func` with a body into a kernel. Its attributes, such as `sync = "complete"`, are settings."""
    for function in [op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks]:
        if len(function.body.blocks) > 1:
            raise refuse(function, "a kernel is a single block; use scf or system ops for control flow")
        if function.function_type.outputs:
            raise refuse(function, "a kernel returns nothing; store its results to a tensor")
        block = function.body.block
        if isinstance(block.last_op, func.ReturnOp):
            discard(block.last_op)
        names = [argument.name_hint or "" for argument in block.args]
        if "" in names or len(set(names)) < len(names):
            names = [f"arg{place}" for place in range(len(names))]
        kernel = KernelOp(function.sym_name.data, names, take_body(function))
        substitute(function, kernel)
        try:
            kernel.verify_()
        except VerifyException as error:
            raise refuse(kernel, str(error)) from None


def adopt_while_loops(kernel: KernelOp) -> None:
    for op in program_ops(kernel):
        if isinstance(op, scf.WhileOp):
            _adopt_while(op)


def _adopt_while(op: scf.WhileOp) -> None:
    after, body = op.after_region.block, take_body(op)
    test, repeat = body.block.last_op, after.last_op
    assert isinstance(test, scf.ConditionOp) and isinstance(repeat, scf.YieldOp)
    # A system.loop gives what it carries, so results of other types travel in places of their own.
    alike = op.operand_types == op.result_types
    no_results = [] if alike else undefined_before(op, op.result_types)
    unchanged = [] if alike else list(body.block.args)
    for value in no_results:
        body.block.insert_arg(value.type, len(body.block.args))
    go_on, stop = located(YieldOp(), test), located(BreakOp(*unchanged, *test.args), test)
    insert_before(test, IfOp(test.condition, [], Region(Block([go_on])), Region(Block([stop]))))
    for argument, value in zip(after.args, test.args, strict=True):
        argument.replace_all_uses_with(value)
    discard(test)
    body.block.add_ops(take_ops(after))
    substitute(repeat, YieldOp(*repeat.operands, *no_results))
    loop = insert_before(op, LoopOp([*op.arguments, *no_results], body))
    replace(op, loop.results[len(unchanged) :])
