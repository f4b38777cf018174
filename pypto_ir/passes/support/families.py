"""Families: the sets of references that may share mutable state."""

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.structure import as_loop
from pypto_ir.dialects.system.scalars import CellsType, SetCellOp
from pypto_ir.dialects.tile.descriptors import GroupAccessOp, NextOp, SetStrideOp, SetValidShapeOp
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TileType

DESCRIPTOR_TYPES = (TileType, GroupType, TensorType, PointerType)
REFERENCE_TYPES = (*DESCRIPTOR_TYPES, CellsType)

MUTATORS = (SetValidShapeOp, SetStrideOp, NextOp, SetCellOp)
"""The ops whose only effect is on the state behind their first operand."""


class Families:
    """References are one family if they are ever merged, or if one is a slot of the other."""

    def __init__(self, ops: list[Operation], flows: list[tuple[SSAValue, SSAValue]]) -> None:
        self._parent: dict[SSAValue, SSAValue] = {}
        pairs = list(flows)
        for op in ops:
            if isinstance(op, GroupAccessOp):
                pairs.append((op.group, op.result))
            elif op.regions and (loop := as_loop(op)):
                pairs.extend(zip(loop.carried, op.results, strict=True))
        for first, second in pairs:
            if isinstance(first.type, REFERENCE_TYPES) and self.head(first) is not self.head(second):
                self._parent[self.head(second)] = self.head(first)

    def head(self, value: SSAValue) -> SSAValue:
        """The member that stands for the value's family."""
        path = []
        while value in self._parent:
            path.append(value)
            value = self._parent[value]
        self._parent.update(dict.fromkeys(path, value))
        return value
