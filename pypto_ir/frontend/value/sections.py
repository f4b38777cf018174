"""Decides which cores run a kernel, and puts each instruction of a mixed one in a section."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, Region

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.control import IfOp, SectionOp, YieldOp
from pypto_ir.dialects.system.scalars import SubblockIdxOp
from pypto_ir.frontend.builder import Builder
from pypto_ir.target import Core, KernelKind


def assign_cores(builder: Builder) -> KernelKind:
    ops = [op for op in builder.entry.walk() if isinstance(op, Instruction)]
    needed = {cores[0] for op in ops if len(cores := op.cores()) == 1}
    if len(needed) < 2:
        return KernelKind.cube if Core.cube in needed else KernelKind.vector
    subblock, zero = builder.hoisted(SubblockIdxOp, SubblockIdxOp), builder.index(0)
    is_first = builder.hoisted("first", lambda: arith.CmpiOp(subblock, zero, "eq"))
    for block in dict.fromkeys(op.parent for op in ops):
        assert block is not None
        for core, run in _runs(block):
            anchor = run[-1].next_op
            body = [*map(block.detach_op, run), located(YieldOp(), run[0])]
            if core is Core.vector:  # a block has two vector cores, and each value is computed once
                body = [located(IfOp(is_first, (), Region(Block(body))), run[0]), located(YieldOp(), run[0])]
            section = located(SectionOp(core, (), Region(Block(body))), run[0])
            block.add_op(section) if anchor is None else block.insert_op_before(section, anchor)
    return KernelKind.hybrid


def _runs(block: Block) -> list[tuple[Core, list[Operation]]]:
    """List the runs of instructions for one core, last first. Scalars and new descriptors do not end a run."""
    runs: list[tuple[Core, list[Operation]]] = []
    is_open = False
    for op in block.ops:
        if not isinstance(op, Instruction):
            is_open = is_open and not op.regions
        elif op.results:
            if len(op.cores()) == 1:
                cause = "an element of a tile cannot be read in a kernel that also uses the cube core"
                raise refuse(op, f"{cause}; read it in a scope of its own")
            is_open = False
        else:
            core = Core.vector if Core.vector in op.cores() else Core.cube
            if not is_open or runs[-1][0] is not core:
                runs.append((core, []))
            runs[-1][1].append(op)
            is_open = True
    return runs[::-1]
