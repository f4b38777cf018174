"""Semantics of `dialects.tile.elementwise`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pypto_ir.dialects.tile import elementwise as ops
from pypto_ir.sim.numerics import Array, convert, narrow, round_to_whole, widen, widened_scalar
from pypto_ir.sim.ops.arithmetic import divide, relu
from pypto_ir.sim.semantics import Machine, Move, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target import DType

_Formula = Callable[..., Array]
_Scalars = list[tuple[int, Array]]
"""Each with its place among the inputs."""

_FP32 = DType.FP32  # an enum's attribute is slow to look up
_FORMULAS: dict[type[ops.ElementwiseOp], _Formula] = {
    ops.AddOp: np.add,
    ops.SubOp: np.subtract,
    ops.MulOp: np.multiply,
    ops.DivOp: divide,
    ops.MaximumOp: np.maximum,
    ops.MinimumOp: np.minimum,
    ops.AndOp: np.bitwise_and,
    ops.OrOp: np.bitwise_or,
    ops.ShlOp: np.left_shift,
    ops.ShrOp: np.right_shift,
    ops.NotOp: np.invert,
    ops.AbsOp: np.abs,
    ops.NegOp: np.negative,
    ops.ReluOp: relu,
    ops.ExpOp: np.exp,
    ops.LogOp: np.log,
    ops.SqrtOp: np.sqrt,
    ops.RsqrtOp: lambda values: 1 / np.sqrt(values),
    ops.RecipOp: np.reciprocal,
}


def operand_values(given: TileView | float, like: TileView) -> Array:
    """A tile over the valid region of `like`, or a scalar in its dtype, in the form to compute in."""
    values: Array = given.read_widened(like.valid) if isinstance(given, TileView) else widened_scalar(given, like.dtype)
    return values


def write_converted(out: TileView, src: TileView, mode: ops.RoundMode) -> None:
    out.write(convert(src.area(*out.valid).read(), src.dtype, out.dtype, mode, saturate=out.dtype.is_int()))


@implements(*_FORMULAS)
def elementwise(machine: Machine, op: ops.ElementwiseOp, out: TileView, *inputs: TileView | float) -> None:
    areas, scalars = [], []
    for place, given in enumerate(inputs):
        if isinstance(given, TileView):
            areas.append(area := given.corner(out.valid))
            area.announce_read()
        else:
            scalars.append((place, widened_scalar(given, out.dtype)))
    out.valid_area.announce_write()
    make = partial(_computation, _FORMULAS[type(op)], scalars)
    make(out.valid_area, *areas)()
    if machine.recurs:
        machine.repeat(make, out.valid_area, *areas)


def _computation(formula: _Formula, scalars: _Scalars, out: Area, *inputs: Area) -> Move:
    if out.dtype is _FP32 and isinstance(formula, np.ufunc):
        arrays = [area.array for area in inputs if area.array is not None]
        if len(arrays) == len(inputs) and out.array is not None:
            return partial(formula, *_with(scalars, arrays), out=out.array)
    return lambda: out.poke(narrow(formula(*_with(scalars, [widen(it.peek(), it.dtype) for it in inputs])), out.dtype))


def _with(scalars: _Scalars, operands: list[Array]) -> list[Array]:
    for place, scalar in scalars:
        operands.insert(place, scalar)
    return operands


@implements(ops.XorOp)
def xor(machine: Machine, op: ops.XorOp, out: TileView, lhs: TileView, rhs: TileView | float, tmp: TileView) -> None:
    result = operand_values(lhs, out) ^ operand_values(rhs, out)
    tmp.poison(*(given.area(*out.valid) for given in (out, lhs, rhs) if isinstance(given, TileView)))
    out.write(result)


@implements(ops.CastOp)
def cast(machine: Machine, op: ops.CastOp, out: TileView, src: TileView) -> None:
    if src.dtype is out.dtype is DType.FP32 and op.mode is not ops.RoundMode.CAST_NONE:
        out.write(round_to_whole(src.read_widened(out.valid), op.mode))
    else:
        write_converted(out, src, op.mode)
