"""The table of `pl.` names for each level, and the names that all levels have."""

from __future__ import annotations

from dataclasses import dataclass

from pypto_ir.frontend.builtin_table import BuiltinTable
from pypto_ir.frontend.value.arrays import Array, window
from pypto_ir.frontend.value.base import ValueTranslator, is_integer
from pypto_ir.frontend.value.placement import is_tile
from pypto_ir.frontend.values import (
    Range,
    Refusal,
    Value,
    check_step,
    constant,
    describe,
    range_bounds,
)

ANYWHERE, INCORE, CONTROL, HOST = BuiltinTable(), BuiltinTable(), BuiltinTable(), BuiltinTable()
"""The built-ins by where they are legal. `CONTROL` serves `@pl.jit` and `@pl.jit.host`, `HOST` only the latter."""


def spelled(name: str) -> str:
    return name if name.startswith("pld.") else f"pl.{name}"


class Unrolled(Range):
    """A loop whose counter is a constant on each trip."""


def _bounds(bounds: tuple[Value, ...]) -> tuple[Value, ...]:
    start, stop, step = range_bounds(bounds)
    for bound in bounds:
        if not is_integer(bound):
            raise Refusal(f"a bound is {describe(bound)}; pass integers")
    check_step(step)
    return start, stop, step


@ANYWHERE("range", "parallel")
def counted(tr: ValueTranslator, *bounds: Value) -> Range:
    return Range(None, _bounds(bounds))


@ANYWHERE("pipeline")
def pipelined(tr: ValueTranslator, *bounds: Value, stage: Value) -> Range:
    if type(stage) is not int or stage < 1:
        raise Refusal(f"`stage` is {describe(stage)}; pass a positive integer")
    return Range(stage, _bounds(bounds))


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
    if not isinstance(tensor, Array) and not is_tile(tensor):
        raise Refusal(f"{describe(tensor)} has no axes; pass a tensor or a tile")
    shape, axis = tr.attribute(tensor, "shape"), constant(axis, "`axis`")
    if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        raise Refusal(f"the shape {list(shape)} has no axis {describe(axis)}; use 0 to {len(shape) - 1}")
    return shape[axis]


@dataclass(frozen=True)
class CommContext:
    description = "a communication context"


@ANYWHERE("pld.get_comm_ctx")
def get_comm_ctx(tr: ValueTranslator, dist_tensor: Value) -> CommContext:
    window(dist_tensor, "dist_tensor")
    return CommContext()
