"""The rounding that PyPTO Pro means by a cast's `mode`, which depends on the two dtypes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pypto_ir.dialects.tile.elementwise import RoundMode
from pypto_ir.dialects.types import dtype_of
from pypto_ir.frontend.binding import bind_arguments, create, spellings
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Value
from pypto_ir.target import DType

if TYPE_CHECKING:
    from pypto_ir.frontend.pro.translator import ProTranslator


def _rounding(mode: RoundMode, source: DType, target: DType) -> RoundMode:
    if target is DType.HF8:
        return RoundMode.CAST_ROUND
    if mode is RoundMode.CAST_ODD and (source, target) != (DType.FP32, DType.FP16):
        mode = RoundMode.CAST_NONE
    if mode is not RoundMode.CAST_NONE:
        return mode
    if source.is_float() and target.is_int():
        return RoundMode.CAST_TRUNC
    return RoundMode.CAST_RINT if source is target is DType.FP32 else mode


def _cast(spelling: str, source: str, tr: ProTranslator, /, *args: Value, **keywords: Value) -> None:
    """`CAST_NONE` truncates a float to an integer, and otherwise rounds to nearest even.

    So does `CAST_ODD`, except from fp32 to fp16. A cast to hf8 is always `CAST_ROUND`.
    """
    ((op, fixed),) = spellings()[spelling]
    arguments = bind_arguments(tr.builder, op, fixed, tr.current_call)
    if "mode" in arguments:
        arguments["mode"] = _rounding(arguments["mode"], dtype_of(arguments[source]), dtype_of(arguments["out"]))
    create(tr.builder, op, **arguments)


builtin("cast")(partial(_cast, "cast", "src"))
for _spelling in ("add_relu_cast", "sub_relu_cast", "mul_cast"):
    builtin(_spelling)(partial(_cast, _spelling, "lhs"))
