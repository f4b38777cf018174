"""Ops that move lanes to other places in a register, or bits to other places in a mask."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import MemoryWriteEffect

from pypto_ir.dialects.declaration import declare, option, require
from pypto_ir.dialects.vf.modes import PackPart, SqueezeMode
from pypto_ir.dialects.vf.registers import (
    IEEE_FLOATS,
    INTEGERS,
    MASK,
    NUMBERS,
    PureOp,
    RegisterOp,
    RegisterType,
    element_of,
    lane_bytes,
    mask,
    register,
    register_or_mask,
    seen_as,
)
from pypto_ir.target import DType


class WeaveOp(PureOp):
    RESULTS = 2
    DTYPES = NUMBERS
    TOLERATED = tuple(DType)
    NEEDS_MASK_DTYPE = True

    src0 = register_or_mask()
    src1 = register_or_mask()
    dtype = option(DType, None, keyword_only=False, doc="The lanes to move, if not those of `src0`.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return 2 * [seen_as(self.src0, self.dtype)]

    def check(self) -> None:
        self.require_one_kind("src0", "src1")
        require(self.dtype or self.src0.type != MASK, "masks do not say what the lanes are; give `dtype`")


@declare
class InterleaveOp(WeaveOp):
    """Interleave the lanes of `src0` and `src1`. Their lower halves fill the first result, their upper the second."""

    name = "vf.interleave"
    SPELLINGS = {"vf.interleave": {}}


@declare
class DeInterleaveOp(WeaveOp):
    """Put the even lanes of `src0` and then `src1` in the first result, and their odd lanes in the second."""

    name = "vf.de_interleave"
    SPELLINGS = {"vf.de_interleave": {}}


class _ResizeOp(PureOp):
    GROWTH: ClassVar[float]
    TOLERATED = tuple(DType)

    src = register_or_mask()
    part = option(PackPart, PackPart.LOWER, keyword_only=False)
    dtype = option(DType, None, keyword_only=False, doc="That of the result. Masks need none.")

    def lane_dtype(self) -> DType | None:
        return None if self.src.type == MASK else element_of(self.src)

    def infer_result_types(self) -> Sequence[Attribute]:
        if self.src.type == MASK:
            return [MASK]
        source = element_of(self.src)
        bits = int(8 * lane_bytes(source) * self.GROWTH)
        require(8 <= bits <= 64, f"no lane has {bits} bits; use vf.bit_cast to see {source} as another dtype")
        dtype = self.dtype or DType(f"int{bits}" if self.GROWTH > 1 and source.is_signed() else f"uint{bits}")
        require(8 * lane_bytes(dtype) == bits, f"{source} cannot become {dtype}; give a dtype of {bits} bits")
        return [RegisterType(dtype)]


@declare
class PackOp(_ResizeOp):
    """Pack the low half of each lane, or a mask's even bits, into one half of the result. The other half is zero."""

    name = "vf.pack"
    SPELLINGS = {"vf.pack": {}}
    DTYPES = tuple(dtype for dtype in NUMBERS if dtype.width > 8)
    GROWTH = 0.5


@declare
class UnpackOp(_ResizeOp):
    """Double the width of one half of `src`. Signed integers keep their sign; a mask's bits go to the even places."""

    name = "vf.unpack"
    SPELLINGS = {"vf.unpack": {}}
    DTYPES = tuple(dtype for dtype in INTEGERS if dtype.width < 64)
    GROWTH = 2


@declare
class SqueezeOp(RegisterOp):
    """Move the active lanes to the front and zero the rest. With STORE_REG, the next unaligned store takes them."""

    name = "vf.squeeze"
    SPELLINGS = {"vf.squeeze": {}}
    DTYPES = (*INTEGERS, *IEEE_FLOATS)
    TOLERATED = tuple(DType)
    KEYWORDS = {"mode": "gather_mode"}
    traits = traits_def(MemoryWriteEffect())
    RESULTS = 1

    src = register()
    preg = mask()
    gather_mode = option(SqueezeMode, SqueezeMode.NO_STORE_REG, keyword_only=False)
    dtype = option(DType, None, keyword_only=False, doc="The lanes to move, if not those of `src`.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return [seen_as(self.src, self.dtype)]
