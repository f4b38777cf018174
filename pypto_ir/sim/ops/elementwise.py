"""Semantics of `dialects.tile.elementwise`."""

from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.tile import elementwise as ops
from pypto_ir.sim.numerics import Array, convert, widened_scalar
from pypto_ir.sim.ops.arithmetic import divide, relu
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView

_FORMULAS: dict[type[ops.ElementwiseOp], Callable[..., Array]] = {
    ops.AddOp: np.add,
    ops.SubOp: np.subtract,
    ops.MulOp: np.multiply,
    ops.DivOp: divide,
    ops.MaximumOp: np.maximum,
    ops.ReluOp: relu,
    ops.ExpOp: np.exp,
}


@implements(*_FORMULAS)
def elementwise(machine: Machine, op: ops.ElementwiseOp, out: TileView, *inputs: TileView | float) -> None:
    values = [
        given.read_widened(out.valid) if isinstance(given, TileView) else widened_scalar(given, out.dtype)
        for given in inputs
    ]
    out.write_narrowed(_FORMULAS[type(op)](*values))


@implements(ops.CastOp)
def cast(machine: Machine, op: ops.CastOp, out: TileView, src: TileView) -> None:
    out.write(convert(src.area(*out.valid).read(), src.dtype, out.dtype, op.mode, saturate=out.dtype.is_int()))
