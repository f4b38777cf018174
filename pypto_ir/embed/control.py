"""Sections, loops and branches as `with` blocks, inside an xDSL `ImplicitBuilder`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar, cast

from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.control import ForOp, IfOp, SectionOp, YieldOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.embed.building import calling_line, constant, spelled
from pypto_ir.frontend.signature import is_integer
from pypto_ir.target import Core

_Op = TypeVar("_Op", bound=Operation)
_Given = TypeVar("_Given")
_Value = SSAValue | Operation


def section(core: str) -> AbstractContextManager[None]:
    """Run the ops made in this `with` block only on the "cube" or on the "vector" cores."""
    op = _placed(SectionOp(spelled(Core, core, "core"), [], Region(Block())), "section")
    return _filling(op, op.body, None)


def loop(start: _Value | int, stop: _Value | int, step: _Value | int = 1) -> AbstractContextManager[SSAValue]:
    """Repeat the ops made in this `with` block as `range` counts. The block gets the counter."""
    if is_integer(step) and step == 0:
        raise KernelValueError("a loop cannot step by 0; give a positive or a negative step")
    first, last, stride = (
        _typed(name, constant(cast(int, given)) if is_integer(given) else given, INDEX, "an int or an index value")
        for name, given in (("start", start), ("stop", stop), ("step", step))
    )
    op = _placed(ForOp(first, last, stride, [], Region(Block(arg_types=[INDEX]))), "loop")
    return _filling(op, op.body, op.body.block.args[0])


def branch(condition: _Value) -> AbstractContextManager[Operation]:
    """Run the ops made in this `with` block only if the condition holds. The block gets the op, for `otherwise`."""
    holds = _typed("condition", condition, i1, "an i1 value, such as that of an arith.CmpiOp")
    op = _placed(IfOp(holds, [], Region(Block()), Region(Block())), "branch")
    with ImplicitBuilder(op.otherwise):
        located(YieldOp(), op)
    return _filling(op, op.then, op)


def otherwise(choice: Operation) -> AbstractContextManager[None]:
    """Run the ops made in this `with` block only if the condition of a `branch` does not hold."""
    if not isinstance(choice, IfOp) or not isinstance(end := choice.otherwise.block.first_op, YieldOp):
        raise KernelValueError("otherwise needs a branch that has none yet; pass it `b` of `with branch(...) as b`")
    choice.otherwise.block.erase_op(end)
    return _filling(choice, choice.otherwise, None)


def _typed(name: str, given: object, kind: Attribute, expected: str) -> SSAValue:
    value = given.results[0] if isinstance(given, Operation) and len(given.results) == 1 else given
    if not isinstance(value, SSAValue) or value.type != kind:
        shown = f"a value of type {value.type}" if isinstance(value, SSAValue) else f"a {type(value).__name__}"
        raise KernelTypeError(f"`{name}` is {shown}; give {expected}")
    return value


def _placed(op: _Op, noun: str) -> _Op:
    if located(op, calling_line()).parent is None:
        raise KernelValueError(f"this {noun} has no block to go in; use it inside `with ImplicitBuilder(block)`")
    return op


@contextmanager
def _filling(op: Operation, region: Region, given: _Given) -> Iterator[_Given]:
    with ImplicitBuilder(region):
        yield given
        located(YieldOp(), op)
