"""Runs the queues of all cores, deterministically.

Instructions execute in the order of their modelled start times, and their data moves as if at that moment. Sync entries
and the scalar units' programs touch no memory and only pass times on, so they run as soon as they can.
"""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.backlog import settle
from pypto_ir.sim.engine.barriers import pass_barrier
from pypto_ir.sim.engine.execution import execute
from pypto_ir.sim.engine.flags import check_reuse
from pypto_ir.sim.engine.heap import Deque
from pypto_ir.sim.engine.lifetimes import refill
from pypto_ir.sim.engine.phases import await_turn, pass_turn
from pypto_ir.sim.engine.scalar_unit import run_program
from pypto_ir.sim.engine.signals import check_claim, set_signal, wait_signal
from pypto_ir.sim.engine.state import (
    AWAIT,
    AWAIT_TURN,
    BARRIER,
    CATCH_UP,
    CLAIM_SIGNAL,
    CLEAR_FLAG,
    FIRE,
    PASS_TURN,
    PAUSE,
    PYTHON_STEP,
    REACH,
    REUSE_FLAG,
    RUN,
    SET_SIGNAL,
    WAIT_SIGNAL,
    Core,
    Engine,
    Entry,
    Queue,
    Token,
)
from pypto_ir.sim.llvm.subset import address_of


@export
def run(engine: Engine) -> None:
    """Go on until no queue can. Data may still be due afterwards."""
    while True:
        while len(engine.ready):
            _advance(engine.ready.popleft())
        if not len(engine.due):
            return
        queue = _take_earliest(engine.due)
        entry = cast(Entry, queue.first)
        if entry.kind == RUN:
            _run_instruction(queue, entry)
        queue.pop()
        _advance(queue)


def _precedes(a: Queue, b: Queue) -> bool:
    return a.free < b.free or (a.free == b.free and a.number < b.number)


def _add_due(due: Deque[Queue], queue: Queue) -> None:
    place = len(due)
    due.append(queue)
    while place and _precedes(queue, due[(place - 1) >> 1]):
        due.replace(place, due[(place - 1) >> 1])
        place = (place - 1) >> 1
    due.replace(place, queue)


def _take_earliest(due: Deque[Queue]) -> Queue:
    earliest, last, place = due[0], due.pop(), 0
    while (child := 2 * place + 1) < len(due):
        child += child + 1 < len(due) and _precedes(due[child + 1], due[child])
        if _precedes(last, due[child]):
            break
        due.replace(place, due[child])
        place = child
    due.replace(place, last)
    return earliest


def _advance(queue: Queue) -> None:
    """Work through a queue's entries, up to an instruction or a wait that must stall."""
    engine, core = queue.engine, queue.core
    while True:
        if (entry := queue.first) is None:
            if queue is not core.scalar or core.full is not None or not core.is_running:
                queue.is_active = queue.is_blocked = False
                return
            _issue(core)
            continue
        queue.free = max(queue.free, entry.issued)
        if entry.knowledge is not queue.inherited and queue is not core.scalar:
            if queue.inherited is not None:
                queue.inherited.drop(engine.heap)
            queue.inherited = entry.knowledge.shared()
            queue.agent.acquire(entry.knowledge)
        if entry.kind <= PAUSE:
            _add_due(engine.due, queue)
            return
        if not _attempt(queue, entry):
            queue.is_active, queue.is_blocked = False, True
            return
        if entry.kind < CLEAR_FLAG:
            queue.free += engine.limits.sync_cycles
        queue.pop()


def _issue(core: Core) -> None:
    """Run a core's program up to its next stall."""
    core.knowledge.drop(core.engine.heap)
    core.knowledge, core.now = core.scalar.agent.issued().shared(), core.scalar.free
    run_program(core)
    core.scalar.free = core.now
    for queue in core.others:
        if queue.first is not None and not queue.is_blocked:
            queue.wake()


def _attempt(queue: Queue, entry: Entry) -> bool:
    """Do a sync entry, or else see to it that the queue is woken when another attempt is worthwhile."""
    kind, token = entry.kind, cast(Token, entry.token)
    if kind == AWAIT:
        if token.clock is None:
            token.waiter = queue
            return False
        queue.take(entry.op, token)
    elif kind == FIRE:
        token.fire()
        if token.waiter is not None:
            token.waiter.wake()
    elif kind == BARRIER:
        pass_barrier(queue, entry.op)
    elif kind == REACH:
        token.stamp = 1
        queue.core.scalar.wake()
    elif kind == CATCH_UP:
        return token.stamp != 0
    elif kind == SET_SIGNAL:
        return set_signal(queue, entry)
    elif kind == WAIT_SIGNAL:
        return wait_signal(queue, entry)
    elif kind == CLAIM_SIGNAL:
        check_claim(queue, entry)
    elif kind == AWAIT_TURN:
        return await_turn(queue, entry)
    elif kind == PASS_TURN:
        pass_turn(queue, entry)
    elif kind == PYTHON_STEP:
        settle(queue.engine)
        return queue.engine.host.attempt(queue.number, entry.op, entry.first)
    elif kind == CLEAR_FLAG:
        token.stamp = queue.agent.mark()
    elif kind == REUSE_FLAG:
        check_reuse(queue, entry.op, token)
    else:
        refill(queue, entry)
    return True


def _run_instruction(queue: Queue, entry: Entry) -> None:
    engine, core, start = queue.engine, queue.core, queue.free
    execute(queue, entry)
    queue.executed, queue.done = entry.first, max(queue.done, queue.landed)
    if engine.limits.is_observed:
        engine.host.observe_instruction(queue.number, address_of(entry.site), address_of(entry.words), start)
    queue.instructions -= 1
    if queue.instructions == queue.depth:  # it was full, so S can go on
        core.full = None
        if start > core.scalar.free:
            core.scalar.stall_until(entry.op, start, queue, entry.op)
        core.scalar.wake()
