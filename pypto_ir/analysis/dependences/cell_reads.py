"""Which reads of a cell, such as two uses of one field of a struct, are certain to give the same value."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.dialects.system.scalars import GetCellOp, MakeCellsOp, SetCellOp


def cell_reads(tree: ControlTree) -> dict[Operation, Hashable]:
    """Give equal keys to reads of one position that neither a store nor an end of a loop with stores lies between."""
    stored: dict[Step, set[SSAValue]] = defaultdict(set)
    for step in tree.steps:
        for op in step.scalars:
            for loop in step.body.loops if isinstance(op, SetCellOp) else ():
                stored[loop].add(op.operands[0])
    versions: Counter[SSAValue] = Counter()
    is_private: dict[SSAValue, bool] = {}
    keys: dict[Operation, Hashable] = {}
    for step in tree.steps:
        if step.index:
            versions.update(stored.get(step.body.steps[step.index - 1], ()))
        for op in step.scalars:
            if isinstance(op, MakeCellsOp):
                is_private[op.result] = all(isinstance(use.operation, GetCellOp | SetCellOp) for use in op.result.uses)
            elif isinstance(op, SetCellOp):
                versions[op.cells] += 1
            elif isinstance(op, GetCellOp) and is_private.get(op.cells):
                keys[op] = op.cells, op.position, versions[op.cells]
        versions.update(stored.get(step, ()))
    return keys
