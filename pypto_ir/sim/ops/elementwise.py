"""Semantics of `dialects.tile.elementwise`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pypto_ir.dialects.tile import elementwise as ops
from pypto_ir.sim.numerics import Array, narrow, widen, widened_scalar
from pypto_ir.sim.ops.arithmetic import divide, keeping_nans, relu, warn_of_zero_divisors
from pypto_ir.sim.ops.conversions import write_converted
from pypto_ir.sim.ops.scratch import clobber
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
    ops.ExpOp: partial(keeping_nans, np.exp),
    ops.LogOp: partial(keeping_nans, np.log),
    ops.SqrtOp: np.sqrt,
    ops.RsqrtOp: lambda values: 1 / np.sqrt(values),
    ops.RecipOp: np.reciprocal,
}
_PARTIAL_ON_INTEGERS = frozenset({ops.DivOp, ops.ShlOp, ops.ShrOp})
"""The ops whose result is not defined for every integer `rhs`."""


def operand_values(given: TileView | float, like: TileView) -> Array:
    """A tile over the valid region of `like`, or a scalar in its dtype, in the form to compute in."""
    values: Array = given.read_widened(like.valid) if isinstance(given, TileView) else widened_scalar(given, like.dtype)
    return values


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
    is_partial = type(op) in _PARTIAL_ON_INTEGERS and out.dtype.is_int()
    if is_partial and 0 not in out.valid:
        _warn_if_undefined(machine, op, scalars[0][1] if scalars else areas[1].peek(), out.dtype.width)
    make(out.valid_area, *areas)()
    # A repeat cannot report, so it is not offered where the data decide about a warning.
    if machine.recurs and (scalars or not is_partial):
        machine.repeat(make, out.valid_area, *areas)


def _warn_if_undefined(machine: Machine, op: ops.ElementwiseOp, rhs: Array, width: int) -> None:
    if isinstance(op, ops.DivOp):
        warn_of_zero_divisors(machine, rhs)
    elif np.any((rhs < 0) | (rhs >= width)):
        cause = f"a shift count is outside 0 to {width - 1}, where the device's result is not defined"
        machine.warn("unsettled", f"{cause}; limit the counts")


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
    clobber(machine, op, tmp, out)
    out.write(result)


@implements(ops.CastOp)
def cast(machine: Machine, op: ops.CastOp, out: TileView, src: TileView) -> None:
    write_converted(machine, out, src, op.mode)
