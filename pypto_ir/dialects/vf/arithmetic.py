"""Ops that compute each active lane from the same lane of their sources. Integers wrap."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option, require
from pypto_ir.dialects.vf.modes import CastLayout
from pypto_ir.dialects.vf.registers import Cost, MaskedOp, PureOp, RegisterType, element_of, mask, register
from pypto_ir.target import DType


class _TwoSources(PureOp):
    src0 = register()
    src1 = register(or_scalar=True)


class BinaryOp(MaskedOp, _TwoSources):
    """A scalar `src1` is converted to the register's dtype, and stands in every lane."""

    def check(self) -> None:
        super().check()
        self.require_one_dtype("src0", "src1")


@declare
class AddOp(BinaryOp):
    """`src0 + src1`."""

    name = "vf.add"
    SPELLINGS = {"vf.add": {}, "vf.adds": {}}


@declare
class SubOp(BinaryOp):
    """`src0 - src1`."""

    name = "vf.sub"
    SPELLINGS = {"vf.sub": {}, "vf.subs": {}}


@declare
class MulOp(BinaryOp):
    """`src0 * src1`."""

    name = "vf.mul"
    SPELLINGS = {"vf.mul": {}, "vf.muls": {}}
    COST = Cost(latency=8)


@declare
class DivOp(BinaryOp):
    """`src0 / src1`. Integers round towards zero, and a zero divisor sets every bit of the lane."""

    name = "vf.div"
    SPELLINGS = {"vf.div": {}}
    COST = Cost(busy=4, latency=17)

    precision = option(bool, False, keyword_only=False, doc="The simulator rounds correctly either way.")


@declare
class MaxOp(BinaryOp):
    """The larger of `src0` and `src1`. NaN wins, and +0 beats -0."""

    name = "vf.max"
    SPELLINGS = {"vf.max": {}, "vf.maxs": {}}


@declare
class ExpSubOp(PureOp):
    """`e ** (src0 - src1)` in fp32. Of fp16 sources it takes the even or the odd lanes, as `layout` says."""

    name = "vf.exp_sub"
    SPELLINGS = {"vf.exp_sub": {}}
    DTYPES = (DType.FP16, DType.FP32)
    COST = Cost(busy=4, latency=16)

    src0 = register()
    src1 = register()
    preg = mask()
    layout = option(CastLayout, CastLayout.ZERO, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(DType.FP32)]

    def check(self) -> None:
        self.require_one_dtype("src0", "src1")
        is_half = element_of(self.src0) is DType.FP16
        require(not is_half or self.layout.value < 2, f"fp16 has no part {self.layout.name}; use ZERO or ONE")
