"""Recognises cores that poll memory which nothing is left to change, long before the loop budget would."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from pypto_ir.dialects.structure import as_loop
from pypto_ir.sim.chip.cores import CoreState
from pypto_ir.sim.semantics import Fault
from pypto_ir.target import Pipe

_SHARE_OF_BUDGET = 50


def _unbounded_loop(op: Operation | None) -> Operation | None:
    while op is not None and not ((loop := as_loop(op)) and loop.bounds is None):
        op = op.parent_op()
    return op


class PollWatch:
    """Counts the loop trips since any core of the launch did more than read the same values again."""

    def __init__(self, cores: Sequence[CoreState]) -> None:
        self._cores = cores
        self._seen: dict[CoreState, tuple[int, int]] = {}
        self._idle_trips, self._work = 0, 0.0

    def note(self, core: CoreState, loop: Operation, trips: int, budget: int) -> None:
        cache = core.native.cache
        news, rereads = self._seen.get(core, (0, 0))
        self._seen[core] = cache.news, cache.rereads
        if cache.news != news or cache.rereads == rereads or not (poll := _unbounded_loop(loop)):
            self._idle_trips = 0
            return
        queues = [queue.native for each in self._cores for queue in each.queues.values() if queue.pipe is not Pipe.S]
        before, self._work = self._work, sum(queue.done for queue in queues)
        busy = self._work != before or any(queue.is_active for queue in queues)
        self._idle_trips = 0 if busy else self._idle_trips + trips
        if self._idle_trips > budget // _SHARE_OF_BUDGET:
            message = (
                f"this loop has read the same values for {self._idle_trips:,} trips, and no core is writing; "
                "check who should write what it polls, or raise the `budget` option"
            )
            raise Fault("deadlock", message, poll)
