"""Finds the branch conditions that hold at an op, and the exits that pass values to an op."""

from __future__ import annotations

from itertools import takewhile

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.structure import Jump, ancestors, as_branch, as_exit, is_structure, walk
from pypto_ir.dialects.system.scalars import GetCellOp

Conditions = tuple[tuple[SSAValue, bool], ...]
"""Conditions with their truth values, outermost first."""


class Paths:
    def __init__(self) -> None:
        self._conditions: dict[Operation, Conditions] = {}
        self._exits: dict[Operation, list[tuple[Operation, bool]]] = {}
        self._after_cells: dict[Block | Operation, set[SSAValue]] = {}

    def conditions(self, op: Operation | None) -> Conditions:
        """Return the conditions that hold at an op, from the branches around it and from earlier early exits."""
        if op is None or (block := op.parent) is None:
            return ()
        if op not in self._conditions:
            held = self.conditions(block.parent_op())
            if around := as_branch(block.parent_op()):
                held += ((around.condition, block is around.then),)
            for each in block.ops:
                self._conditions[each] = held
                if each.regions and (branch := as_branch(each)):
                    sides = ((False, branch.then), (True, branch.otherwise))
                    held += tuple((branch.condition, truth) for truth, side in sides if _jumps_away(side))
        return self._conditions[op]

    def passed(self, op: Operation, place: int, repeats: bool = False) -> list[tuple[SSAValue, Operation]]:
        """Return each value that an exit passes to one result of `op`, or to one carried value, with that exit."""
        if op not in self._exits:
            exits = ((inner, as_exit(inner)) for inner in walk(op) if inner.next_op is None)
            self._exits[op] = [(inner, it.jump is Jump.REPEAT) for inner, it in exits if it and it.destination is op]
        return [(inner.operands[place], inner) for inner, is_repeat in self._exits[op] if is_repeat == repeats]

    def after_cells(self, cells: SSAValue) -> set[SSAValue]:
        """Return the values that may depend on what any cell holds, in the program that has these cells."""
        assert isinstance(cells.owner, Operation)
        *_, outermost = cells.owner, *takewhile(is_structure, ancestors(cells.owner))
        root = outermost.parent or outermost
        if root not in self._after_cells:
            self._after_cells[root] = found = set()
            pending: list[Operation] = [op for op in walk(root) if isinstance(op, GetCellOp)]
            seen: set[Operation] = set()
            while pending:
                if (op := pending.pop()) in seen:
                    continue
                seen.add(op)
                values = [*op.results, *(it for region in op.regions for block in region.blocks for it in block.args)]
                found.update(values)
                pending += [use.operation for value in values for use in value.uses]
                pending += [inner for region in op.regions for inner in region.ops if inner.results or as_exit(inner)]
                if (leaving := as_exit(op)) and leaving.values and leaving.destination is not None:
                    pending.append(leaving.destination)
        return self._after_cells[root]


def _jumps_away(side: Block | None) -> bool:
    leaving = as_exit(side.last_op) if side is not None else None
    return leaving is not None and leaving.jump is not Jump.FALL
