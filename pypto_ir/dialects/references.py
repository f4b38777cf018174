"""Identifies the values that refer to mutable state, and groups those that may share it."""

from collections.abc import Iterable, Iterator

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from pypto_ir.dialects.structure import as_loop
from pypto_ir.dialects.system.scalars import CellsType, ChooseOp, SetCellOp
from pypto_ir.dialects.tile.descriptors import GroupAccessOp, NextOp, SetStrideOp, SetValidShapeOp
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TileType

DESCRIPTOR_TYPES = (TileType, GroupType, TensorType, PointerType)
REFERENCE_TYPES = (*DESCRIPTOR_TYPES, CellsType)

MUTATORS = (SetValidShapeOp, SetStrideOp, NextOp, SetCellOp)
"""The ops whose only effect is on the state behind their first operand."""


def choices(ops: Iterable[Operation]) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Yield each value that a run-time choice may give, with the result of that choice."""
    for op in ops:
        if type(op) in (ChooseOp, arith.SelectOp):
            for value in op.values if isinstance(op, ChooseOp) else op.operands[1:]:
                yield value, op.results[0]


class Families:
    """Groups references into families: two are in one family if they ever merge, or one is a slot of the other."""

    def __init__(self, ops: list[Operation], flows: list[tuple[SSAValue, SSAValue]]) -> None:
        pairs = [*flows, *choices(ops)]
        for op in ops:
            if isinstance(op, GroupAccessOp):
                pairs.append((op.group, op.result))
            elif op.regions and (loop := as_loop(op)):
                pairs.extend(zip(loop.carried, op.results, strict=True))
        pairs = [pair for pair in pairs if isinstance(pair[0].type, REFERENCE_TYPES)]
        self._merged = dict.fromkeys(value for pair in pairs for value in pair)
        self._sets = DisjointSet(list(self._merged))
        for first, second in pairs:
            self._sets.union_left(first, second)

    def head(self, value: SSAValue) -> SSAValue:
        """Return the member that stands for the value's family."""
        return self._sets.find(value) if value in self._merged else value
