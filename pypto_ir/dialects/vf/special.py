"""Ops on the special registers that a vector function shares with its kernel."""

from xdsl.irdl import traits_def
from xdsl.traits import MemoryWriteEffect

from pypto_ir.dialects.declaration import declare, option
from pypto_ir.dialects.vf.modes import MaskWidth
from pypto_ir.dialects.vf.registers import MASK, PureOp, RegisterOp
from pypto_ir.target import DType


@declare
class ClearArOp(RegisterOp):
    """Zeroes AR, the count of the bytes that squeezes with STORE_REG have kept."""

    name = "vf.clear_spr"
    SPELLINGS = {"vf.clear_spr": {}}
    traits = traits_def(MemoryWriteEffect())


@declare
class GetVectorMaskOp(PureOp):
    """Return the mask that `pl.set_vec_mask` set before the call, with one of its bits for each lane of `width`."""

    name = "vf.get_mask_spr"
    SPELLINGS = {"vf.get_mask_spr": {}}
    RESULT_TYPE = MASK

    width = option(MaskWidth, MaskWidth.B32, keyword_only=False)

    @property
    def dtype(self) -> DType:
        return DType(f"uint{self.width.value}")
