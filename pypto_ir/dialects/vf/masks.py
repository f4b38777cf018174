"""Ops that make masks, and selection by a mask."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import Index, declare, index, option, require
from pypto_ir.dialects.vf.modes import MaskPattern, MergeMode
from pypto_ir.dialects.vf.registers import (
    MASK,
    NUMBERS,
    REGISTER_BYTES,
    PureOp,
    element_of,
    lane_bytes,
    lane_count,
    mask,
    register,
    register_or_mask,
)
from pypto_ir.interval import Interval
from pypto_ir.target import DType


def _reach_of_lanes(lanes: float, dtype: DType) -> float:
    return min(REGISTER_BYTES, max(0, (lanes - 1) * lane_bytes(dtype) + 1))


@declare
class CreateMaskOp(PureOp):
    """Make a mask with a fixed pattern over the lanes of `dtype`."""

    name = "vf.create_mask"
    SPELLINGS = {"vf.create_mask": {}}
    RESULT_TYPE = MASK

    pattern = option(MaskPattern, MaskPattern.ALL, keyword_only=False)
    dtype = option(DType, DType.FP32, keyword_only=False)

    def mask_reach(self, bound: Callable[[Index], Interval]) -> float:
        return _reach_of_lanes(self.pattern.active(lane_count(self.dtype)).stop, self.dtype)


@declare
class UpdateMaskOp(PureOp):
    """Make a mask of the first `scalar` lanes of `dtype`. The count is a uint32, so a negative one selects all."""

    name = "vf.update_mask"
    SPELLINGS = {"vf.update_mask": {}}
    RESULT_TYPE = MASK

    scalar = index()
    dtype = option(DType, DType.FP32, keyword_only=False)

    def mask_reach(self, bound: Callable[[Index], Interval]) -> float:
        count = bound(self.scalar)
        return REGISTER_BYTES if count.low < 0 else _reach_of_lanes(count.high, self.dtype)


@declare
class MaskFromBitsOp(PureOp):
    """Make a mask from part number `offset` of a register's bits, one bit for each lane of the register's width."""

    name = "vf.mask_gen_with_reg_tensor"
    SPELLINGS = {"vf.mask_gen_with_reg_tensor": {}}
    DTYPES = tuple(dtype for dtype in NUMBERS if dtype.width in (16, 32))
    RESULT_TYPE = MASK
    DTYPE_SPARES_SOURCES = True

    src = register()
    offset = option(int, 0, keyword_only=False)

    def check(self) -> None:
        parts = 8 * lane_bytes(element_of(self.src))
        require(0 <= self.offset < parts, f"the register has no part {self.offset}; use 0 to {parts - 1}")


class CompareOp(PureOp):
    """Compares with a register or a scalar. Inactive lanes give false, and so does NaN, except in `ne`."""

    RESULT_TYPE = MASK
    DTYPES = NUMBERS
    DTYPE_SPARES_SOURCES = True
    KEYWORDS = {"src0": "a", "src1": "b"}

    a = register()
    b = register(or_scalar=True)
    preg = mask()
    cmp_dtype = option(DType, None, keyword_only=False, doc="Compare the registers' bytes as lanes of this dtype.")

    @property
    def dtype(self) -> DType:
        return self.cmp_dtype or element_of(self.a)

    def mask_reach(self, bound: Callable[[Index], Interval]) -> float:
        return bound(self.preg).high

    def check(self) -> None:
        if self.cmp_dtype is None:
            self.require_one_dtype("a", "b")
        require(self.dtype in self.DTYPES, f"{self.dtype} cannot be compared; use one of {', '.join(self.DTYPES)}")


@declare
class EqOp(CompareOp):
    """`a == b`."""

    name = "vf.eq"
    SPELLINGS = {"vf.eq": {}}


@declare
class NeOp(CompareOp):
    """`a != b`."""

    name = "vf.ne"
    SPELLINGS = {"vf.ne": {}}


@declare
class LtOp(CompareOp):
    """`a < b`."""

    name = "vf.lt"
    SPELLINGS = {"vf.lt": {}}


@declare
class LeOp(CompareOp):
    """`a <= b`."""

    name = "vf.le"
    SPELLINGS = {"vf.le": {}}


@declare
class GtOp(CompareOp):
    """`a > b`."""

    name = "vf.gt"
    SPELLINGS = {"vf.gt": {}}


@declare
class GeOp(CompareOp):
    """`a >= b`."""

    name = "vf.ge"
    SPELLINGS = {"vf.ge": {}}


@declare
class SelectOp(PureOp):
    """Take `src0` where the mask is set, and `src1` elsewhere. Masks are selected bit by bit."""

    name = "vf.select"
    SPELLINGS = {"vf.select": {}}
    DTYPES = (DType.BOOL, *NUMBERS)
    DEFINED_FOR = TOLERATED = tuple(DType)
    MERGES = True

    src0 = register_or_mask()
    src1 = register_or_mask()
    preg = mask()
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False, doc="Either mode writes every lane.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src0.type]

    def check(self) -> None:
        self.require_one_dtype("src0", "src1")
        self.require_one_kind("src0", "src1")
