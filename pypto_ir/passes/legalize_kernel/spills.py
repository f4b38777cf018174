"""Reserves room after the address-less tiles that an instruction runs past by design."""

from pypto_ir.dialects.instruction import ByteRange, Instruction
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import MakeTileOp
from pypto_ir.dialects.tile.operand_rules import Spills
from pypto_ir.passes.support.editing import program_ops, substitute


def reserve_for_spills(kernel: KernelOp) -> None:
    sizes: dict[MakeTileOp, int] = {}
    for op in program_ops(kernel):
        if not isinstance(op, Instruction):
            continue
        spilled = [getattr(op, rule.operand) for rule in op.RULES if isinstance(rule, Spills)]
        for effect in op.effects() if spilled else ():
            if effect.value in spilled and isinstance(effect.part, ByteRange):
                make = spilled[spilled.index(effect.value)].owner
                if isinstance(make, MakeTileOp) and make.addr is None:
                    sizes[make] = max(sizes.get(make, 0), effect.part.stop or 0)
    for make, size in sizes.items():
        if size > make.reserved_bytes():
            substitute(make, make.rebuilt(size=size))
