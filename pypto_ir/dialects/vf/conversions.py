"""Ops that change the dtype of lanes, or round them."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, operand, option, optional_operand, require
from pypto_ir.dialects.types import SCALAR_TYPES
from pypto_ir.dialects.vf.arithmetic import UnaryOp
from pypto_ir.dialects.vf.modes import CastLayout, MergeMode, SaturateMode, VFRoundMode
from pypto_ir.dialects.vf.registers import (
    FLOATS,
    PureOp,
    RegisterType,
    Violation,
    check_merging,
    element_of,
    mask,
    register,
)
from pypto_ir.target import DType

OF_TILE_CAST = "of_tile_cast"
"""The attribute of a `vf.astype` that stands for a `tile.cast`. Where the result is unsettled, it is the tile op's."""

_TARGETS = {
    DType(source): tuple(map(DType, targets.split()))
    for source, targets in {
        "int4": "int16 fp16 bf16",
        "int8": "int16 int32 fp16",
        "uint8": "uint16 uint32 fp16",
        "int16": "int4 uint8 int32 uint32 fp16 fp32",
        "uint16": "uint8 uint32",
        "int32": "uint8 int16 uint16 int64 fp32",
        "uint32": "uint8 int16 uint16",
        "int64": "int32 fp32",
        "fp4e2m1": "bf16",
        "fp4e1m2": "bf16",
        "fp8e8m0": "bf16",
        "fp8e5m2": "fp32",
        "fp8e4m3fn": "fp32",
        "hf8": "fp16 fp32",
        "fp16": "int4 int8 uint8 int16 int32 hf8 bf16 fp32",
        "bf16": "int32 fp4e2m1 fp4e1m2 fp8e8m0 fp16 fp32",
        "fp32": "int16 int32 int64 hf8 fp8e5m2 fp8e4m3fn fp16 bf16",
    }.items()
}
"""The dtypes that the device can convert each dtype to."""

_COMMON_ROUNDING = tuple(VFRoundMode[f"CAST_{mode}"] for mode in ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"))
_ROUNDING = {
    (DType.FP32, DType.FP16): (*_COMMON_ROUNDING, VFRoundMode.CAST_ODD),
    (DType.FP32, DType.FP8E4M3FN): (VFRoundMode.CAST_RINT,),
    (DType.FP32, DType.FP8E5M2): (VFRoundMode.CAST_RINT,),
    (DType.FP32, DType.HF8): (VFRoundMode.CAST_ROUND, VFRoundMode.CAST_HYBRID),
    (DType.FP16, DType.HF8): (VFRoundMode.CAST_ROUND, VFRoundMode.CAST_HYBRID),
}
"""The conversions that have other rounding modes than the common ones."""


def _signless(dtype: DType) -> str:
    return dtype.value.removeprefix("u") if dtype.width > 4 else dtype.value


_PAIRS = {(_signless(source), _signless(target)) for source, targets in _TARGETS.items() for target in targets}


def converts(source: DType, target: DType) -> bool:
    return (_signless(source), _signless(target)) in _PAIRS


def can_saturate(source: DType, target: DType) -> bool:
    """Return whether a conversion lets a kernel choose what becomes of numbers that are out of range."""
    if not source.is_float():
        return not target.is_float() and target.width < source.width
    if target.is_float():
        return (
            target.width > 4
            and target is not DType.FP8E8M0
            and (target.width < source.width or (source is DType.BF16 and target is DType.FP16))
        )
    return (source, target) != (DType.FP16, DType.INT32)


def _require_part(layout: CastLayout, source: DType, target: DType) -> None:
    parts = max(source.width, target.width) // min(source.width, target.width)
    require(parts != 2 or layout.value < 2, f"{source} to {target} has no part {layout.name}; use ZERO or ONE")


@declare
class AsTypeOp(PureOp):
    """Convert as many elements as a register holds of the wider dtype. The other lanes of a narrower result are zero.

    4-bit elements go in pairs, which share a byte and the mask bit of the first.
    """

    name = "vf.astype"
    SPELLINGS = {"vf.astype": {}}

    src = register()
    preg = mask()
    dtype = option(DType, keyword_only=False)
    layout = option(CastLayout, CastLayout.ZERO, keyword_only=False, doc="Which narrow lane of each wide one it uses.")
    round_mode = option(
        VFRoundMode, None, keyword_only=False, doc="CAST_RINT, but CAST_ROUND for hf8 and CAST_TRUNC for fp8e8m0."
    )
    saturate = option(
        SaturateMode, None, keyword_only=False, doc="As CTRL says once the kernel sets it. Else unsettled."
    )
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)
    target = optional_operand(RegisterType, keyword_only=True)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype)]

    def check(self) -> None:
        source = element_of(self.src)
        known = _TARGETS.get(source)
        fix = f"{source} converts to {', '.join(known)}" if known else "use vf.bit_cast to give it another dtype first"
        require(converts(source, self.dtype), f"vf.astype cannot convert {source} to {self.dtype}; {fix}")
        _require_part(self.layout, source, self.dtype)
        is_hybrid = self.round_mode is VFRoundMode.CAST_HYBRID
        require(not is_hybrid or self.dtype is DType.HF8, "only hf8 has CAST_HYBRID; use CAST_ROUND")
        check_merging(self.mode, self.target, self.result)

    def violations(self) -> Iterator[Violation]:
        yield from super().violations()
        source = element_of(self.src)
        if self.dtype not in _TARGETS.get(source, ()):
            fix = "convert integers of the other sign, and use vf.bit_cast"
            yield Violation(f"vf.astype has no documented form from {source} to {self.dtype}; {fix}", warns=True)
        modes = _ROUNDING.get((source, self.dtype), _COMMON_ROUNDING)
        if self.round_mode is not None and self.round_mode not in modes:
            fix = f"use {' or '.join(mode.name for mode in modes)}"
            cause = f"vf.astype has no documented {self.round_mode.name} from {source} to {self.dtype}"
            yield Violation(f"{cause}, so the device may round otherwise; {fix}", warns=True)


@declare
class MulsCastOp(PureOp):
    """`src * scalar` in fp32, then rounded to fp16 with ties away from zero, in the even or the odd lanes."""

    name = "vf.muls_cast"
    SPELLINGS = {"vf.muls_cast": {}}
    DTYPES = DEFINED_FOR = (DType.FP32,)

    src = register()
    scalar = operand(*SCALAR_TYPES)
    preg = mask()
    dtype = option(DType, DType.FP16, keyword_only=False)
    layout = option(CastLayout, CastLayout.ZERO, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype)]

    def lane_dtype(self) -> DType:
        return element_of(self.src)

    def check(self) -> None:
        self.require_one_dtype("src")
        require(self.dtype is DType.FP16, f"vf.muls_cast gives fp16, not {self.dtype}; use vf.muls and vf.astype")
        _require_part(self.layout, DType.FP32, self.dtype)


@declare
class TruncateOp(UnaryOp):
    """Round towards zero to a whole number of the same dtype."""

    name = "vf.truncate"
    SPELLINGS = {"vf.truncate": {}}
    DTYPES = DEFINED_FOR = FLOATS
