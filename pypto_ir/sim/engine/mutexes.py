"""The mutexes of a core, which are granted in program order."""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine.host import MUTEX_ID
from pypto_ir.sim.engine.plans import MutexUse
from pypto_ir.sim.engine.state import AWAIT, FIRE, Core, Mutex, Queue, Token


def _named(core: Core, use: MutexUse, index: int) -> int:
    """Return one of the ids that an op names, or -1 if that is no mutex or a repeat."""
    number, ids = core.registers[use.registers[index]], core.engine.limits.mutex_ids
    if not (0 <= number < ids or (number == -1 and use.is_automatic)):
        core.fault(use.op, MUTEX_ID, number, ids)
    for earlier in range(index):
        if core.registers[use.registers[earlier]] == number:
            return -1
    return number


def _mutex(core: Core, number: int) -> Mutex:
    if (mutex := core.mutexes[number]) is None:
        mutex = core.mutexes[number] = core.engine.heap.new(Mutex)
        mutex.unlocks = core.engine.heap.deque(Token)
    return mutex


def _take_held(queue: Queue, number: int) -> Token | None:
    held = queue.core.held
    for index in range(len(held)):
        token = held[index]
        if token.mutex == number and token.queue is queue:
            held.remove_at(index)
            return token
    return None


def _add_unlock(queue: Queue, op: int, number: int) -> Token:
    token = queue.new_token(op)
    token.mutex = number
    _mutex(queue.core, number).unlocks.append(token.shared())
    return token


def lock(core: Core, use: MutexUse, unlock_op: int) -> None:
    """Wait for each mutex. With an `unlock_op`, the caller goes on to `unlock_at_once`."""
    queue, heap = cast(Queue, core.queues[use.pipe]), core.engine.heap
    for index in range(use.count):
        if (number := _named(core, use, index)) < 0:
            continue
        mutex, still_open = _mutex(core, number), _take_held(queue, number)
        while len(mutex.unlocks):
            earlier = mutex.unlocks.popleft()
            # A pipe's own earlier section is not ordered before this one; but one that is still open hangs it.
            if earlier.queue is not queue or still_open is not None:
                mutex.is_nested = mutex.is_nested or earlier.queue is queue
                queue.put_token(AWAIT, use.op, earlier)
            earlier.drop(heap)
        if still_open is not None:
            still_open.drop(heap)
        token = _add_unlock(queue, unlock_op if unlock_op else use.op, number)
        if not unlock_op:
            core.held.append(token.shared())


def unlock_at_once(core: Core, use: MutexUse, unlock_op: int) -> None:
    for index in range(use.count):
        if (number := _named(core, use, index)) >= 0:
            cast(Queue, core.queues[use.pipe]).put_token(FIRE, unlock_op, _mutex(core, number).unlocks.last())


def unlock(core: Core, use: MutexUse) -> None:
    queue = cast(Queue, core.queues[use.pipe])
    for index in range(use.count):
        if (number := _named(core, use, index)) >= 0:
            if (token := _take_held(queue, number)) is None:
                token = _unlock_without_lock(queue, use.op, number).shared()
            token.op = use.op
            queue.put(FIRE, use.op).token = token


def _unlock_without_lock(queue: Queue, op: int, number: int) -> Token:
    mutex = _mutex(queue.core, number)
    if not mutex.is_nested:
        queue.engine.reporter.unlocked_idly(queue.number, op, number)
    for _ in range(len(mutex.unlocks)):
        earlier = mutex.unlocks.popleft()
        if earlier.queue is queue:
            earlier.drop(queue.engine.heap)
        else:
            mutex.unlocks.append(earlier)
    return _add_unlock(queue, op, number)
