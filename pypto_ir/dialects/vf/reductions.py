"""Ops that combine the active lanes of a register. The lanes that hold no result are zero."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.registers import IEEE_FLOATS, WIDE_INTEGERS, Cost, PureOp, mask, register
from pypto_ir.target import DType

WIDER_SUMS = {DType.INT16: DType.INT32, DType.UINT16: DType.UINT32}


class ReductionOp(PureOp):
    DTYPES = (*WIDE_INTEGERS, *IEEE_FLOATS)

    src = register()
    preg = mask()
    datablock = option(bool, False, keyword_only=False, doc="Reduce each 32-byte block, into lanes 0 to 7.")
    merge_mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src.type]

    def check(self) -> None:
        self.require_one_dtype("src")
        self.require_zeroing(self.merge_mode)


@declare
class ReduceMaxOp(ReductionOp):
    """Put the maximum in lane 0, and the position where it first occurs in lane 1, as an integer. NaN wins.

    With no active lane the maximum is the dtype's lowest value. With `datablock` there are no positions.
    """

    name = "vf.reduce_max"
    SPELLINGS = {"vf.reduce_max": {}}
    COST = Cost(latency=16)


@declare
class ReduceMinOp(ReductionOp):
    """Put the minimum in lane 0, and the position where it first occurs in lane 1, as an integer. NaN wins.

    With no active lane the minimum is the dtype's highest value. With `datablock` there are no positions.
    """

    name = "vf.reduce_min"
    SPELLINGS = {"vf.reduce_min": {}}
    COST = ReduceMaxOp.COST


@declare
class ReduceSumOp(ReductionOp):
    """Put the sum in lane 0, adding neighbours level by level. fp16 is summed in fp32, and rounded at the end.

    A sum of 16-bit integers has 32 bits, so it takes two lanes. A kernel sees it whole with a 32-bit `dtype`, or where
    it uses it with a 32-bit tile, register or mask.
    """

    name = "vf.reduce_sum"
    SPELLINGS = {"vf.reduce_sum": {}}
    DTYPE_SPARES_SOURCES = True
    COST = Cost(latency=22)


@declare
class PairReduceSumOp(PureOp):
    """Put the sums of lanes 0 and 1, 2 and 3, and so on, in the lower half. An inactive lane counts as zero."""

    name = "vf.pair_reduce_sum"
    SPELLINGS = {"vf.pair_reduce_sum": {}}
    DTYPES = IEEE_FLOATS

    src = register()
    preg = mask()
    mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src.type]

    def check(self) -> None:
        self.require_one_dtype("src")
        self.require_zeroing(self.mode)
