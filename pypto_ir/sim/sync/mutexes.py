"""The mutexes of a core, which are granted in program order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp
from pypto_ir.sim.chip.lanes import AWAIT, FIRE, Lane, Stall, Token
from pypto_ir.sim.semantics import Fault

if TYPE_CHECKING:
    from pypto_ir.sim.scalar.unit import ScalarUnit


class _Mutex:
    __slots__ = ("awaited", "explain", "held", "nested", "title")

    def __init__(self, number: int) -> None:
        self.title = f"mutex {number}"
        self.awaited: tuple[Token, ...] = ()
        """The unlocks that the next lock waits for. A token's op is its lock until the unlock is issued."""
        self.held: dict[Lane, Token] = {}
        self.nested = False
        """Whether a pipe has locked it twice over, which the deadlock will report."""
        self.explain = self._explain  # bound once, since every lock needs it

    def _explain(self, token: Token) -> Stall:
        place, pipe = source_of(token.op), token.lane.pipe
        if token.waiter is token.lane or isinstance(token.op, MutexLockOp):
            return Stall(self.title, f"{pipe} holds it", f"unlock it on {pipe} before this lock (see {place})")
        return Stall(self.title, f"its unlock at {place} is held up on {pipe}")


class Mutexes:
    def __init__(self, unit: ScalarUnit) -> None:
        self._unit, self._log = unit, unit.core.chip.log
        self._mutexes: dict[int, _Mutex] = {}
        self._named: dict[tuple[int, ...], tuple[_Mutex, ...]] = {}

    def _find(self, op: MutexOp, numbers: tuple[int, ...]) -> Iterable[_Mutex]:
        core, wanted = self._unit.core, [number for number in dict.fromkeys(numbers) if number != -1]
        for number in wanted if op.automatic else numbers:
            if number not in range(core.target.mutex_ids):
                raise Fault("event-id", f"the mutex id is {number}; use 0..{core.target.mutex_ids - 1}")
        found = tuple(
            self._mutexes.get(number) or self._mutexes.setdefault(number, _Mutex(number)) for number in wanted
        )
        if -1 not in numbers:
            self._named[numbers] = found
        return found

    def lock(self, op: MutexOp, lane: Lane | None, numbers: tuple[int, ...]) -> None:
        lane = lane or self._unit.require_lane(lane, op)
        tokens = self.enter(op, op, lane, numbers)
        for mutex, token in zip(self._named.get(numbers) or self._find(op, numbers), tokens, strict=True):
            mutex.held[lane] = token

    def enter(self, lock: MutexOp, unlock: MutexOp, lane: Lane, numbers: tuple[int, ...]) -> list[Token]:
        """Wait for each mutex. It is free again when its token fires, which the caller must see to."""
        unit = self._unit
        tokens: list[Token] = []
        for mutex in self._named.get(numbers) or self._find(lock, numbers):
            still_open = mutex.held.pop(lane, None) if mutex.held else None
            for earlier in mutex.awaited:
                # A pipe's own earlier section is not ordered before this one; but one that is still open hangs it.
                if earlier.lane is lane:
                    if not still_open:
                        continue
                    mutex.nested = True
                lane.queue.append((AWAIT, earlier, lock, unit.now, unit.knowledge))
            mutex.awaited = awaited = (Token(mutex.explain, lane, unlock),)
            tokens += awaited
        return tokens

    def unlock(self, op: MutexOp, lane: Lane | None, numbers: tuple[int, ...]) -> None:
        unit = self._unit
        lane = lane or unit.require_lane(lane, op)
        for mutex in self._named.get(numbers) or self._find(op, numbers):
            token = mutex.held.pop(lane, None) or self._unlock_without_lock(op, lane, mutex)
            token.op = op
            lane.queue.append((FIRE, token, op, unit.now, unit.knowledge))

    def _unlock_without_lock(self, op: MutexOp, lane: Lane, mutex: _Mutex) -> Token:
        if not mutex.nested:
            message = f"{lane} unlocks {mutex.title}, which it does not hold; lock it on {lane.pipe} first"
            self._log.at_ops("leftover", message, op)
        token = Token(mutex.explain, lane, op)
        mutex.awaited = (*(earlier for earlier in mutex.awaited if earlier.lane is not lane), token)
        return token

    def report_leftovers(self) -> None:
        for mutex in self._mutexes.values():
            for lane, token in mutex.held.items():
                message = f"{lane} still holds {mutex.title} when the core ends; add a mutex_unlock on {lane.pipe}"
                self._log.at_ops("leftover", message, token.op)
