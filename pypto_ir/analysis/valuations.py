"""Abstract execution of the tracked scalars. Where a value that matters is open, each case is followed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.integers.congruences import FOLDABLE, UNKNOWN, Congruence, fold
from pypto_ir.analysis.places import Place
from pypto_ir.analysis.tracking import MAX_PERIOD, Tracking
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.pipe import EventOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.scalars import ChooseOp, GetCellOp, LookupOp, MakeCellsOp, SetCellOp, cells_spec
from pypto_ir.dialects.tile.descriptors import (
    DerivedTileOp,
    GroupAccessOp,
    MakeGroupOp,
    MutexIdOp,
    NextOp,
    PreviousOp,
    SlotOp,
)
from pypto_ir.dialects.types import INDEX, TileType

_MAX_CASES = 8


class EventSlot(NamedTuple):
    """One of the ids that a symbolic event will get."""

    number: int
    slot: int


Valuation = dict[SSAValue, Any]
"""A `Congruence` for an integer or a group's cursor, a `Place` for a tile, an `EventSlot`, or a tuple for cells.

A value that is absent is unknown. A valuation is never changed once it is shared.
"""


class Evaluator:
    def __init__(self, tracking: Tracking) -> None:
        self._tracking = tracking
        self._needs = tracking.needs

    def is_relevant(self, op: Operation) -> bool:
        return any(result in self._needs for result in op.results) or self._tracking.advances(op)

    def value(self, valuation: Valuation, value: Index) -> Any:
        if not isinstance(value, int):
            if value in valuation:
                return valuation[value]
            if isinstance(value.type, TileType):
                places = self._tracking.places.of(value)
                return next(iter(places)) if len(places) == 1 else UNKNOWN
        constant = constant_of(value)
        if constant is None:
            return UNKNOWN
        return Congruence(constant & 1 if not isinstance(value, int) and value.type == i1 else constant)

    def integer(self, valuation: Valuation, value: Index) -> int | None:
        known = self.value(valuation, value)
        return known.value if isinstance(known, Congruence) and not known.modulus else None

    def bind(self, valuation: Valuation, bindings: Iterable[tuple[SSAValue, Any]]) -> list[Valuation]:
        """Bind values, with one valuation for each case of a small remainder that is needed but unknown."""
        cases = [valuation]
        for name, value in bindings:
            if (need := self._needs.get(name)) is not None:
                options = self._options(value, need.modulus)
                cases = [_with(case, name, option) for case in cases for option in options]
        return cases

    @staticmethod
    def _options(value: Any, modulus: int) -> Sequence[Any]:
        if not isinstance(value, Congruence) or value.modulus % modulus == 0:
            return [value]
        value = value.reduced(modulus)
        if modulus // value.modulus > _MAX_CASES:
            return [value]
        return [Congruence(residue, modulus) for residue in range(value.value, modulus, value.modulus)]

    def widened(self, name: SSAValue, value: Any, is_counter: bool = False) -> Any:
        """Widen a loop-carried value, so that it has only finitely many abstract values."""
        need = self._needs.get(name)
        if need is None or not isinstance(value, Congruence):
            return value
        if need.exact and not is_counter and not value.modulus and abs(value.value) < MAX_PERIOD:
            return value
        return value.reduced(need.modulus)

    def run(self, op: Operation, valuation: Valuation) -> list[Valuation]:
        """The valuations after a scalar op; none if it must fault."""
        if isinstance(op, GroupAccessOp):
            return self._access_group(op, valuation)
        if isinstance(op, SetCellOp):
            return [self._store(op, valuation)]
        if isinstance(op, ChooseOp | LookupOp):
            table = op.values if isinstance(op, ChooseOp) else op.table
            cases = self._cases(valuation, op.position, len(table))
            if cases is not None:
                return [v for case, at in cases for v in self.bind(case, [(op.result, self.value(case, table[at]))])]
        if len(op.results) != 1:
            return self.bind(valuation, ((result, UNKNOWN) for result in op.results))
        return [v for value in self._results(op, valuation) for v in self.bind(valuation, [(op.results[0], value)])]

    def _results(self, op: Operation, valuation: Valuation) -> Sequence[Any]:
        operands = [self.value(valuation, operand) for operand in op.operands]
        result = op.results[0]
        if isinstance(op, FOLDABLE) and result.type in (INDEX, i1) and all(type(v) is Congruence for v in operands):
            needs_sign = isinstance(op, arith.DivSIOp | arith.RemSIOp) and operands[0].modulus > 1
            return fold(op, operands[0], operands[1], needs_sign and self._tracking.is_natural(op.operands[0]))
        if isinstance(op, arith.SelectOp):
            condition = self.integer(valuation, op.cond)
            return list(dict.fromkeys(operands[1:])) if condition is None else [operands[1 if condition else 2]]
        if isinstance(op, EventOp) and (slot := self.integer(valuation, op.slot)) is not None:
            return [EventSlot(op.number, slot)]
        if isinstance(op, MakeGroupOp) and self._tracking.owns_state(result):
            return [Congruence(len(self._tracking.places.slots(op)) - 1)]
        if isinstance(op, MakeCellsOp) and self._tracking.owns_state(result):
            return [(Congruence(0),) * cells_spec(result).length]
        if isinstance(op, GetCellOp) and op.cells in valuation and self._tracking.owns_state(op.cells):
            cells, position = valuation[op.cells], self.integer(valuation, op.position)
            return [cells[position] if position is not None and 0 <= position < len(cells) else UNKNOWN]
        if operands and isinstance(operands[0], Place):
            if isinstance(op, DerivedTileOp):
                return [self._tracking.places.derive(op, operands[0])]
            if isinstance(op, MutexIdOp):
                return [Congruence((*operands[0].mutex_ids[op.position :], -1)[0])]
        return [UNKNOWN]

    def _cases(self, valuation: Valuation, index: Index, count: int) -> list[tuple[Valuation, int]] | None:
        """Each value that an index into `count` entries can have; None if there are too many to follow."""
        if (position := self.integer(valuation, index)) is not None:
            return [(valuation, position)] if 0 <= position < count else []
        if count > _MAX_CASES or isinstance(index, int):
            return None
        known = self.value(valuation, index)
        positions = range(known.value, count, known.modulus) if isinstance(known, Congruence) else range(count)
        return [(_with(valuation, index, Congruence(position)), position) for position in positions]

    def _access_group(self, op: GroupAccessOp, valuation: Valuation) -> list[Valuation]:
        group = op.group.owner
        cases = None
        if isinstance(group, MakeGroupOp) and (isinstance(op, SlotOp) or self._tracking.owns_state(op.group)):
            slots = self._tracking.places.slots(group)
            cases = self._cases(valuation, op.position if isinstance(op, SlotOp) else op.group, len(slots))
        if cases is None:
            return self.bind(valuation, [(op.result, UNKNOWN)])
        results = []
        for case, position in cases:
            slot = (position + isinstance(op, NextOp) - isinstance(op, PreviousOp)) % len(slots)
            moved = _with(case, op.group, Congruence(slot)) if isinstance(op, NextOp) else case
            results += self.bind(moved, [(op.result, slots[slot])])
        return results

    def _store(self, op: SetCellOp, valuation: Valuation) -> Valuation:
        position, length = self.integer(valuation, op.position), cells_spec(op.cells).length
        if position is None or not 0 <= position < length or not self._tracking.owns_state(op.cells):
            return _with(valuation, op.cells, UNKNOWN)
        cells = list(valuation.get(op.cells, (UNKNOWN,) * length))
        cells[position] = self.widened(op.cells, self.value(valuation, op.value))
        return _with(valuation, op.cells, tuple(cells))


def _with(valuation: Valuation, name: SSAValue, value: Any) -> Valuation:
    changed = {**valuation, name: value}
    if isinstance(value, Congruence) and value == UNKNOWN:
        del changed[name]
    return changed
