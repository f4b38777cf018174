"""The chain of instructions, each held up by the one before, that ends when the launch does."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import inf

from pypto_ir.sim.chip.queues import PipeQueue
from pypto_ir.sim.trace.timeline import Span, Wait
from pypto_ir.target import Pipe

# Sets leave no event, so up to this many of them may lie between an event and the next on its queue.
_UNSEEN_SYNC_OPS = 8


def critical_path(events: Sequence[Span | Wait], sync_cycles: float) -> list[int]:
    """Positions in `events`, earliest first: instructions, and the stalls at which the path changes queue."""
    marks: defaultdict[PipeQueue, list[tuple[float, int]]] = defaultdict(list)
    for position, event in enumerate(events):
        marks[event.queue].append((event.end, position))
        if isinstance(event, Span) and event.landed > event.end:
            marks[event.queue].append((event.landed, position))
    for moments in marks.values():
        moments.sort()

    def latest(queue: PipeQueue, time: float, before: int) -> tuple[float, int] | None:
        moments = marks.get(queue, ())
        reach = bisect_right(moments, (time, inf))
        return next((moments[at] for at in reversed(range(reach)) if moments[at][1] < before), None)

    path: list[int] = []
    mark = max((moments[-1] for moments in marks.values()), default=None)
    while mark is not None:
        position = mark[1]
        event = events[position]
        queue, time = event.queue, event.start
        if isinstance(event, Span):
            path.append(position)
        elif event.end > event.start:
            path.append(position)
            queue, time = event.setter, event.set_time
        mark = latest(queue, time, position)
        if mark is None or time - mark[0] > _UNSEEN_SYNC_OPS * sync_cycles:
            # The queue was idle until S issued this.
            mark = latest(queue.core.queues[Pipe.S], time, position)
    return path[::-1]
