"""Orders on-chip hazards with a mutex for each buffer, which is right whatever decides the slot or the path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.dependences.hazards import Hazards
from pypto_ir.target import Pipe

Slot = tuple[int, int]
"""The number of an access, and a slot of its ring."""


@dataclass(eq=False)
class Lock:
    """Accesses that all share some byte. A mutex is granted in program order, so it orders every two of them."""

    members: list[Slot]
    first: int = 0
    last: int = 0
    """The numbers of the first and the last step that take it."""
    parts: list[Lock] = field(default_factory=list)
    """A lock for each two of its pipes, where one for all would make readers wait for each other."""


def on_chip_clashes(hazards: Hazards, unordered: dict[Step, int]) -> set[tuple[Slot, Slot]]:
    """Return the conflicts between pipes that the sync so far leaves unordered, in tiles."""
    lacking: dict[int, int] = defaultdict(int)
    for step, bits in unordered.items():
        for use in hazards.uses[step.number]:
            lacking[hazards.number_of(use.access)] |= bits
    return {
        ((clash.earlier, clash.first_slot), (clash.later, clash.second_slot))
        for clash in hazards.clashes
        if isinstance(clash.first.where, range)
        and hazards.accesses[clash.earlier].pipe is not hazards.accesses[clash.later].pipe
        and lacking[clash.later] & hazards.blocks[clash.earlier].bits
    }


def plan_locks(hazards: Hazards, clashes: set[tuple[Slot, Slot]], free: Sequence[int]) -> dict[Slot, list[int]]:
    """Return the mutex ids that each access takes at each slot."""
    steps: dict[int, list[int]] = defaultdict(list)
    for step, uses in zip(hazards.graph.steps, hazards.uses, strict=True):
        for use in uses:
            steps[hazards.number_of(use.access)].append(step.number)
    rivals: dict[Slot, set[Slot]] = defaultdict(set)
    for one, other in clashes:
        rivals[one].add(other)
        rivals[other].add(one)

    def lock_for(slots: Sequence[Slot]) -> Iterator[Lock]:
        among = set(slots)
        if members := [slot for slot in slots if not rivals[slot].isdisjoint(among)]:
            numbers = [steps[number][end] for number, _ in members for end in (0, -1)]
            yield Lock(members, min(numbers), max(numbers))

    locks = [lock for clique in _cliques(hazards, sorted(rivals)) for lock in lock_for(clique)]
    for lock in locks:
        by_pipe: dict[Pipe, list[Slot]] = defaultdict(list)
        for slot in lock.members:
            by_pipe[hazards.accesses[slot[0]].pipe].append(slot)
        if sum(any(_only_reads(hazards, slot, steps) for slot in slots) for slots in by_pipe.values()) > 1:
            lock.parts = [part for one, other in combinations(by_pipe.values(), 2) for part in lock_for(one + other)]
    finer = [part for lock in locks for part in lock.parts or [lock]]
    ids: dict[Slot, list[int]] = defaultdict(list)
    for lock, number in _numbered(finer if len(finer) <= len(free) else locks, free):
        for slot in lock.members:
            ids[slot] += [number] * (number not in ids[slot])
    return ids


def _only_reads(hazards: Hazards, slot: Slot, steps: dict[int, list[int]]) -> bool:
    """Return whether some instruction reads a slot without also writing it."""
    access = hazards.accesses[slot[0]]
    written = access._replace(writes=True)
    return any(all(use.access != written for use in hazards.uses[number]) for number in steps[slot[0]])


def _cliques(hazards: Hazards, slots: Iterable[Slot]) -> Iterator[list[Slot]]:
    """Yield the largest sets of slots that all share a byte."""
    by_memory: dict[Hashable, list[tuple[range, Slot]]] = defaultdict(list)
    for number, at in slots:
        piece = hazards.accesses[number].pieces[at]
        assert piece is not None and isinstance(piece.where, range)
        by_memory[hazards.accesses[number].memory].append((piece.where, (number, at)))
    for entries in by_memory.values():
        active: list[tuple[range, Slot]] = []
        for span, slot in sorted(entries, key=lambda entry: entry[0].start):
            if len(staying := [entry for entry in active if entry[0].stop > span.start]) < len(active):
                yield [slot for _, slot in active]
            active = [*staying, (span, slot)]
        yield [slot for _, slot in active]


def _numbered(locks: list[Lock], free: Sequence[int]) -> Iterator[tuple[Lock, int]]:
    """With more locks than ids, each shares the id that the text has left alone the longest, or else the least shared.

    Sharing only adds order, between accesses that lie far apart if any do.
    """
    holders: dict[int, list[int]] = {number: [] for number in free}
    """The last step of each lock that has the id, of those that have not yet ended, or of the last to end."""
    for lock in sorted(locks, key=lambda lock: lock.first):
        ranks = {
            number: (sum(end >= lock.first for end in ends), max(ends, default=-1)) for number, ends in holders.items()
        }
        number = min(free, key=ranks.__getitem__)
        holders[number] = [*(end for end in holders[number] if end >= lock.first), lock.last]
        yield lock, number
