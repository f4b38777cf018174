"""The flags between two pipes of a core."""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine.host import FLAG_ID
from pypto_ir.sim.engine.state import AWAIT, CLEAR_FLAG, FIRE, REUSE_FLAG, Core, Flag, Queue, Token
from pypto_ir.sim.llvm.subset import address_of

# A flag is one bit, but its sets are counted so that one double set does not also show as a deadlock.
_MOST_SETS = 256


def find_flag(core: Core, op: int, pair: int, set_pipe: int, wait_pipe: int, number: int) -> Flag:
    if found := core.flag_table.get(pair, number, 0):
        return cast(Flag, found)
    heap, ids = core.engine.heap, core.engine.limits.event_ids
    if not 0 <= number < ids:
        core.fault(op, FLAG_ID, number, ids)
    flag = heap.new(Flag)
    flag.setter, flag.waiter = cast(Queue, core.queues[set_pipe]), cast(Queue, core.queues[wait_pipe])
    flag.pair, flag.number = pair, number
    flag.sets, flag.waits, flag.cleared = heap.deque(Token), heap.deque(Token), heap.deque(Token)
    core.flag_table.put(pair, number, 0, address_of(flag))
    core.flags.append(flag)
    return flag


def _new_token(flag: Flag, op: int) -> Token:
    token = flag.setter.new_token(op).shared()
    token.flag = flag
    return token


def set_flag(flag: Flag, op: int) -> None:
    engine = flag.setter.engine
    if len(flag.sets):
        engine.reporter.set_twice(address_of(flag), op, flag.sets.last().op)
        if len(flag.sets) >= _MOST_SETS:
            return
    else:
        while len(flag.cleared) > len(flag.waits):
            cleared = flag.cleared.popleft()
            if len(flag.cleared) == len(flag.waits):
                flag.setter.put_token(REUSE_FLAG, op, cleared)
            cleared.drop(engine.heap)
    if len(flag.waits):
        token = flag.waits.popleft()
        token.op = op
        flag.setter.put(FIRE, op).token = token
    else:
        flag.sets.append(_new_token(flag, op))
        flag.setter.put_token(FIRE, op, flag.sets.last())


def wait_flag(flag: Flag, op: int) -> None:
    engine = flag.waiter.engine
    if len(flag.sets):
        flag.waiter.put(AWAIT, op).token = flag.sets.popleft()
    else:
        flag.waits.append(_new_token(flag, 0))
        flag.waiter.put_token(AWAIT, op, flag.waits.last())
    if engine.limits.is_strict:
        if len(flag.cleared) == _MOST_SETS:
            flag.cleared.popleft().drop(engine.heap)
        flag.cleared.append(_new_token(flag, op))
        flag.waiter.put_token(CLEAR_FLAG, op, flag.cleared.last())


def check_reuse(queue: Queue, op: int, cleared: Token) -> None:
    """Report a set that does not know of the flag's last wait."""
    assert cleared.flag is not None
    if not (cleared.stamp and queue.agent.knows(cleared.flag.waiter.agent.weak_slot, cleared.stamp)):
        queue.engine.reporter.set_early(address_of(cleared.flag), op, cleared.op)
