"""Each tile or id that is chosen at run time, as a table and the residue that indexes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Body, ControlTree
from pypto_ir.analysis.dependences.cursors import Cursors
from pypto_ir.analysis.dependences.residues import Residue, Residues, period_of
from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.places import Place, Places
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp
from pypto_ir.dialects.tile.descriptors import (
    DerivedTileOp,
    GroupAccessOp,
    MakeGroupOp,
    MutexIdOp,
    PreviousOp,
    SlotOp,
)
from pypto_ir.dialects.types import INDEX

Entry = TypeVar("Entry")
Other = TypeVar("Other")
MAX_PERIOD = 8
"""The longest cycle that is followed through a branch, or round a ring in GM."""


class Choice(NamedTuple, Generic[Entry]):
    """The entry of `table` `at` a residue, whose modulus is the table's length."""

    table: tuple[Entry, ...]
    at: Residue

    def map(self, function: Callable[[Entry], Other]) -> Choice[Other]:
        return Choice(tuple(map(function, self.table)), self.at)

    def rotated(self, first: int) -> Choice[Entry]:
        """Return the same choice, with another entry at the start of the table."""
        return Choice(self.table[first:] + self.table[:first], self.at.shifted(-first))


def only(entry: Entry) -> Choice[Entry]:
    return Choice((entry,), Residue(1))


class Slots:
    def __init__(self, root: Operation, origins: Origins, integers: IntegerAnalysis) -> None:
        self.tree, self.places = ControlTree(root.regions[0].block), Places(root, origins)
        self.residues = Residues(self.tree, integers)
        self.graph, self._integers, self._origins = self.residues.graph, integers, origins
        self._cursors = Cursors(self.residues, origins)
        self._tiles: dict[SSAValue, Choice[Place]] = {}
        self._guards: dict[Body, Residue | None] = {}

    def tile(self, tile: SSAValue) -> Choice[Place]:
        """Return the places of a tile. The table is empty if the tile is undefined on every path."""
        if tile not in self._tiles:
            places = tuple(sorted(self.places.of(tile), key=_position))
            if len(places) < 2:
                self._tiles[tile] = Choice(places, Residue(1))
            elif (choice := self._selected(tile)) is not None:
                self._tiles[tile] = choice.rotated(choice.table.index(min(choice.table, key=_position)))
            else:
                merged = self.residues.merged_value(tile, len(places), lambda it: self._index_among(places, it))
                self._tiles[tile] = Choice(places, merged or self._unknown(tile, len(places)))
        return self._tiles[tile]

    def number(self, value: Index, count: int) -> Choice[int]:
        """Return the values of an id or a position, which has to be less than `count`."""
        if isinstance(value, int) or constant_of(value) is not None:
            return only(constant_of(value) or 0)
        op = value.owner
        if isinstance(op, MutexIdOp):
            return self.tile(op.tile).map(lambda place: (*place.mutex_ids[op.position :], -1)[0])
        if isinstance(op, LookupOp | ChooseOp):
            entries = [constant_of(entry) for entry in (op.table if isinstance(op, LookupOp) else op.values)]
            if None not in entries:
                return self._entry([entry or 0 for entry in entries], op.position)
        is_bit = count <= 2 or self._is_toggle(value)
        low, high = (0, 1) if is_bit else self._integers.range(value)
        low, high = int(min(max(low, 0), count - 1)), int(max(min(high, count - 1), 0))
        # A part of the table is a ring of its own only if it is one of several equal parts, or has a period.
        size = high - low + 1
        if count % size and not (self._periods(value) & {size}):
            low, size = 0, count
        return Choice(tuple(range(low, low + size)), self.residues.of(value, size).shifted(-low))

    def guard(self, arm: Body) -> Residue | None:
        """Return a residue that is zero throughout one arm of a branch such as `if i % 2 == 0`."""
        if arm not in self._guards:
            self._guards[arm] = self._find_guard(arm)
        return self._guards[arm]

    def _find_guard(self, arm: Body) -> Residue | None:
        test = arm.owner.branch.condition.owner if arm.owner and arm.owner.branch else None
        if arm.owner is None or not isinstance(test, arith.CmpiOp) or test.lhs.type != INDEX:
            return None
        relation, constant = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data], constant_of(test.rhs)
        if relation not in ("eq", "ne") or constant is None:
            return None
        period = period_of(test.lhs.owner)
        if (relation == "eq") == (arm is arm.owner.bodies[0]):
            modulus = period or 1 + self._is_toggle(test.lhs)
        else:
            has_one_other = constant in (0, 1) and (self._is_toggle(test.lhs) or (period == 2 and not constant))
            modulus, constant = 1 + has_one_other, 1 - constant
        return self.residues.of(test.lhs, modulus).shifted(-constant) if 1 < modulus <= MAX_PERIOD else None

    def _is_toggle(self, value: SSAValue) -> bool:
        """Return whether a value is 0 or 1 because all that flows into it is, through `1 - x` and `x ^ 1`."""
        seen, pending = {value}, [value]
        while pending:
            for origin in self._origins.of(pending.pop()):
                op = origin.owner
                if isinstance(op, arith.XOrIOp) or (isinstance(op, arith.SubiOp) and constant_of(op.lhs) == 1):
                    pending += set(op.operands) - seen
                    seen.update(op.operands)
                elif constant_of(origin) not in (0, 1) and not (period_of(op) == 2 and self._is_natural(origin)):
                    return False
        return True

    def _is_natural(self, value: SSAValue) -> bool:
        return self._integers.range(value).low >= 0

    @staticmethod
    def _periods(value: SSAValue) -> set[int | None]:
        parts = value.owner.operands if isinstance(value.owner, arith.AddiOp) else (value,)
        return {period_of(part.owner) for part in parts}

    def _entry(self, table: Sequence[Entry], position: Index) -> Choice[Entry]:
        return self.number(position, len(table)).map(lambda at: table[at % len(table)])

    def _selected(self, tile: SSAValue) -> Choice[Place] | None:
        op = tile.owner
        if isinstance(op, DerivedTileOp):
            return self.tile(op.source).map(lambda place: self.places.derive(op, place))
        if isinstance(op, ChooseOp) and all(len(self.places.of(value)) == 1 for value in op.values):
            return self._entry([self.tile(value).table[0] for value in op.values], op.position)
        if isinstance(op, GroupAccessOp) and isinstance(op.group.owner, MakeGroupOp):
            slots = self.places.slots(op.group.owner)
            if isinstance(op, SlotOp):
                return self._entry(slots, op.position)
            if (cursor := self._cursors.after.get(op)) is not None:
                return Choice(slots, cursor.shifted(-isinstance(op, PreviousOp)))
        return None

    def _index_among(self, places: tuple[Place, ...], tile: SSAValue) -> Residue:
        choice = self.tile(tile)
        if choice.table == places:
            return choice.at
        if len(choice.table) == 1 and choice.table[0] in places:
            return Residue(len(places), places.index(choice.table[0]))
        return self.residues.unknown((tile, places), self.residues.definer(tile), len(places))

    def _unknown(self, tile: SSAValue, count: int) -> Residue:
        return self.residues.unknown(tile, self.residues.definer(tile), count)


def _position(place: Place) -> tuple[int, int, int, tuple[int, ...]]:
    return place.address, place.slack, place.stop, place.mutex_ids
