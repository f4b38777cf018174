"""assign-cores: decide which cores run a kernel, and put each instruction of a mixed one in a section."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.pipe import SyncAllOp, SyncCoreType
from pypto_ir.dialects.structure import as_exit
from pypto_ir.dialects.system.control import IfOp, SectionOp, YieldOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import SubblockIdxOp, UndefinedOp
from pypto_ir.dialects.value.base import BOTH_CORES, KernelValueOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.support.editing import bodies, program_ops
from pypto_ir.target import Core, KernelKind


@dataclass(frozen=True)
class AssignCoresPass(ModulePass):
    """Split a kernel that has no sections into cube and vector work. Unless it is split, one vector core has that."""

    name = "assign-cores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            ops = program_ops(kernel)
            if any(isinstance(each, KernelValueOp) for each in ops):
                raise refuse(kernel, "assign-cores needs instructions; run bufferize-tiles first")
            if kernel.kind is None and not any(isinstance(each, SectionOp) for each in ops):
                kernel.configure(kind=_assign(kernel, ops))


def _assign(kernel: KernelOp, ops: list[Operation]) -> KernelKind:
    needed = {cores[0] for op in ops if isinstance(op, Instruction) and len(cores := op.cores()) == 1}
    if len(needed) < 2 and not any(isinstance(op, SyncAllOp) and op.core_type is SyncCoreType.MIX for op in ops):
        return KernelKind.cube if Core.cube in needed else KernelKind.vector
    e = Emitter(ops[0])
    is_first = None if kernel.attributes.pop(BOTH_CORES, None) else e.compare(e.emit(SubblockIdxOp).result, "eq", 0)
    _split(kernel.body.block, _vector_only(ops), is_first)
    return KernelKind.hybrid


def _vector_only(ops: list[Operation]) -> set[Operation]:
    """Return the ops that read an element of a tile, and all that depends on them. The cube core cannot run them."""
    pending: list[Operation] = [op for op in ops if isinstance(op, Instruction) and op.results and len(op.cores()) == 1]
    found: set[Operation] = set()
    while pending:
        if (op := pending.pop()) in found:
            continue
        found.add(op)
        pending += [use.operation for result in op.results for use in result.uses]
        for inner in op.walk():
            if isinstance(inner, Instruction) and Core.vector not in inner.cores():
                cause = "the cube core needs a value that comes from an element of a tile"
                raise refuse(inner, f"{cause}; write that element to a tensor in a scope of its own")
            if (leaving := as_exit(inner)) and leaving.destination and not op.is_ancestor(leaving.destination):
                pending.append(leaving.destination)
    return found


def _split(block: Block, vector_only: set[Operation], is_first: SSAValue | None) -> None:
    runs: list[tuple[Core, list[Operation]]] = []
    is_open = False
    for op in block.ops:
        if op in vector_only or (isinstance(op, Instruction) and not op.results):
            core = Core.cube if isinstance(op, Instruction) and Core.vector not in op.cores() else Core.vector
            if not is_open or runs[-1][0] is not core:
                runs.append((core, []))
            runs[-1][1].append(op)
            is_open = True
        elif op.regions or isinstance(op, Instruction | SyncAllOp):  # scalars and new descriptors do not end a run
            is_open = False
            for body in bodies(op):
                _split(body, vector_only, is_first)
    for core, run in reversed(runs):
        _enclose(block, core, run, is_first)


def _enclose(block: Block, core: Core, run: list[Operation], is_first: SSAValue | None) -> None:
    anchor, inner = run[-1].next_op, Block()
    inner.add_ops([block.detach_op(op) for op in run])
    uses = [(it, [use for use in it.uses if not inner.is_ancestor(use.operation)]) for op in run for it in op.results]
    passed = {value: outside for value, outside in uses if outside}
    types = [value.type for value in passed]
    inner.add_op(located(YieldOp(*passed), run[0]))
    if core is Core.vector and is_first is not None:  # a block has two vector cores, and each value is computed once
        blanks = [located(UndefinedOp(result_types=[kind]), run[0]) for kind in types]
        idle = Block([*blanks, located(YieldOp(*(op.result for op in blanks)), run[0])])
        branch = located(IfOp(is_first, types, Region(inner), Region(idle)), run[0])
        inner = Block([branch, located(YieldOp(*branch.results), run[0])])
    section = located(SectionOp(core, types, Region(inner)), run[0])
    block.add_op(section) if anchor is None else block.insert_op_before(section, anchor)
    for result, outside in zip(section.results, passed.values(), strict=True):
        for use in outside:
            use.operation.operands[use.index] = result
