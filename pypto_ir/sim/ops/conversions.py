"""The conversion that `cast` and the fused ops that end in one share."""

import numpy as np

from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.tile.conversions import KEEPS_NAN, WRAPS_BEYOND_INT32, RoundMode, rounding, saturates
from pypto_ir.sim.numerics import Array, convert, round_to_whole, widen
from pypto_ir.sim.numerics.formats import FLOAT_FORMATS
from pypto_ir.sim.registers import CTRL_AT_LAUNCH
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType


def write_converted(
    machine: Machine, out: TileView, src: TileView, mode: RoundMode, saturate: bool | None = None
) -> None:
    source, result = src.dtype, out.dtype
    usual = saturates(source, result)
    saturate = usual if saturate is None else saturate
    values, mode = src.area(*out.valid).read(), rounding(mode, source, result)
    if source is result:
        out.write(round_to_whole(values, mode))
        return
    if source.is_float() and result is not DType.FP32 and values.size:
        values, source = widen(values, source), DType.FP32
        if doubt := _doubt(machine, values, result, saturate):
            machine.warn("unsettled", f"this cast from {src.dtype} to {result} {doubt}")
    converted = convert(values, source, result, mode, saturate)
    if usual and not saturate and converted.tobytes() != convert(values, source, result, mode, True).tobytes():
        cause = f"this cast from {src.dtype} to {result} overflows without saturation, so its result is the device's"
        machine.warn("unsettled", f"{cause} choice; clamp the value first, or saturate")
    out.write(converted)


def _doubt(machine: Machine, values: Array, result: DType, saturate: bool) -> str | None:
    """Tell why the sources do not settle the result for these fp32 values, if they do not."""
    if result.is_int():
        if not saturate and (np.abs(values) >= 2.0**31).any():
            return WRAPS_BEYOND_INT32
        return None
    if not saturate:
        return None
    if np.isnan(values.max()):
        return KEEPS_NAN
    # pto-isa turns saturation on for each cast, except for these.
    follows_ctrl = result.width <= 8 and machine.registers.control != CTRL_AT_LAUNCH
    if (follows_ctrl or machine.target.name in ON_A2A3) and (np.abs(values) > FLOAT_FORMATS[result].largest).any():
        return "saturates a value that the device may let overflow; clamp it first"
    return None
