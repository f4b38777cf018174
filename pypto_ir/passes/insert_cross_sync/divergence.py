"""Which values, loops and branches may differ between the cores of a block."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.references import MUTATORS
from pypto_ir.dialects.structure import ancestors, as_branch, as_exit, as_loop, constant_of, value_flows
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import BlockIdxOp, CellsType, SubblockIdxOp, SubblockNumOp
from pypto_ir.target import Space


def is_block_number(op: Operation, subblocks: int | None) -> bool:
    """`block_idx // subblock_num`, which all cores agree on. `subblocks` is the divisor's value, if there is one."""
    if not (isinstance(op, arith.DivSIOp) and isinstance(op.lhs.owner, BlockIdxOp)):
        return False
    return isinstance(op.rhs.owner, SubblockNumOp) or (subblocks is not None and constant_of(op.rhs) == subblocks)


class Divergence:
    """Among all three cores, or between the two vector cores alone."""

    def __init__(self, kernel: KernelOp, vectors_only: bool) -> None:
        self.values: set[SSAValue] = set()
        self.ops: set[Operation] = set()
        """The ops with bodies that the cores may take different paths through."""
        self.returns: set[Operation] = set()
        """The returns that only some of the cores may take."""
        self._vectors_only, self._origins = vectors_only, Origins(kernel)
        self._subblocks = kernel.target.vector_cores_per_block if vectors_only else None
        ops, flows = list(kernel.body.walk()), list(value_flows(kernel))
        size = -1
        while size != (size := len(self.values) + len(self.ops)):
            for op in ops:
                self._examine(op)
            self.values.update([merged for source, merged in flows if source in self.values])

    def outermost(self, op: Operation, below: Operation | None = None) -> Operation | None:
        """The outermost divergent op around `op`."""
        return next((around for around in reversed([*ancestors(op, below)]) if around in self.ops), None)

    def _examine(self, op: Operation) -> None:
        if (leaving := as_exit(op)) is not None:
            if self.outermost(op, leaving.destination) is not None:
                (self.ops if leaving.destination else self.returns).add(leaving.destination or op)
        elif op.regions:
            if self._diverges(op):
                self.ops.add(op)
                self.values.update(op.results, *(block.args for region in op.regions for block in region.blocks))
        elif not is_block_number(op, self._subblocks):
            ids = (BlockIdxOp, SubblockIdxOp) if self._vectors_only else (BlockIdxOp, SubblockIdxOp, SubblockNumOp)
            differs = isinstance(op, ids) or _reads_own_memory(op) or not self.values.isdisjoint(op.operands)
            if differs:
                self.values.update(op.results)
            for state in _changed_by(op):
                if differs or self.outermost(op) is not None:
                    self.values.update(self._origins.of(state))

    def _diverges(self, op: Operation) -> bool:
        if op in self.ops:
            return True
        if loop := as_loop(op):
            return loop.bounds is not None and not self.values.isdisjoint(loop.bounds[1:])
        if branch := as_branch(op):
            return branch.condition in self.values
        return isinstance(op, SectionOp) and not self._vectors_only


def _reads_own_memory(op: Operation) -> bool:
    return isinstance(op, Instruction) and bool(op.results) and any(each.space is Space.Vec for each in op.effects())


def _changed_by(op: Operation) -> list[SSAValue]:
    """The cursors, cells and descriptors that it may change. Each core has its own."""
    if isinstance(op, Instruction):
        return [operand for operand in op.operands if isinstance(operand.type, CellsType)]
    return [op.operands[0]] if isinstance(op, MUTATORS) else []
