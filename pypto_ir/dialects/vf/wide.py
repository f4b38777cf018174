"""Arithmetic that keeps more bits than a lane holds: fused multiply-adds, carries and double-width products."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option
from pypto_ir.dialects.vf.arithmetic import BinaryOp, MulOp
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.registers import FLOATS, MASK, WIDE_INTEGERS, PureOp, mask, register
from pypto_ir.target import DType


class MultiplyAddOp(BinaryOp):
    COST = MulOp.COST

    target = register(keyword_only=True)

    def check(self) -> None:
        self.require_one_dtype("src0", "src1", "target")


@declare
class MulAddDstOp(MultiplyAddOp):
    """`src0 * src1 + target`, rounded once. `target` is the register that the result is assigned to."""

    name = "vf.mul_add_dst"
    SPELLINGS = {"vf.mul_add_dst": {}, "vf.axpy": {}}
    DTYPES = (*WIDE_INTEGERS, *FLOATS)
    SCALAR_FORM_LACKS = (*WIDE_INTEGERS, DType.BF16)
    TOLERATED = (DType.INT64, DType.UINT64)


@declare
class MulDstAddOp(MultiplyAddOp):
    """`target * src0 + src1`, rounded once. `target` is the register that the result is assigned to."""

    name = "vf.mul_dst_add"
    SPELLINGS = {"vf.mul_dst_add": {}}
    DTYPES = FLOATS


class _TwoWords(PureOp):
    RESULTS = 2
    DTYPES = DEFINED_FOR = (DType.INT32, DType.UINT32)

    src0 = register()
    src1 = register()


class _Zeroing(_TwoWords):
    preg = mask()
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)

    def check(self) -> None:
        self.require_one_dtype("src0", "src1")
        self.require_zeroing(self.mode)


@declare
class MullOp(_Zeroing):
    """Return the low and the high 32 bits of `src0 * src1`."""

    name = "vf.mull"
    SPELLINGS = {"vf.mull": {}}
    COST = MulOp.COST

    def infer_result_types(self) -> Sequence[Attribute]:
        return 2 * [self.src0.type]


class _WithCarry(_TwoWords):
    carry_src = mask()


class CarryOp(_Zeroing, _WithCarry):
    def infer_result_types(self) -> Sequence[Attribute]:
        return [MASK, self.src0.type]


@declare
class AddcOp(CarryOp):
    """Return the carry out of `src0 + src1 + carry_src`, as a mask, and the sum."""

    name = "vf.addc"
    SPELLINGS = {"vf.addc": {}}


@declare
class SubcOp(CarryOp):
    """Return the carry out of `src0 + ~src1 + carry_src`, as a mask, and the sum. A set bit means no borrow."""

    name = "vf.subc"
    SPELLINGS = {"vf.subc": {}}
    KEYWORDS = {"borrow_src": "carry_src"}
