"""Semantics of `dialects.tile.reduction`."""

from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.tile import reduction as ops
from pypto_ir.sim.numerics import Array
from pypto_ir.sim.ops.arithmetic import divide
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView

_FOLDS: dict[type[ops.ReduceOp], np.ufunc] = {ops.ReduceSumOp: np.add, ops.ReduceMaxOp: np.maximum}
_EXPANSIONS: dict[type[ops.ExpandOp], Callable[[Array, Array], Array]] = {
    ops.ExpandSubOp: np.subtract,
    ops.ExpandDivOp: divide,
}


@implements(*_FOLDS)
def reduce(machine: Machine, op: ops.ReduceOp, out: TileView, src: TileView, tmp: TileView) -> None:
    if 0 in src.valid:
        return
    result = _FOLDS[type(op)].reduce(src.read_widened(src.valid), axis=1 - op.dim, keepdims=True)
    tmp.poison(src.valid_area, out.area(*result.shape))
    out.write_narrowed(result)


@implements(*_EXPANSIONS)
def expand(machine: Machine, op: ops.ExpandOp, out: TileView, src: TileView, scalar: TileView) -> None:
    line = scalar.read_widened((1, out.valid_cols) if op.dim else (out.valid_rows, 1))
    out.write_narrowed(_EXPANSIONS[type(op)](src.read_widened(out.valid), line))
