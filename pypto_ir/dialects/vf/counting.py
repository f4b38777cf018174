"""Ops whose lanes are counts: sequences, ranks under a mask, and histograms."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, operand, option, require
from pypto_ir.dialects.types import SCALAR_TYPES
from pypto_ir.dialects.vf.modes import BinType, HistType, IndexOrder
from pypto_ir.dialects.vf.registers import IEEE_FLOATS, INTEGERS, NUMBERS, PureOp, RegisterType, mask, register
from pypto_ir.target import DType


@declare
class ArangeOp(PureOp):
    """Fill the lanes with `start`, `start + 1` and so on, from the first lane or, in decreasing order, the last."""

    name = "vf.arange"
    SPELLINGS = {"vf.arange": {}}
    DTYPES = (*INTEGERS, *IEEE_FLOATS)
    KEYWORDS = {"order": "index_order"}

    start = operand(*SCALAR_TYPES)
    dtype = option(DType, keyword_only=False)
    index_order = option(IndexOrder, IndexOrder.INCREASE_ORDER, keyword_only=False)

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype)]

    def check(self) -> None:
        require(self.dtype in NUMBERS, f"{self.dtype} cannot count; use one of {', '.join(NUMBERS)}")


@declare
class UnsqueezeOp(PureOp):
    """Give each lane the number of active lanes before it."""

    name = "vf.unsqueeze"
    SPELLINGS = {"vf.unsqueeze": {}}
    KEYWORDS = {"mask": "preg"}
    NEEDS_MASK_DTYPE = True

    preg = mask()
    dtype = option(DType, keyword_only=False, doc="In a kernel, that of the mask unless given.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype if self.dtype in INTEGERS else DType(f"int{max(8, self.dtype.width)}"))]


@declare
class HistogramsOp(PureOp):
    """Adds 128 uint16 counts of the active bytes of `src` to `target`, the register that the result is assigned to.

    `bin_type` chooses the values 0 to 127 or 128 to 255. A bin counts the bytes that equal its value or, with
    ACCUMULATE, all those up to it.
    """

    name = "vf.histograms"
    SPELLINGS = {"vf.histograms": {}}
    RESULT_TYPE = RegisterType(DType.UINT16)

    src = register()
    preg = mask()
    bin_type = option(BinType, BinType.BIN0, keyword_only=False)
    hist_type = option(HistType, HistType.ACCUMULATE, keyword_only=False)
    target = register(keyword_only=True, doc="Its bytes are seen as uint16.")
