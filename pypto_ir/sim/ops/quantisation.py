"""Semantics of `dialects.tile.quantisation`."""

import numpy as np

from pypto_ir.dialects.tile.quantisation import DequantOp, QuantMode, QuantOp
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView


@implements(QuantOp)
def quant(
    machine: Machine, op: QuantOp, out: TileView, src: TileView, scale: TileView, offset: TileView | None
) -> None:
    column = out.valid_rows, 1
    values = src.read_widened(out.valid) * scale.read_widened(column)
    if offset is not None and op.mode is QuantMode.ASYM:
        values += offset.read_widened(column)
    limits = np.iinfo(numpy_dtype(out.dtype))
    out.write(np.nan_to_num(np.rint(values).clip(limits.min, limits.max)).astype(limits.dtype))


@implements(DequantOp)
def dequant(machine: Machine, op: DequantOp, out: TileView, src: TileView, scale: TileView, offset: TileView) -> None:
    column = out.valid_rows, 1
    codes = src.read_widened(out.valid).astype(np.float32)
    out.write((codes - offset.read_widened(column)) * scale.read_widened(column))
