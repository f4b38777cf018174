"""Ops that combine the active lanes of a register. The lanes that hold no result are zero."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option, require
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.registers import Cost, PureOp, RegisterType, element_of, mask, register
from pypto_ir.target import DType


class ReductionOp(PureOp):
    src = register()
    preg = mask()
    datablock = option(bool, False, keyword_only=False, doc="Reduce each 32-byte block, into lanes 0 to 7.")
    merge_mode = option(MergeMode, MergeMode.ZEROING, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.src.type]

    def check(self) -> None:
        self.require_one_dtype("src")
        require(self.merge_mode is MergeMode.ZEROING, f"{self.name} cannot merge on the device; use ZEROING")


@declare
class ReduceMaxOp(ReductionOp):
    """The maximum in lane 0 and, as an integer in lane 1, where it first occurs. NaN wins.

    With no active lane the maximum is the dtype's lowest value. With `datablock` there are no positions.
    """

    name = "vf.reduce_max"
    SPELLINGS = {"vf.reduce_max": {}}
    COST = Cost(latency=16)


@declare
class ReduceSumOp(ReductionOp):
    """The sum in lane 0, adding neighbours level by level. 16-bit integers are summed to 32 bits."""

    name = "vf.reduce_sum"
    SPELLINGS = {"vf.reduce_sum": {}}
    COST = Cost(latency=22)

    def infer_result_types(self) -> Sequence[Attribute]:
        dtype = element_of(self.src)
        return [RegisterType({DType.INT16: DType.INT32, DType.UINT16: DType.UINT32}.get(dtype, dtype))]
