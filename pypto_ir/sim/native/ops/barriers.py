"""Accesses run in program order, so a barrier only has to be logged."""

from pypto_ir.dialects.vf.barriers import MemBarOp
from pypto_ir.sim.native.lowering import Lowering, lowers


@lowers(MemBarOp)
def mem_bar(e: Lowering, op: MemBarOp) -> None:
    if e.ub.records:
        e.ub.log.barrier()
