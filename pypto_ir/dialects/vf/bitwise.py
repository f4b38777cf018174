"""Ops on the bits of lanes, whatever their dtype, and on the bits of masks."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import Index, declare, operand, option, require
from pypto_ir.dialects.vf.registers import (
    IEEE_FLOATS,
    INTEGERS,
    NUMBERS,
    MaskedOp,
    PureOp,
    RegisterType,
    element_of,
    register,
    register_or_mask,
    seen_as,
)
from pypto_ir.interval import Interval
from pypto_ir.target import DType


class BitwiseOp(MaskedOp):
    dtype = option(DType, None, keyword_only=False, doc="See the registers' bytes as lanes of this dtype.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return [seen_as(self.operands[0], self.dtype)]

    def mask_reach(self, bound: Callable[[Index], Interval]) -> float:
        return bound(self.preg).high


class _OneSource(PureOp):
    src = register_or_mask()


class _TwoSources(PureOp):
    src0 = register_or_mask()
    src1 = register_or_mask()


class LogicOp(BitwiseOp, _TwoSources):
    DTYPES = (*NUMBERS, DType.FP8E4M3FN, DType.FP8E5M2, DType.FP8E8M0, DType.HF8)
    TOLERATED = tuple(DType)

    def check(self) -> None:
        self.require_one_kind("src0", "src1")
        super().check()


@declare
class AndOp(LogicOp):
    """`src0 & src1`, of registers or of masks."""

    name = "vf.and"
    SPELLINGS = {"vf.and_": {}}


@declare
class OrOp(LogicOp):
    """`src0 | src1`, of registers or of masks."""

    name = "vf.or"
    SPELLINGS = {"vf.or_": {}}


@declare
class XorOp(LogicOp):
    """`src0 ^ src1`, of registers or of masks."""

    name = "vf.xor"
    SPELLINGS = {"vf.xor": {}}


@declare
class NotOp(BitwiseOp, _OneSource):
    """`~src`, of a register or of a mask."""

    name = "vf.not"
    SPELLINGS = {"vf.not_": {}}
    DTYPES = (*INTEGERS, *IEEE_FLOATS)
    TOLERATED = tuple(DType)


class _ShiftSources(PureOp):
    src = register()
    shift = operand(RegisterType, IndexType, IntegerType)


class ShiftOp(BitwiseOp, _ShiftSources):
    DTYPES = INTEGERS

    def check(self) -> None:
        super().check()
        dtype = element_of(self.result)
        require(dtype in INTEGERS, f"{dtype} cannot be shifted; give an integer `dtype`, or use vf.bit_cast")
        if self.dtype is None and isinstance(self.shift.type, RegisterType):
            counts = element_of(self.shift)
            fits = counts in INTEGERS and counts.width == dtype.width
            require(fits, f"`shift` is {counts}; give integers of {dtype.width} bits")


@declare
class ShiftLeftOp(ShiftOp):
    """`src << shift`, by a scalar or lane by lane. A negative or oversized count shifts every bit out."""

    name = "vf.shift_left"
    SPELLINGS = {"vf.shift_left": {}}


@declare
class ShiftRightOp(ShiftOp):
    """`src >> shift`, keeping the sign of signed lanes. A negative or oversized count shifts every bit out."""

    name = "vf.shift_right"
    SPELLINGS = {"vf.shift_right": {}}
