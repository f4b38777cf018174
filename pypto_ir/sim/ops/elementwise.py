"""Semantics of `dialects.tile.elementwise`."""

from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.tile import elementwise as ops
from pypto_ir.sim.numerics import Array, narrow, widened_scalar
from pypto_ir.sim.ops.arithmetic import divide, relu, warn_of_zero_divisors
from pypto_ir.sim.ops.conversions import write_converted
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType

_Formula = Callable[..., Array]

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
_PARTIAL_ON_INTEGERS = frozenset({ops.DivOp, ops.ShlOp, ops.ShrOp})
"""The ops whose result is not defined for every integer `rhs`."""


def operand_values(given: TileView | float, like: TileView) -> Array:
    """A tile over the valid region of `like`, or a scalar in its dtype, in the form to compute in."""
    values: Array = given.read_widened(like.valid) if isinstance(given, TileView) else widened_scalar(given, like.dtype)
    return values


@implements(*_FORMULAS)
def elementwise(machine: Machine, op: ops.ElementwiseOp, out: TileView, *inputs: TileView | float) -> None:
    operands, formula, result = [operand_values(given, out) for given in inputs], _FORMULAS[type(op)], out.valid_area
    if type(op) in _PARTIAL_ON_INTEGERS and out.dtype.is_int() and 0 not in out.valid:
        _warn_if_undefined(machine, op, operands[1], out.dtype.width)
    if out.dtype is _FP32 and isinstance(formula, np.ufunc) and result.array is not None:
        result.announce_write()
        formula(*operands, out=result.array)
    else:
        result.write(narrow(formula(*operands), out.dtype))


def _warn_if_undefined(machine: Machine, op: ops.ElementwiseOp, rhs: Array, width: int) -> None:
    if isinstance(op, ops.DivOp):
        warn_of_zero_divisors(machine, rhs)
    elif np.any((rhs < 0) | (rhs >= width)):
        cause = f"a shift count is outside 0 to {width - 1}, where the device's result is not defined"
        machine.warn("unsettled", f"{cause}; limit the counts")


@implements(ops.XorOp)
def xor(machine: Machine, op: ops.XorOp, out: TileView, lhs: TileView, rhs: TileView | float, tmp: TileView) -> None:
    result = operand_values(lhs, out) ^ operand_values(rhs, out)
    clobber(machine, op, tmp, out)
    out.write(result)


@implements(ops.CastOp)
def cast(machine: Machine, op: ops.CastOp, out: TileView, src: TileView) -> None:
    write_converted(machine, out, src, op.mode, op.saturate)
