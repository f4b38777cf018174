"""Semantics of `dialects.tile.selection`."""

import numpy as np

from pypto_ir.dialects.tile.selection import CompareMode, CompareOp, SelectOp, mask_shape
from pypto_ir.sim.numerics import numpy_dtype, stored_scalar
from pypto_ir.sim.ops.elementwise import operand_values
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView

_RELATIONS: dict[CompareMode, np.ufunc] = {
    CompareMode.EQ: np.equal,
    CompareMode.NE: np.not_equal,
    CompareMode.LT: np.less,
    CompareMode.LE: np.less_equal,
    CompareMode.GT: np.greater,
    CompareMode.GE: np.greater_equal,
}


@implements(CompareOp)
def compare(machine: Machine, op: CompareOp, out: TileView, lhs: TileView, rhs: TileView | float) -> None:
    if 0 in lhs.valid:
        return
    rows, words = mask_shape(lhs.valid, out.dtype)
    bits = np.zeros((rows, words * out.dtype.width), np.bool_)
    bits[:, : lhs.valid_cols] = _RELATIONS[op.mode](operand_values(lhs, lhs), operand_values(rhs, lhs))
    out.write(np.packbits(bits, axis=1, bitorder="little").view(numpy_dtype(out.dtype)))


@implements(SelectOp)
def select(
    machine: Machine, op: SelectOp, out: TileView, mask: TileView, lhs: TileView, rhs: TileView | float, tmp: TileView
) -> None:
    if 0 in out.valid:
        return
    mask_area = mask.area(*mask_shape(out.valid, mask.dtype))
    packed = np.ascontiguousarray(mask_area.read()).view(np.uint8)
    bits = np.unpackbits(packed, axis=1, count=out.valid_cols, bitorder="little")
    sources = [given.area(*out.valid) for given in (lhs, rhs) if isinstance(given, TileView)]
    otherwise = sources[1].read() if isinstance(rhs, TileView) else stored_scalar(rhs, out.dtype)
    result = np.where(bits, sources[0].read(), otherwise)
    clobber(machine, op, tmp, out)
    out.write(result)
