"""Accesses run in program order, so a barrier only has to be logged."""

from pypto_ir.dialects.vf.barriers import MemBarOp
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.native.memory import Part


@lowers(MemBarOp)
def mem_bar(e: Lowering, op: MemBarOp) -> None:
    if Part.ACCESSES in e.ub.part:
        e.ub.log.barrier()
