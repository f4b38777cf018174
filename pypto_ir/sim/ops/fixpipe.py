"""The ReLU, scale and conversion of data on its way out of Acc.

A 64-bit parameter holds the top 19 bits of an fp32 factor, a signed 9-bit offset at bit 37, and a sign flag at bit 46.
"""

from typing import TypeAlias

import numpy as np

from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.tile.copies import OutboundOp
from pypto_ir.sim.numerics import Array, convert, narrow, numpy_dtype, widen
from pypto_ir.sim.ops.arithmetic import relu
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType

Scale: TypeAlias = TileView | float | None

_FACTOR_BITS = 0xFFFFE000
_OFFSET_SHIFT, _OFFSET_RANGE = 37, 256
_SIGNED = 1 << 46


def _parameters(scale: TileView | float, cols: int, target: DType) -> Array:
    """One for each column, or one for all."""
    if isinstance(scale, TileView):
        return scale.flat(0, cols).read().view(np.int64)
    bits = scale if isinstance(scale, int) else int(np.float32(scale).view(np.uint32))
    return np.array([[bits & _FACTOR_BITS | (_SIGNED if target.is_signed() else 0)]], np.int64)


def quantised(values: Array, scale: TileView | float, target: DType) -> Array:
    """Widened values, scaled and in the stored form of `target`."""
    parameters = _parameters(scale, values.shape[1], target)
    scaled = values.astype(np.float32, copy=False) * (parameters & _FACTOR_BITS).astype(np.uint32).view(np.float32)
    if not target.is_int():
        mode = RoundMode.CAST_ROUND if target is DType.HF8 else RoundMode.CAST_RINT
        return convert(scaled, DType.FP32, target, mode, saturate=target.width == 8)
    offsets = ((parameters >> _OFFSET_SHIFT) + _OFFSET_RANGE) % (2 * _OFFSET_RANGE) - _OFFSET_RANGE
    whole = np.nan_to_num(np.rint(scaled).clip(-_OFFSET_RANGE, _OFFSET_RANGE - 1)).astype(np.int16) + offsets
    lowest = np.where(parameters & _SIGNED, -128, 0)
    result: Array = whole.clip(lowest, lowest + 255).astype(numpy_dtype(target))
    return result


def on_the_way(op: OutboundOp, values: Array, source: DType, target: DType, scale: Scale) -> Array:
    """Apply what a copy does to its data. Between dtypes of one size it only moves bits."""
    if op.relu_pre_mode is not None:
        values = narrow(relu(widen(values, source)), source)
    if scale is not None:
        return quantised(widen(values, source), scale, target)
    return values if source.width == target.width else convert(values, source, target)
