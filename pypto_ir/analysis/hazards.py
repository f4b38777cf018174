"""Which earlier accesses each visit must be ordered after, as sets of bits. Nothing here knows about sync."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Operation

from pypto_ir.analysis.accesses import Access, Accesses
from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.analysis.windows import Patch
from pypto_ir.dialects.pipe import FOLLOWS, PRECEDES, FlagOp, MutexOp, SignalOp, stated_order
from pypto_ir.dialects.structure import Jump, Loop
from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.target import Pipe

_MAX_PATCHES = 64
"""Patches are compared pair by pair, so a tensor with more than this many counts as one piece."""

AnyPipe = TypeVar("AnyPipe", bound=Hashable)
"""What names a pipe: a `Pipe` within a core, and a core with a `Pipe` between cores. It must also sort."""


class PipeSet(NamedTuple, Generic[AnyPipe]):
    members: Sequence[AnyPipe]
    issuer: AnyPipe | None
    """The pipe that issues the work of all the others, if any. When it waits, they all do."""
    has_barriers: bool
    """Whether a barrier orders a pipe after itself. If not, that takes a handover too."""


CORE_PIPES = PipeSet[Pipe]([pipe for pipe in Pipe if pipe is not Pipe.ALL], Pipe.S, has_barriers=True)


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def unfold_with_ids(unfolding: Unfolding) -> None:
    """Unfold, so that the ids of flags, mutexes and signals are known too."""
    for step in unfolding.tree.steps:
        if isinstance(step.op, FlagOp | MutexOp | SignalOp):
            unfolding.demand(step.op.operands, step)
    unfolding.unfold()


class HazardsAmong(ABC, Generic[AnyPipe]):
    """The hazards among some pipes. Each access that conflicts with another is given a bit.

    A patch of GM that moves with its loops also has a bit for each of those loops, just below its own, outermost first.
    That bit stands for the patch as an earlier trip accessed it, and conflicts only with what can still overlap that.
    """

    UNFOLDING = Unfolding
    pipes: PipeSet[AnyPipe]

    def __init__(self, entry: EntryOp, root: Operation, effort: int = 1) -> None:
        self.unfolding = unfolding = self.UNFOLDING(root, effort)
        self._accesses = Accesses(entry, unfolding)
        unfold_with_ids(unfolding)
        self.access_of: list[Access] = []
        """The access that each bit stands for."""
        self.own_bit: dict[Access, int] = {}
        self.of_pipe: dict[AnyPipe, int] = defaultdict(int)
        self._ageing: dict[Step, tuple[int, int]] = {}
        self._conflicts: dict[Access, int] = defaultdict(int)
        self.made = self._gather(unfolding.visits)
        """The accesses of each visit, by its number; `touches` and `conflicts` likewise."""
        self._find_conflicts()
        self.touches = [self._touched(accesses) for accesses in self.made]
        self.conflicts = [self._conflicting(accesses) for accesses in self.made]

    @abstractmethod
    def pipe_at(self, step: Step) -> AnyPipe | None:
        """The pipe that runs a step, if it is an instruction or a signal."""

    @abstractmethod
    def _pipe_of(self, access: Access) -> AnyPipe: ...

    @abstractmethod
    def _clash(self, earlier: Access, later: Access) -> bool:
        """Whether sync must order two accesses that conflict, if they overlap."""

    def conflicts_of(self, access: Access) -> int:
        return self._conflicts.get(access, 0)

    def ageing_at(self, step: Step) -> tuple[int, int] | None:
        """For an exit that repeats a loop, return the bits of this trip and the bits of earlier trips."""
        if step.exit is None or step.destination is None or step.exit.jump is not Jump.REPEAT:
            return None
        return self._ageing.get(step.destination)

    def _gather(self, visits: list[Visit]) -> list[list[Access]]:
        made = [self._accesses.of(visit) for visit in visits]
        patches: dict[Hashable, set[Access]] = defaultdict(set)
        for accesses in made:
            for access in accesses:
                if isinstance(access.where, Patch):
                    patches[access.memory].add(access)
        whole = {
            access: access._replace(where=Patch(access.where.tensor, None), loops=())
            for crowd in patches.values()
            for access in crowd
            if len(crowd) > _MAX_PATCHES and isinstance(access.where, Patch)
        }
        return [[whole.get(access, access) for access in accesses] for accesses in made] if whole else made

    def _find_conflicts(self) -> None:
        by_memory: dict[Hashable, dict[Access, None]] = defaultdict(dict)
        for accesses in self.made:
            for access in accesses:
                by_memory[access.memory][access] = None
        for group in by_memory.values():
            for earlier, later in _overlapping_pairs(list(group)):
                if _conflict(earlier, later) and self._clash(earlier, later):
                    for age in self._overlapping_ages(earlier, later):
                        self._conflicts[later] |= 1 << (self._bit(earlier) - len(earlier.loops) + age)

    def _may_overlap(self, earlier: Access, later: Access, trips_back: Loop | None) -> bool:
        assert isinstance(earlier.where, Patch) and isinstance(later.where, Patch)
        return self._accesses.windows.may_overlap(earlier.where, later.where, trips_back)

    def _overlapping_ages(self, earlier: Access, later: Access) -> Iterator[int]:
        if not (isinstance(earlier.where, Patch) and isinstance(later.where, Patch)):
            yield 0
            return
        in_same_trips = self._may_overlap(earlier, later, None)
        for age, step in enumerate(earlier.loops):
            if self._may_overlap(earlier, later, step.loop) if step in later.loops else in_same_trips:
                yield age
        if in_same_trips:
            yield len(earlier.loops)

    def _bit(self, access: Access) -> int:
        if access not in self.own_bit:
            first, count = len(self.access_of), len(access.loops) + 1
            self.access_of += [access] * count
            self.own_bit[access] = first + count - 1
            self.of_pipe[self._pipe_of(access)] |= ((1 << count) - 1) << first
            for age, loop in enumerate(access.loops):
                younger, aged = self._ageing.get(loop, (0, 0))
                younger |= ((1 << (count - age - 1)) - 1) << (first + age + 1)
                self._ageing[loop] = younger, aged | 1 << (first + age)
        return self.own_bit[access]

    def _touched(self, accesses: list[Access]) -> int:
        return sum({1 << self.own_bit[access] for access in accesses if access in self.own_bit})

    def _conflicting(self, accesses: list[Access]) -> int:
        mask = 0
        for access in accesses:
            mask |= self.conflicts_of(access)
        return mask


class Hazards(HazardsAmong[Pipe]):
    """The hazards between the pipes of one core, including the orders that its ops state."""

    pipes = CORE_PIPES

    def __init__(self, entry: EntryOp, root: Operation, effort: int = 1) -> None:
        super().__init__(entry, root, effort)
        self._add_stated_orders()

    def pipe_at(self, step: Step) -> Pipe | None:
        return step.pipe

    def _pipe_of(self, access: Access) -> Pipe:
        return access.pipe

    def _clash(self, earlier: Access, later: Access) -> bool:
        if earlier.pipe is not later.pipe:
            return not (earlier.phased and later.phased)
        # Within a pipe only overlapping destinations matter, but V, where it is not in order, also reads what it wrote.
        return not later.in_order and ((earlier.writes and later.writes) or later.pipe is Pipe.V)

    def _add_stated_orders(self) -> None:
        marked = [
            (visit, op, pipe)
            for visit in self.unfolding.visits
            if (op := visit.step.op) is not None and op.attributes and (pipe := visit.step.pipe) is not None
        ]
        preceding: dict[int, int] = defaultdict(int)
        for visit, op, pipe in marked:
            for number in stated_order(op, PRECEDES):
                bit = 1 << self._bit(Access((PRECEDES, number), range(0), pipe, writes=True))
                preceding[number] |= bit
                self.touches[visit.number] |= bit
        for visit, op, pipe in marked:
            for number in stated_order(op, FOLLOWS):
                self.conflicts[visit.number] |= preceding[number] & ~self.of_pipe[pipe]


def aged(pending: int, ageing: tuple[int, int]) -> int:
    """Move the pending bits of this trip to those of earlier trips, as a loop starts its next one."""
    younger, older = ageing
    moving = pending & younger
    pending ^= moving
    while moving:
        moving >>= 1
        pending |= moving & older
        moving &= younger
    return pending


def _conflict(earlier: Access, later: Access) -> bool:
    return (earlier.writes or later.writes) and not (earlier.atomic and later.atomic)


def _overlapping_pairs(accesses: list[Access]) -> Iterator[tuple[Access, Access]]:
    """Each ordered pair of accesses to one memory, itself included, unless their byte ranges are apart."""
    spans = [(access.where if isinstance(access.where, range) else range(1), access) for access in accesses]
    open_spans: list[tuple[range, Access]] = []
    for span, access in sorted((entry for entry in spans if entry[0]), key=lambda entry: entry[0].start):
        open_spans = [entry for entry in open_spans if entry[0].stop > span.start]
        yield access, access
        for _, other in open_spans:
            yield other, access
            yield access, other
        open_spans.append((span, access))
