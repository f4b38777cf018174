"""The table of `pl.` names for each level, and the names that all levels have."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

from pypto_ir.dialects.value.types import is_value
from pypto_ir.frontend import scalars
from pypto_ir.frontend.builtin_table import BuiltinTable
from pypto_ir.frontend.value.arrays import dtype_from, tensor_of, window
from pypto_ir.frontend.value.base import Unrolled, ValueTranslator, is_integer
from pypto_ir.frontend.value.terms import Index
from pypto_ir.frontend.values import (
    Range,
    Refusal,
    Value,
    check_step,
    constant,
    describe,
    range_bounds,
)
from pypto_ir.target import DType

ANYWHERE, INCORE, CONTROL, HOST = BuiltinTable(), BuiltinTable(), BuiltinTable(), BuiltinTable()
"""The built-ins by where they are legal. `CONTROL` serves `@pl.jit` and `@pl.jit.host`, `HOST` only the latter."""


def spelled(name: str) -> str:
    return name if name.startswith("pld.") else f"pl.{name}"


def _bounds(bounds: tuple[Value, ...]) -> tuple[Value, ...]:
    start, stop, step = range_bounds(bounds)
    for bound in bounds:
        if not is_integer(bound):
            raise Refusal(f"a bound is {describe(bound)}; pass integers")
    check_step(step)
    return start, stop, step


@ANYWHERE("range", "parallel")
def counted(tr: ValueTranslator, *bounds: Value, chunk: Value = None) -> Range:
    """Return a loop's range. `chunk` groups trips for the device's scheduler, and changes no result."""
    return Range(None, _bounds(bounds))


@ANYWHERE("pipeline")
def pipelined(tr: ValueTranslator, *bounds: Value, stage: Value) -> Range:
    if type(stage) is not int or stage < 1:
        raise Refusal(f"`stage` is {describe(stage)}; pass a positive integer")
    tr.stages = max(tr.stages, stage)
    return Range(None, _bounds(bounds))


@ANYWHERE("unroll")
def unrolled(tr: ValueTranslator, *bounds: Value) -> Range:
    return Unrolled(None, constant(_bounds(bounds), "each bound"))


@ANYWHERE("yield_")
def yield_(tr: ValueTranslator, *values: Value) -> Value:
    return values[0] if len(values) == 1 else values


@ANYWHERE("while_", "cond")
def misplaced_while(tr: ValueTranslator, *_: Value, init_values: Value = ()) -> None:
    raise Refusal("this is out of place; write `for (x,) in pl.while_(init_values=(...)):`, and pl.cond first in it")


@ANYWHERE("dim")
def dim(tr: ValueTranslator, tensor: Value, axis: Value) -> Value:
    if tensor_of(tensor) is None and not is_value(tensor):
        raise Refusal(f"{describe(tensor)} has no axes; pass a tensor or a tile")
    shape, axis = tr.shape_of(tensor), constant(axis, "`axis`")
    if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        raise Refusal(f"a shape of {len(shape)} axes has no axis {describe(axis)}; use 0 to {len(shape) - 1}")
    return shape[axis]


def _extreme(which: str, tr: ValueTranslator, lhs: Value, rhs: Value, *more: Value) -> Value:
    if not all(map(scalars.is_number, (lhs, rhs, *more))):
        raise Refusal(f"this takes scalars; for tiles use pl.{which}imum or pl.row_{which}")
    return reduce(partial(tr.binary, which), (rhs, *more), lhs)


ANYWHERE("min")(partial(_extreme, "min"))
ANYWHERE("max")(partial(_extreme, "max"))


@ANYWHERE("const")
def const(tr: ValueTranslator, value: Value, dtype: Value) -> Value:
    return tr.apply("cast", constant(value, "the value"), dtype)


def scalar_dtype(dtype: Value) -> DType:
    return DType.INT64 if dtype is Index.INDEX else dtype_from(dtype)


@ANYWHERE("prefetch.make_context", "prefetch.async_prefetch", "prefetch.session", "prefetch.wait")
@ANYWHERE("dump_tag", "func_attr", "static_print")
def hint(tr: ValueTranslator, *_: Value, **__: Value) -> None:
    """Accept a hint to the device's cache, compiler or debugger, which changes no result."""


@ANYWHERE("static_assert")
def static_assert(tr: ValueTranslator, condition: Value, msg: Value = "the condition is false") -> None:
    if not constant(condition, "the condition"):
        raise Refusal(f"{msg}; change the constants that it tests")


@dataclass(frozen=True)
class CommContext:
    description = "a communication context"


@ANYWHERE("pld.get_comm_ctx")
def get_comm_ctx(tr: ValueTranslator, dist_tensor: Value) -> CommContext:
    window(dist_tensor, "dist_tensor")
    return CommContext()
