"""Ops that move lanes to other places in a register, or bits to other places in a mask."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from pypto_ir.dialects.declaration import declare, option, require
from pypto_ir.dialects.vf.registers import MaskType, PureOp, RegisterType, register_or_mask
from pypto_ir.target import DType


class WeaveOp(PureOp):
    RESULTS = 2
    DTYPES = tuple(DType)

    src0 = register_or_mask()
    src1 = register_or_mask()
    dtype = option(DType, None, keyword_only=False, doc="The lanes to move, if not those of `src0`.")

    def infer_result_types(self) -> Sequence[Attribute]:
        retyped = self.dtype is not None and isinstance(self.src0.type, RegisterType)
        return 2 * [RegisterType(self.dtype) if retyped else self.src0.type]

    def check(self) -> None:
        self.require_one_kind("src0", "src1")
        if self.dtype is None:
            self.require_one_dtype("src0", "src1")
            require(not isinstance(self.src0.type, MaskType), "these masks do not say what the lanes are; give `dtype`")


@declare
class InterleaveOp(WeaveOp):
    """Lanes of `src0` and `src1` in turn: their lower halves in the first result, and their upper in the second."""

    name = "vf.interleave"
    SPELLINGS = {"vf.interleave": {}}


@declare
class DeInterleaveOp(WeaveOp):
    """The even lanes of `src0` and then `src1` in the first result, and their odd lanes in the second."""

    name = "vf.de_interleave"
    SPELLINGS = {"vf.de_interleave": {}}
