"""The mutexes of a core, which are granted in program order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp
from pypto_ir.sim.chip.lanes import AWAIT, FIRE, Lane, Stall, Token
from pypto_ir.sim.semantics import Fault

if TYPE_CHECKING:
    from pypto_ir.sim.scalar.unit import ScalarUnit

_Mutex = tuple[int, Callable[[Token], Stall]]
"""Its id, and what explains a wait for it."""


class Guard(NamedTuple):
    """A lock and its unlock, on particular mutexes."""

    lock: MutexOp
    unlock: MutexOp
    mutexes: tuple[_Mutex, ...]


def _explain(number: int, token: Token) -> Stall:
    title, place, pipe = f"mutex {number}", source_of(token.op), token.lane.pipe
    if token.waiter is token.lane or isinstance(token.op, MutexLockOp):
        return Stall(title, f"{pipe} holds it", f"unlock it on {pipe} before this lock (see {place})")
    return Stall(title, f"its unlock at {place} is held up on {pipe}")


@cache
def _mutex(number: int) -> _Mutex:
    return number, partial(_explain, number)


@lru_cache(maxsize=1024)
def _named(numbers: tuple[int, ...], automatic: bool, count: int) -> tuple[_Mutex, ...]:
    wanted = [number for number in dict.fromkeys(numbers) if number != -1]
    for number in wanted if automatic else numbers:
        if number not in range(count):
            raise Fault("event-id", f"the mutex id is {number}; use 0..{count - 1}")
    return tuple(map(_mutex, wanted))


class Mutexes:
    __slots__ = ("_count", "_held", "_latest", "_nested", "_others", "_unit")

    def __init__(self, unit: ScalarUnit) -> None:
        self._unit, self._count = unit, unit.core.target.mutex_ids
        self._latest: list[Token | None] = [None] * self._count
        """By id, the unlock that the next lock waits for. A token's op is its lock until the unlock is issued."""
        self._others: dict[int, list[Token]] = {}
        """Earlier ones that it waits for too, after an unlock with no lock."""
        self._held: dict[tuple[int, Lane], Token] = {}
        self._nested: set[int] = set()
        """Those that a pipe has locked twice over, which the deadlock will report."""

    def guard(self, lock: MutexOp, unlock: MutexOp, numbers: tuple[int, ...]) -> Guard:
        return Guard(lock, unlock, _named(numbers, lock.automatic, self._count))

    def lock(self, op: MutexOp, lane: Lane | None, numbers: tuple[int, ...]) -> None:
        lane = lane or self._unit.require_lane(lane, op)
        guard = self.guard(op, op, numbers)
        for (number, _), token in zip(guard.mutexes, self.enter(guard, lane), strict=True):
            self._held[number, lane] = token

    def enter(self, guard: Guard, lane: Lane) -> tuple[Token, ...]:
        """Wait for each mutex. It is free again when its token fires, which the caller must see to."""
        unit, latest, (lock, unlock, mutexes) = self._unit, self._latest, guard
        tokens: tuple[Token, ...] = ()
        for number, explain in mutexes:
            if self._held or self._others:
                self._await_all(lock, lane, number)
            elif (earlier := latest[number]) is not None and earlier.lane is not lane:
                lane.queue.append((AWAIT, earlier, lock, unit.now, unit.knowledge))
            latest[number] = token = Token(explain, lane, unlock)
            tokens += (token,)
        return tokens

    def _awaited(self, number: int) -> list[Token]:
        latest = self._latest[number]
        return [] if latest is None else [*self._others.pop(number, ()), latest]

    def _await_all(self, lock: MutexOp, lane: Lane, number: int) -> None:
        still_open = self._held.pop((number, lane), None)
        for earlier in self._awaited(number):
            # A pipe's own earlier section is not ordered before this one; but one that is still open hangs it.
            if earlier.lane is lane:
                if not still_open:
                    continue
                self._nested.add(number)
            self._unit.put(lane, AWAIT, earlier, lock)

    def unlock(self, op: MutexOp, lane: Lane | None, numbers: tuple[int, ...]) -> None:
        lane = lane or self._unit.require_lane(lane, op)
        for mutex in _named(numbers, op.automatic, self._count):
            token = self._held.pop((mutex[0], lane), None) or self._unlock_without_lock(op, lane, mutex)
            token.op = op
            self._unit.put(lane, FIRE, token, op)

    def _unlock_without_lock(self, op: MutexOp, lane: Lane, mutex: _Mutex) -> Token:
        number, explain = mutex
        if number not in self._nested:
            message = f"{lane} unlocks mutex {number}, which it does not hold; lock it on {lane.pipe} first"
            lane.core.chip.log.at_ops("leftover", message, op)
        self._others[number] = [earlier for earlier in self._awaited(number) if earlier.lane is not lane]
        self._latest[number] = token = Token(explain, lane, op)
        return token

    def report_leftovers(self) -> None:
        for (number, lane), token in self._held.items():
            message = f"{lane} still holds mutex {number} when the core ends; add a mutex_unlock on {lane.pipe}"
            lane.core.chip.log.at_ops("leftover", message, token.op)
