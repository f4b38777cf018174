"""Writes mutexes into the IR. Where the slot decides an id, the tile carries it, as with `auto_mutex`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.dependences.accesses import Use
from pypto_ir.analysis.dependences.hazards import Hazards
from pypto_ir.analysis.places import Place
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp, MutexUnlockOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, MakeGroupOp, MutexIdOp
from pypto_ir.passes.insert_sync.locks import Slot
from pypto_ir.passes.support.editing import block_of, insert_before, substitute
from pypto_ir.target import Pipe, Target

_NO_ID = -1
Mutex = int | tuple[SSAValue, int]
"""A constant id, or the id at some position among those of a tile's slot."""
_Column = dict[tuple[AllocationOp, int], int]
"""An id for each slot of some allocations."""


def free_mutex_ids(hazards: Hazards, target: Target) -> list[int]:
    ops = (step.op for step in hazards.graph.steps if isinstance(step.op, MutexOp))
    taken = {number for op in ops for it in op.mutex_ids for number in hazards.slots.number(it, target.mutex_ids).table}
    return [number for number in range(target.mutex_ids) if number not in taken]


def _bracket(op: Operation, pipe: Pipe, mutexes: Iterable[Mutex]) -> None:
    ids = [it if isinstance(it, int) else insert_before(op, MutexIdOp(it[0], position=it[1])).result for it in mutexes]
    insert_before(op, MutexLockOp(pipe=pipe, mutex_ids=ids, automatic=True))
    block_of(op).insert_op_after(located(MutexUnlockOp(pipe=pipe, mutex_ids=ids, automatic=True), op), op)


class LockEmitter:
    def __init__(self, hazards: Hazards, ids: Mapping[Slot, Sequence[int]]) -> None:
        self._hazards, self._ids, self._slots = hazards, ids, hazards.slots
        made = [op for step in hazards.graph.steps for op in step.scalars if isinstance(op, AllocationOp)]
        self._first = max((len(ids) for op in made for ids in op.slot_mutex_ids()), default=0)
        """The first position that no tile uses yet."""
        self._columns: list[_Column] = []
        self._mutexes: dict[tuple[int, SSAValue | None], list[Mutex]] = {}

    def emit(self) -> None:
        for step, uses in zip(self._hazards.graph.steps, self._hazards.uses, strict=True):
            mutexes = dict.fromkeys(mutex for use in uses for mutex in self._mutexes_of(use))
            if mutexes and step.op is not None and step.pipe is not None:
                _bracket(step.op, step.pipe, mutexes)
        for op in dict.fromkeys(op for column in self._columns for op, _ in column):
            lists = [
                (*ids, *[_NO_ID] * (self._first - len(ids)), *(it.get((op, slot), _NO_ID) for it in self._columns))
                for slot, ids in enumerate(op.slot_mutex_ids())
            ]
            own = len(op.mutex_ids[0]) if isinstance(op, MakeGroupOp) and op.mutex_ids else 0
            substitute(op, op.rebuilt(lock_ids=tuple(ids[own:] for ids in lists)))

    def _mutexes_of(self, use: Use) -> list[Mutex]:
        if (key := (self._hazards.number_of(use.access), use.tile)) not in self._mutexes:
            self._mutexes[key] = self._find([self._ids.get((key[0], at), ()) for at, _ in use.access.slots], use.tile)
        return self._mutexes[key]

    def _find(self, lists: list[Sequence[int]], tile: SSAValue | None) -> list[Mutex]:
        """`lists` has the ids of each place of the tile."""
        every: list[Mutex] = list(dict.fromkeys(number for ids in lists for number in ids))
        common = [number for number in every if all(number in ids for ids in lists)]
        if tile is None or common == every:
            return every
        wanted: dict[Place, dict[int, None]] = defaultdict(dict)
        for place, ids in zip(self._slots.tile(tile).table, lists, strict=True):
            wanted[place].update(dict.fromkeys(number for number in ids if number not in common))
        of_base: dict[Place, dict[int, None]] = defaultdict(dict)
        bases = set(self._bases(tile, frozenset()))
        for base, place in bases:
            of_base[base].update(wanted.get(place, {}))
        allocations = allocations_of(tile, self._hazards.found.origins)
        slots = {(op, at): place for op in allocations for at, place in enumerate(self._slots.places.slots(op))}
        if not set(of_base) <= set(slots.values()) or not set(wanted) <= {place for _, place in bases}:
            return every
        by_slot = {slot: sorted(of_base[place]) for slot, place in slots.items() if place in of_base}
        columns = (
            {slot: (*ids[row:], _NO_ID)[0] for slot, ids in by_slot.items()}
            for row in range(max(map(len, by_slot.values())))
        )
        return [*common, *((tile, self._position(column)) for column in columns)]

    def _bases(self, tile: SSAValue, deriving: frozenset[SSAValue]) -> Iterator[tuple[Place, Place]]:
        """Yield each place of a tile, after the slot that it is a part of."""
        places = self._slots.places
        for origin in self._hazards.found.origins.of(tile):
            if isinstance(op := origin.owner, DerivedTileOp) and origin not in deriving:
                yield from ((base, places.derive(op, it)) for base, it in self._bases(op.source, deriving | {origin}))
            elif isinstance(op, DerivedTileOp):
                yield Place(-1, 0, -1), Place(-1, 0, -1)  # a view of itself, which is no slot
            else:
                yield from ((place, place) for place in places.of(origin))

    def _position(self, column: _Column) -> int:
        for position, known in enumerate(self._columns):
            if all(known.get(slot, number) == number for slot, number in column.items()):
                known.update(column)
                return self._first + position
        self._columns.append(column)
        return self._first + len(self._columns) - 1
