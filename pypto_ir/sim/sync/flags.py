"""The flags between two pipes of a core."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation

from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.pipe import FlagOp
from pypto_ir.sim.chip.lanes import AWAIT, FIRE, STEP, Lane, Stall, Step, Token
from pypto_ir.sim.semantics import Fault
from pypto_ir.target import Pipe

if TYPE_CHECKING:
    from pypto_ir.sim.scalar.unit import ScalarUnit

# A flag is one bit, but its sets are counted so that one double set does not also show as a deadlock.
_MOST_SETS = 256


class _Flag:
    def __init__(self, setter: Lane, waiter: Lane, number: int) -> None:
        self.setter, self.waiter = setter, waiter
        self.title = f"flag {setter.pipe} -> {waiter.pipe}, id {number}"
        self.sets: deque[Token] = deque()
        """The sets that have been issued and have no wait yet."""
        self.waits: deque[Token] = deque()
        self.passages: deque[_Passage] = deque(maxlen=_MOST_SETS)
        """Under strict checks, the waits that no later set has been paired with."""

    def explain(self, token: Token) -> Stall:
        if token.op is not None:
            return Stall(self.title, f"its sync_src at {source_of(token.op)} is held up on {self.setter.pipe}")
        mend = f"put a sync_src {self.setter.pipe} -> {self.waiter.pipe} with that id before this wait, on every path"
        return Stall(self.title, f"no sync_src on {self.setter.pipe} has been issued for this wait", mend)


class _Passage(Step):
    """Follows a wait on its lane, and then precedes the flag's next set, which must know of it."""

    takes_time = False

    def __init__(self, flag: _Flag, wait: Operation) -> None:
        self._flag, self._wait = flag, wait
        self._stamp: Any = None

    def attempt(self, lane: Lane, op: Operation) -> bool:
        if lane is self._flag.waiter:
            self._stamp = lane.agent.mark()
        elif self._stamp is None or not lane.agent.knows(self._stamp):
            message = (
                f"{self._flag.title} of {lane.core.title} may be set again before its last wait has cleared it; "
                f"use another id, or add a flag {self._flag.waiter.pipe} -> {lane.pipe} after that wait"
            )
            lane.core.chip.log.at_ops("event-reuse", message, op, self._wait, notes=("set again", "the last wait"))
        return True


class Flags:
    def __init__(self, unit: ScalarUnit) -> None:
        self._unit, self._log = unit, unit.core.chip.log
        self._strict = self._log.checks == "strict"
        self._pairs: dict[tuple[str, str], dict[int, _Flag]] = {}

    def between(self, set_pipe: str, wait_pipe: str) -> dict[int, _Flag]:
        """The flags of one pair of pipes that have been used, by id."""
        return self._pairs.setdefault((set_pipe, wait_pipe), {})

    def _create(self, op: FlagOp, pair: dict[int, _Flag], number: int) -> _Flag:
        core = self._unit.core
        if (op.set_pipe, op.wait_pipe) not in core.target.flag_pairs[core.core]:
            waiters = [pipe for pipe in Pipe if (op.set_pipe, pipe) in core.target.flag_pairs[core.core]]
            mend = f"{op.set_pipe} can signal {', '.join(waiters)}" if waiters else "name two of its own pipes"
            raise Fault("event-id", f"a {core.core} core has no flag {op.set_pipe} -> {op.wait_pipe}; {mend}")
        if number not in range(core.target.event_ids):
            raise Fault("event-id", f"the event id is {number}; use 0..{core.target.event_ids - 1}")
        pair[number] = _Flag(core.lanes[op.set_pipe], core.lanes[op.wait_pipe], number)
        return pair[number]

    def set(self, op: FlagOp, pair: dict[int, _Flag], number: int) -> None:
        flag, unit = pair.get(number) or self._create(op, pair, number), self._unit
        if flag.sets:
            message = (
                f"{flag.title} of {unit.core.title} is set twice with no wait between; "
                "add a sync_dst between the two, or give one another id"
            )
            self._log.at_ops("double-set", message, op, flag.sets[-1].op, notes=("set again", "already set"))
            if len(flag.sets) >= _MOST_SETS:
                return
        elif len(flag.passages) > len(flag.waits):
            while len(flag.passages) > len(flag.waits):
                passage = flag.passages.popleft()
            unit.put(flag.setter, STEP, passage, op)
        if flag.waits:
            token = flag.waits.popleft()
            token.op = op
        else:
            token = Token(flag.explain, flag.setter, op)
            flag.sets.append(token)
        flag.setter.queue.append((FIRE, token, op, unit.now, unit.knowledge))

    def wait(self, op: FlagOp, pair: dict[int, _Flag], number: int) -> None:
        flag, unit = pair.get(number) or self._create(op, pair, number), self._unit
        if flag.sets:
            token = flag.sets.popleft()
        else:
            token = Token(flag.explain, flag.setter)
            flag.waits.append(token)
        flag.waiter.queue.append((AWAIT, token, op, unit.now, unit.knowledge))
        if self._strict:
            flag.passages.append(_Passage(flag, op))
            unit.put(flag.waiter, STEP, flag.passages[-1], op)

    def report_leftovers(self) -> None:
        for flag in (flag for pair in self._pairs.values() for flag in pair.values() if flag.sets):
            message = (
                f"{flag.title} is still set when {self._unit.core.title} ends, which can stall the next kernel; "
                "add a sync_dst for it, or drop the set"
            )
            self._log.at_ops("leftover", message, flag.sets[-1].op)
