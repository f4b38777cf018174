"""Semantics of `dialects.tile.reduction`."""

from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.tile import reduction as ops
from pypto_ir.sim.numerics import Array, narrow
from pypto_ir.sim.ops.arithmetic import divide
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView


def _sum(src: TileView, dim: int) -> Array:
    values = src.read_widened(src.valid)
    if dim == 0:
        return np.add.reduce(values, axis=1, keepdims=True)
    # The device adds rows to the first in pairs and rounds at each step, which shows in 16-bit floats.
    paired = 1 + (len(values) - 1) // 2 * 2
    terms = np.concatenate([values[:1], values[1:paired:2] + values[2:paired:2], values[paired:]])
    return np.add.reduce(narrow(terms, src.dtype), axis=0, keepdims=True)


def _along(function: Callable[..., Array]) -> Callable[[TileView, int], Array]:
    return lambda src, dim: function(src.read_widened(src.valid), axis=1 - dim, keepdims=True)


_FOLDS: dict[type[ops.ReduceOp], Callable[[TileView, int], Array]] = {
    ops.ReduceSumOp: _sum,
    ops.ReduceMaxOp: _along(np.maximum.reduce),
    ops.ReduceMinOp: _along(np.minimum.reduce),
    ops.ArgMaxOp: _along(np.argmax),
    ops.ArgMinOp: _along(np.argmin),
}
_EXPANSIONS: dict[type[ops.ExpandOp], Callable[[Array, Array], Array]] = {
    ops.ExpandAddOp: np.add,
    ops.ExpandSubOp: np.subtract,
    ops.ExpandMulOp: np.multiply,
    ops.ExpandDivOp: divide,
    ops.ExpandMaxOp: np.maximum,
    ops.ExpandMinOp: np.minimum,
}


@implements(*_FOLDS)
def reduce(machine: Machine, op: ops.ReduceOp, out: TileView, src: TileView, tmp: TileView) -> None:
    if 0 in src.valid:
        return
    result = _FOLDS[type(op)](src, op.dim)
    tmp.poison(src.valid_area, out.area(*result.shape))
    out.write_narrowed(result)


def _line_shape(out: TileView, dim: int) -> tuple[int, int]:
    return (1, out.valid_cols) if dim else (out.valid_rows, 1)


@implements(ops.BroadcastOp)
def broadcast(machine: Machine, op: ops.BroadcastOp, out: TileView, src: TileView) -> None:
    out.write(np.broadcast_to(src.area(*_line_shape(out, op.dim)).read(), out.valid))


@implements(*_EXPANSIONS)
def expand(machine: Machine, op: ops.ExpandOp, out: TileView, src: TileView, scalar: TileView) -> None:
    width = scalar.valid_cols
    if op.dim == 0 and width > 1 and width == ops.block_columns(scalar.spec):
        line = scalar.read_widened((out.valid_rows, width))[:, np.arange(out.valid_cols) % width]
    else:
        line = scalar.read_widened(_line_shape(out, op.dim))
    out.write_narrowed(_EXPANSIONS[type(op)](src.read_widened(out.valid), line))
