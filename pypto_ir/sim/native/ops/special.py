"""The special registers."""

from pypto_ir.dialects.vf import special as vf
from pypto_ir.dialects.vf.registers import REGISTER_BYTES
from pypto_ir.sim.llvm.builder import I64, Value
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.native.ops.masks import spread


@lowers(vf.ClearArOp)
def clear_ar(e: Lowering, op: vf.ClearArOp) -> None:
    e.set_ar(I64(0))


@lowers(vf.GetVectorMaskOp)
def get_vector_mask(e: Lowering, op: vf.GetVectorMaskOp) -> Value:
    return spread(e, e.resize(e.vector_mask(), 8 * REGISTER_BYTES // op.width.value))
