"""Which scalars decide slots, ids and periodic branches, and how much must be known of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import gcd, lcm

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.control_tree import ControlTree
from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.analysis.integers.congruences import FOLDABLE, low_bits_modulus
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.places import Places
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import EventOp
from pypto_ir.dialects.structure import as_branch, as_loop, constant_of, value_flows
from pypto_ir.dialects.system.scalars import (
    CellsType,
    ChooseOp,
    GetCellOp,
    LookupOp,
    MakeCellsOp,
    SetCellOp,
    cells_spec,
)
from pypto_ir.dialects.tile.descriptors import (
    DerivedTileOp,
    GroupAccessOp,
    MakeGroupOp,
    MutexIdOp,
    NextOp,
    SlotOp,
)
from pypto_ir.dialects.types import INDEX, TileType

MAX_PERIOD = 16
"""The longest cycle of slots or remainders that is followed."""
_MAX_MODULUS = 1 << 20


@dataclass(slots=True)
class Need:
    exact: bool = False
    modulus: int = 1


class Tracking:
    def __init__(self, root: Operation, tree: ControlTree, origins: Origins, places: Places) -> None:
        self.needs: dict[SSAValue, Need] = {}
        self.places = places
        self._root, self._origins = root, origins
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for source, merged in value_flows(root):
            self._sources[merged].append(source)
        self._pending: list[SSAValue] = []
        self._escaped: set[SSAValue] | None = None
        self._integers = IntegerAnalysis()
        self._natural: dict[SSAValue, bool] = {}
        for step in tree.steps:
            if step.branch and self._is_periodic(step.branch.condition):
                self.demand([step.branch.condition])

    def demand(self, values: Iterable[Index]) -> None:
        """Ask for the exact value of each integer, and the place of each tile."""
        for value in values:
            self._need(value, 0)
        while self._pending:
            self._propagate(self._pending.pop())

    def owns_state(self, value: SSAValue) -> bool:
        """Whether a group or cell array is only ever used under this name, so that every change to it is seen."""
        if self._escaped is None:
            self._escaped = set()
            for op in self._root.walk():
                if isinstance(op, GroupAccessOp | SetCellOp):
                    self._escaped |= self._origins.of(op.operands[0]) - {op.operands[0]}
                elif isinstance(op, Instruction):
                    cells = [operand for operand in op.operands if isinstance(operand.type, CellsType)]
                    self._escaped.update(origin for operand in cells for origin in self._origins.of(operand))
        if isinstance(value.owner, MakeCellsOp) and cells_spec(value).length > MAX_PERIOD:
            return False
        return isinstance(value.owner, MakeGroupOp | MakeCellsOp) and value not in self._escaped

    def _need(self, value: Index, modulus: int) -> None:
        """A modulus of 0 asks for the exact value."""
        if isinstance(value, int) or modulus == 1 or constant_of(value) is not None:
            return
        if isinstance(value.type, TileType) and len(self.places.of(value)) < 2:
            return
        need = self.needs.setdefault(value, Need())
        wider = Need(need.exact or not modulus, lcm(need.modulus, modulus or 1))
        if wider != need and wider.modulus <= _MAX_MODULUS:
            self.needs[value] = wider
            self._pending.append(value)

    def _pass_on(self, need: Need, values: Iterable[Index]) -> None:
        for value in values:
            self._need(value, need.modulus)
            if need.exact:
                self._need(value, 0)

    def _propagate(self, value: SSAValue) -> None:
        need, op = self.needs[value], value.owner
        self._pass_on(need, self._sources.get(value, ()))
        if isinstance(op, Block):
            loop = as_loop(op.parent_op())
            if loop and loop.bounds and value is loop.bounds.counter:
                self._pass_on(Need(False, need.modulus), (loop.bounds.start, loop.bounds.step))
        elif branch := as_branch(op):
            self._need(branch.condition, 0)
        elif isinstance(op, GroupAccessOp):
            self._need(op.position if isinstance(op, SlotOp) else op.group, 0)
        elif isinstance(op, MakeCellsOp):
            for store in self._stores(value):
                self._need(store.position, 0)
                self._pass_on(need, [store.value])
        elif isinstance(op, GetCellOp | ChooseOp | arith.SelectOp):
            selector = op.cond if isinstance(op, arith.SelectOp) else op.position
            self._need(selector, 0)
            self._pass_on(need, (operand for operand in op.operands if operand is not selector))
        elif isinstance(op, LookupOp | EventOp | MutexIdOp | DerivedTileOp):
            self._pass_on(Need(True), op.operands[:1] if isinstance(op, DerivedTileOp) else op.operands)
        elif isinstance(op, FOLDABLE) and value.type in (INDEX, i1):
            self._propagate_arithmetic(op, need)

    def _propagate_arithmetic(self, op: Operation, need: Need) -> None:
        lhs, rhs = op.operands
        constant = constant_of(rhs)
        if period := period_of(op):
            self._need(lhs, period)
        elif isinstance(op, arith.AddiOp | arith.SubiOp):
            self._pass_on(need, op.operands)
        elif isinstance(op, arith.MuliOp):
            for factor, other in ((lhs, constant), (rhs, constant_of(lhs))):
                self._pass_on(Need(need.exact, need.modulus // gcd(need.modulus, other or 1)), [factor])
        elif isinstance(op, arith.DivSIOp) and constant and constant > 0 and need.modulus > 1:
            self._pass_on(Need(need.exact, need.modulus * constant), [lhs])
        else:
            self._pass_on(Need(True), op.operands)

    @staticmethod
    def _stores(cells: SSAValue) -> Iterator[SetCellOp]:
        return (use.operation for use in cells.uses if isinstance(use.operation, SetCellOp))

    def advances(self, op: Operation) -> bool:
        """Whether an op with no tracked result still changes tracked state."""
        return isinstance(op, NextOp | SetCellOp) and op.operands[0] in self.needs

    def _is_periodic(self, condition: SSAValue) -> bool:
        """Whether a condition is made of remainders and toggles alone, so that it cycles with the slots."""
        seen, pending = {condition}, [condition]
        while pending:
            value = pending.pop()
            op = value.owner
            if value in self._sources:
                inputs = self._sources[value]
            elif isinstance(op, Block | arith.AddiOp | arith.MuliOp):
                return False
            elif constant_of(value) is not None or period_of(op):
                continue
            elif isinstance(op, arith.SubiOp) and constant_of(op.lhs) is None:
                return False
            elif isinstance(op, (*FOLDABLE, arith.SelectOp)):
                inputs = list(op.operands)
            else:
                return False
            pending.extend(set(inputs) - seen)
            seen.update(inputs)
        return True

    def is_natural(self, value: SSAValue) -> bool:
        """Return whether an integer is never negative."""
        if value not in self._natural:
            self._natural[value] = self._integers.proves_nonnegative(value)
        return self._natural[value]


def period_of(op: Operation | Block) -> int | None:
    """The `n` of `x % n` or `x & (n - 1)`, if it is short enough to follow."""
    period = None
    if isinstance(op, arith.RemSIOp):
        period = constant_of(op.rhs)
    elif isinstance(op, arith.AndIOp) and op.result.type == INDEX:
        period = low_bits_modulus(constant_of(op.rhs))
    return period if period is not None and 0 < period <= MAX_PERIOD else None
