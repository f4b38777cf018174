"""Ops that compute each active lane from the same lane of their sources. Integers wrap."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option, require
from pypto_ir.dialects.vf.modes import CastLayout
from pypto_ir.dialects.vf.registers import (
    FLOATS,
    IEEE_FLOATS,
    NUMBERS,
    SIGNED_INTEGERS,
    WIDE_INTEGERS,
    Cost,
    MaskedOp,
    PureOp,
    RegisterType,
    Violation,
    element_of,
    mask,
    register,
)
from pypto_ir.target import DType


class _TwoSources(PureOp):
    src0 = register()
    src1 = register(or_scalar=True)


class _OneSource(PureOp):
    src = register()


class UnaryOp(MaskedOp, _OneSource):
    def check(self) -> None:
        super().check()
        self.require_one_dtype("src")


class BinaryOp(MaskedOp, _TwoSources):
    """An op on two registers. A scalar `src1` is converted to the register's dtype, and used in every lane."""

    KEYWORDS = {"src": "src0", "scalar": "src1", "scaler": "src1", "slope": "src1"}

    def check(self) -> None:
        super().check()
        self.require_one_dtype("src0", "src1")

    def violations(self) -> Iterator[Violation]:
        yield from super().violations()
        if self.MERGES and self.target is not None and not isinstance(self.src1.type, RegisterType):
            cause = f"{self.name} has no documented merging form with a scalar"
            yield Violation(f"{cause}; put it in a register with vf.full", warns=True)


@declare
class AddOp(BinaryOp):
    """`src0 + src1`."""

    name = "vf.add"
    SPELLINGS = {"vf.add": {}, "vf.adds": {}}
    DTYPES = NUMBERS
    MERGES = True


@declare
class SubOp(BinaryOp):
    """`src0 - src1`."""

    name = "vf.sub"
    SPELLINGS = {"vf.sub": {}, "vf.subs": {}}
    DTYPES = NUMBERS


@declare
class MulOp(BinaryOp):
    """`src0 * src1`."""

    name = "vf.mul"
    SPELLINGS = {"vf.mul": {}, "vf.muls": {}}
    DTYPES = (*WIDE_INTEGERS, *FLOATS)
    SCALAR_FORM_LACKS = TOLERATED = (DType.BF16,)
    COST = Cost(latency=8)


@declare
class DivOp(BinaryOp):
    """`src0 / src1`. Integers round towards zero, and a zero divisor sets every bit of the lane."""

    name = "vf.div"
    SPELLINGS = {"vf.div": {}}
    DTYPES = (*WIDE_INTEGERS, *IEEE_FLOATS)
    COST = Cost(busy=4, latency=17)

    precision = option(bool, False, keyword_only=False, doc="The simulator rounds correctly either way.")

    def violations(self) -> Iterator[Violation]:
        yield from super().violations()
        if self.precision and self.lane_dtype() in WIDE_INTEGERS:
            yield Violation("vf.div has `precision` only for fp16 and fp32; remove it", warns=True)


@declare
class MaxOp(BinaryOp):
    """The larger of `src0` and `src1`. NaN wins, and +0 beats -0."""

    name = "vf.max"
    SPELLINGS = {"vf.max": {}, "vf.maxs": {}}
    DTYPES = NUMBERS
    MERGES = True


@declare
class MinOp(BinaryOp):
    """The smaller of `src0` and `src1`. NaN wins, and -0 beats +0."""

    name = "vf.min"
    SPELLINGS = {"vf.min": {}, "vf.mins": {}}
    DTYPES = NUMBERS
    MERGES = True


@declare
class AbsSubOp(BinaryOp):
    """`abs(src0 - src1)`."""

    name = "vf.abs_sub"
    SPELLINGS = {"vf.abs_sub": {}}
    DTYPES = IEEE_FLOATS
    TOLERATED = (DType.INT64,)


@declare
class PreluOp(BinaryOp):
    """`src0` where it is not negative, and `src0` times the slope `src1` elsewhere."""

    name = "vf.prelu"
    SPELLINGS = {"vf.prelu": {}, "vf.leaky_relu": {}}
    DTYPES = IEEE_FLOATS
    DEFINED_FOR = FLOATS
    COST = MulOp.COST


@declare
class AbsOp(UnaryOp):
    """`abs(src)`. The lowest integer stays as it is."""

    name = "vf.abs"
    SPELLINGS = {"vf.abs": {}}
    DTYPES = (*SIGNED_INTEGERS, *IEEE_FLOATS)


@declare
class NegOp(UnaryOp):
    """`-src`."""

    name = "vf.neg"
    SPELLINGS = {"vf.neg": {}}
    DTYPES = (*SIGNED_INTEGERS, *IEEE_FLOATS)


@declare
class ReluOp(UnaryOp):
    """`max(src, 0)`. NaN stays NaN."""

    name = "vf.relu"
    SPELLINGS = {"vf.relu": {}}
    DTYPES = (DType.INT32, DType.INT64, *IEEE_FLOATS)


class _FloatFunction(UnaryOp):
    DTYPES = IEEE_FLOATS
    DEFINED_FOR = FLOATS
    COST = Cost(busy=4, latency=16)

    precision = option(bool, False, keyword_only=False, doc="The simulator is precise either way.")


@declare
class ExpOp(_FloatFunction):
    """`e ** src`."""

    name = "vf.exp"
    SPELLINGS = {"vf.exp": {}}


@declare
class SqrtOp(_FloatFunction):
    """The square root, correctly rounded."""

    name = "vf.sqrt"
    SPELLINGS = {"vf.sqrt": {}}
    COST = DivOp.COST


class LogarithmOp(_FloatFunction):
    BASE: ClassVar[float]


@declare
class LnOp(LogarithmOp):
    """The natural logarithm."""

    name = "vf.ln"
    SPELLINGS = {"vf.ln": {}, "vf.log": {}}
    BASE = math.e


@declare
class Log2Op(LogarithmOp):
    """The logarithm to base 2: the natural one, rounded, times `1 / ln(2)`."""

    name = "vf.log2"
    SPELLINGS = {"vf.log2": {}}
    BASE = 2
    COST = Cost(busy=5, latency=24)  # The device multiplies the natural logarithm.


@declare
class Log10Op(LogarithmOp):
    """The logarithm to base 10: the natural one, rounded, times `1 / ln(10)`."""

    name = "vf.log10"
    SPELLINGS = {"vf.log10": {}}
    BASE = 10
    COST = Log2Op.COST


@declare
class ExpSubOp(PureOp):
    """`e ** (src0 - src1)` in fp32. Of fp16 sources it takes the even or the odd lanes, as `layout` says."""

    name = "vf.exp_sub"
    SPELLINGS = {"vf.exp_sub": {}}
    DTYPES = DEFINED_FOR = IEEE_FLOATS
    DTYPE_SPARES_SOURCES = True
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
