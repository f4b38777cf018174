"""Which earlier accesses each access must follow, as sets of bits. Nothing here knows about paths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from pypto_ir.analysis.windows import Patch
from pypto_ir.passes.verify_sync.accesses import Access, may_move, meeting
from pypto_ir.passes.verify_sync.overlaps import Lag, Overlaps, Touch
from pypto_ir.passes.verify_sync.threads import Scope, Scopes, Thread
from pypto_ir.target import Pipe

Pair = tuple[Touch, Touch]


def pairs_within(thread: Thread, accesses: Iterable[Access], overlaps: Overlaps) -> list[Pair]:
    """Return the pairs of one core's accesses, earlier first, that only its path through sync can order."""
    found: list[Pair] = []
    for one, other in meeting(overlaps.spans(accesses), one_core=True):
        if not one.conflicts_with(other):
            continue
        clashes = [pair for pair in dict.fromkeys([(one, other), (other, one)]) if _clash(*pair)]
        if clashes and not overlaps.insert_apart(Touch(thread, one), Touch(thread, other)):
            found += [(Touch(thread, earlier), Touch(thread, later)) for earlier, later in clashes]
    return found


def _clash(earlier: Access, later: Access) -> bool:
    if earlier.pipe is not later.pipe:
        # A mutex is granted in program order, so it orders any two pipes that hold it, whatever the path.
        return not (earlier.phased and later.phased) and earlier.locks.isdisjoint(later.locks)
    if not earlier.locks.isdisjoint(later.barred):  # either another pipe took the mutex since, or a barrier runs
        return False
    # Within a pipe only overlapping destinations matter, but V, where it is not in order, also reads what it wrote.
    return not later.in_order and ((earlier.writes and later.writes) or later.pipe is Pipe.V)


class _Age(NamedTuple):
    touch: Touch
    depth: int | None = None
    """The loop that has started a new trip since, by its depth; None if none has."""
    trips: int = 0
    or_more: bool = False


class Conflicts:
    """Has a bit for each access that another must follow.

    A window that moves with its loops has more bits just below that one: for each loop, outermost first, one for each
    number of trips that it can be behind. Without `scopes` it has none, and all trips are taken to overlap.
    """

    def __init__(self, pairs: Iterable[Pair], overlaps: Overlaps, scopes: Scopes | None, lags: int = 1) -> None:
        """From `lags` trips back, the windows of another core of the block are not told apart."""
        self._overlaps, self._scopes = overlaps, scopes
        self.ages: list[_Age] = []
        """By bit."""
        self.own: dict[Touch, int] = {}
        self.of_pipe: dict[tuple[Thread, Pipe], int] = defaultdict(int)
        self.candidates: dict[Touch, int] = defaultdict(int)
        self._certain: dict[Touch, int] = defaultdict(int)
        self._ageing: dict[Scope, tuple[int, int, int]] = {}
        self._answers: dict[Hashable, bool] = {}
        pairs, bits = list(pairs), dict[Touch, int]()
        lagging = {earlier for earlier, later in pairs if _in_one_block(earlier.thread, later.thread)}
        for earlier, later in pairs:
            if earlier not in bits:
                bits[earlier] = self._allocate(earlier, lags if earlier in lagging else 1)
            self.candidates[later] |= bits[earlier]

    def unordered(self, later: Touch, pending: int) -> int:
        """Return those of the pending bits that an access may overlap. Windows are compared when first in doubt."""
        doubtful = pending & self.candidates[later] & ~self._certain[later]
        for bit in bits_of(doubtful):
            if self._overlap(self.ages[bit], later):
                self._certain[later] |= 1 << bit
            else:
                self.candidates[later] &= ~(1 << bit)
        return pending & self.candidates[later]

    def ageing(self, scope: Scope) -> tuple[int, int, int] | None:
        return self._ageing.get(scope)

    def _allocate(self, touch: Touch, lags: int) -> int:
        first, scopes = len(self.ages), self._scopes
        loops = touch.step.body.loops if scopes is not None and _moves(touch.access) else ()
        for depth in range(len(loops)):
            self.ages += [_Age(touch, depth, trips, trips == lags) for trips in range(lags, 0, -1)]
        self.ages.append(_Age(touch))
        self.own[touch] = top = 1 << (len(self.ages) - 1)
        for depth, loop in enumerate(loops):
            assert scopes is not None
            oldest, newest = 1 << (first + depth * lags), 1 << (first + depth * lags + lags - 1)
            masks = self._ageing.get(scope := scopes.of(touch.thread, loop), (0, 0, 0))
            self._ageing[scope] = masks[0] | 2 * (newest - oldest), masks[1] | 2 * (top - newest), masks[2] | newest
        self.of_pipe[touch.thread, touch.access.pipe] |= (bits := 2 * top - (1 << first))
        return bits

    def _overlap(self, age: _Age, later: Touch) -> bool:
        earlier, first, second = age.touch, age.touch.access.where, later.access.where
        if self._scopes is not None and earlier.thread == later.thread and earlier.access.view and later.access.view:
            step = None if age.depth is None else earlier.step.body.loops[age.depth]
            return not self._overlaps.slices_apart(earlier, later, step.loop if step else None)
        if self._scopes is None or not (isinstance(first, Patch) and isinstance(second, Patch)):
            return True
        if earlier.thread.block != later.thread.block:
            return True
        mine, theirs = earlier.step.body.loops if _moves(earlier.access) else (), later.step.body.loops
        if earlier.thread == later.thread:
            loop = None if age.depth is None or mine[age.depth] not in theirs else mine[age.depth].loop
            if (key := (first, second, loop and loop.op)) not in self._answers:
                self._answers[key] = self._overlaps.may_overlap(first, second, loop)
            return self._answers[key]
        lags = []
        for depth, (behind, ahead) in enumerate(zip(mine, theirs, strict=False)):
            is_shared = self._scopes.of(earlier.thread, behind) is self._scopes.of(later.thread, ahead)
            if is_shared and (age.depth is None or depth <= age.depth):
                lags.append(Lag(behind, ahead, age.trips, age.or_more) if depth == age.depth else Lag(behind, ahead, 0))
        return self._overlaps.meet(earlier, later, lags)


def aged(pending: int, ageing: tuple[int, int, int]) -> int:
    """Return a set of bits after a loop has started its next trip."""
    counted, younger, newest = ageing
    moving, behind = pending & younger, pending & counted
    pending = pending ^ moving ^ behind | behind >> 1
    while moving:
        moving >>= 1
        pending |= moving & newest
        moving &= younger
    return pending


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _in_one_block(one: Thread, other: Thread) -> bool:
    return one != other and one.block == other.block


def _moves(access: Access) -> bool:
    where = access.where
    return may_move(where.tensor, where.part) if isinstance(where, Patch) else access.view is not None
