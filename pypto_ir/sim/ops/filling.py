"""Semantics of `dialects.tile.filling`."""

from functools import cache

import numpy as np

from pypto_ir.dialects.tile import filling as ops
from pypto_ir.dialects.types import TilePad
from pypto_ir.sim.numerics import Array, narrow, numpy_dtype, stored_scalar
from pypto_ir.sim.numerics.conversion import value_table
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType, Space


@implements(ops.ExpandsOp)
def expands(machine: Machine, op: ops.ExpandsOp, out: TileView, scalar: float) -> None:
    shape = out.valid if out.spec.space is Space.Vec else out.spec.shape
    out.write(np.full(shape, stored_scalar(scalar, out.dtype), numpy_dtype(out.dtype)))


@cache
def pad_element(pad: TilePad, dtype: DType) -> Array:
    """In stored form."""
    kind, highest = numpy_dtype(dtype), pad is TilePad.max
    if pad in (TilePad.null, TilePad.zero):
        return np.zeros(1, f"u{kind.itemsize}").view(kind)
    if dtype.is_int():
        return np.array([np.iinfo(kind).max if highest else np.iinfo(kind).min], kind)
    if dtype.width == 8:
        return np.array([(np.nanargmax if highest else np.nanargmin)(value_table(dtype))], np.uint8).view(kind)
    return np.array([np.inf if highest else -np.inf], kind)


@implements(ops.FillPadOp)
def fillpad(machine: Machine, op: ops.FillPadOp, out: TileView, src: TileView) -> None:
    (rows, cols), (all_rows, all_cols) = src.valid, out.spec.shape
    data = src.valid_area
    if op.mode is ops.FillPadMode.INPLACE and out.address != src.address:
        raise Fault(
            "invalid",
            f"INPLACE pads one address, but `out` is at {out.address:#x} and `src` at {src.address:#x}; "
            "use mode=pl.FillPadMode.NORMAL",
        )
    if out.spec.space is Space.Mat and (out.address, out.valid) != (src.address, src.valid):
        cause = "in Mat, pto-isa pads `out` beyond its own valid shape, and copies nothing from `src`"
        machine.warn("unsettled", f"{cause}; pass one tile as both")
    if (out.address, out.spec.shape, out.spec.layout) != (src.address, src.spec.shape, src.spec.layout):
        out.write(data.read())
    element = pad_element(out.spec.pad, out.dtype)
    for height, width, row, col in ((rows, all_cols - cols, 0, cols), (all_rows - rows, all_cols, rows, 0)):
        if height and width:
            out.area(height, width, row, col).write(np.tile(element, (height, width)))


@implements(ops.FillIndexOp)
def fill_index(machine: Machine, op: ops.FillIndexOp, out: TileView, start: int) -> None:
    out.write(narrow(np.arange(out.valid_cols)[None] + stored_scalar(start, DType.INT64), out.dtype))


@implements(ops.TransposeOp)
def transpose(machine: Machine, op: ops.TransposeOp, out: TileView, src: TileView, tmp: TileView | None) -> None:
    result = src.read().T
    clobber(machine, op, tmp, src)
    out.write(result)
