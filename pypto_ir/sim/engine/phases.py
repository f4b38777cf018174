"""The unit flags of L0C, by which phased matmuls and phased copies out of Acc take turns.

There is one for each stretch of L0C. M waits until they are clear and sets them; FIX waits until they are set and
clears them.
"""

from __future__ import annotations

from pypto_ir.sim.engine.state import Entry, Queue, Token
from pypto_ir.target import Pipe

_M = list(Pipe).index(Pipe.M)


def put_turn(queue: Queue, kind: int, op: int, address: int, nbytes: int) -> None:
    """Queue an AWAIT_TURN or a PASS_TURN. Bytes outside L0C have no flag; the instruction itself faults on them."""
    limits, entry = queue.engine.limits, queue.put(kind, op)
    address = min(address, limits.acc_bytes)
    entry.first = max(address, 0) // limits.unit_flag_bytes
    entry.second = -(-min(max(address + nbytes, 0), limits.acc_bytes) // limits.unit_flag_bytes)


def await_turn(queue: Queue, entry: Entry) -> bool:
    changes = queue.core.unit_flags
    for unit in range(entry.first, entry.second):
        token = changes[unit]
        if (token is not None and token.stamp != 0) == (queue.pipe == _M):
            queue.core.stalled.append(queue)
            return False
    taken: Token | None = None
    for unit in range(entry.first, entry.second):
        token = changes[unit]
        if token is not None and token is not taken:
            queue.take(entry.op, taken := token)
    return True


def pass_turn(queue: Queue, entry: Entry) -> None:
    core, token = queue.core, queue.new_token(entry.op).shared()
    token.stamp = queue.pipe == _M
    token.fire()
    for unit in range(entry.first, entry.second):
        if (earlier := core.unit_flags[unit]) is not None:
            earlier.drop(core.engine.heap)
        core.unit_flags[unit] = token.shared()
    token.drop(core.engine.heap)
    while len(core.stalled):
        core.stalled.pop().wake()
