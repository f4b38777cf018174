"""Totals of a launch by pipe and by source line. Their size depends on the program, not on how long it runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.ranks import RendezvousOp
from pypto_ir.sim.chip.cores import Chip
from pypto_ir.sim.chip.queues import PipeQueue, Token
from pypto_ir.target import Pipe

_LISTED_WAITS = 5
# Below this share, speeding up the busiest pipe gains less than overlapping the pipes would.
_SATURATED = 0.7
_GM_PIPES = (str(Pipe.MTE2), str(Pipe.MTE3), str(Pipe.FIX))


class Utilisation(NamedTuple):
    """One pipe over the cores of one kind, in shares of the launch's cycles."""

    pipe: str
    mean: float
    peak: float
    busiest: str


class CostlyWait(NamedTuple):
    """The stalls of one pipe at one line."""

    pipe: str
    place: SourceLocation
    cycles: float
    """The mean over the cores of that kind."""
    stalls: int
    awaited: str
    """The pipe that held it up longest."""
    awaited_place: SourceLocation


def fills_queue(queue: PipeQueue, op: Operation) -> bool:
    """Whether a stall is that of S at an instruction that found no room in its pipe's queue."""
    return queue.pipe is Pipe.S and isinstance(op, Instruction) and not isinstance(op, RendezvousOp)


def _kind(queue: PipeQueue) -> str:
    return f"{queue.core.core} {queue.pipe}"


class Profile:
    """An `Observer`."""

    def __init__(self) -> None:
        self.busy: defaultdict[PipeQueue, float] = defaultdict(float)
        self.busy_at: defaultdict[Operation, float] = defaultdict(float)
        self.stalls: dict[tuple[PipeQueue, Operation, PipeQueue, Operation], list[float]] = {}
        """Cycles and count, by the wait and the set that ended it."""

    def instruction(self, queue: PipeQueue, op: Operation, start: float, end: float, arguments: Sequence[Any]) -> None:
        held = queue.free - start
        self.busy[queue] += held
        self.busy_at[op] += held

    def wait(self, queue: PipeQueue, op: Operation, start: float, end: float, released_by: Token) -> None:
        # A full queue only shows that S runs ahead, which costs nothing.
        if end > start and not fills_queue(queue, op):
            total = self.stalls.setdefault((queue, op, released_by.queue, released_by.op), [0.0, 0])
            total[0] += end - start
            total[1] += 1

    def utilisation(self, chip: Chip, cycles: int) -> list[Utilisation]:
        """Of each pipe that ran an instruction."""
        kinds: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for core in chip.cores:
            for queue in core.queues.values():
                kinds[_kind(queue)][core.title] = self.busy.get(queue, 0.0) / max(cycles, 1)
        return [
            Utilisation(kind, sum(shares.values()) / len(shares), peak, max(shares, key=shares.__getitem__))
            for kind, shares in kinds.items()
            if (peak := max(shares.values()))
        ]

    def costliest_waits(self, chip: Chip, pipes: Sequence[Utilisation]) -> list[CostlyWait]:
        """Pipes with little to do wait longest, so the busiest pipe's costliest wait is listed in any case."""
        cores = Counter(core.core for core in chip.cores)
        causes: defaultdict[tuple[str, SourceLocation], defaultdict[tuple[str, SourceLocation], float]]
        causes = defaultdict(lambda: defaultdict(float))
        counts: Counter[tuple[str, SourceLocation]] = Counter()
        for (queue, op, setter, set_op), (cycles, count) in self.stalls.items():
            key = _kind(queue), source_of(op)
            awaited = str(setter.pipe) if setter.core is queue.core else f"{setter.pipe} of a {setter.core.core} core"
            if setter.agent.core.rank != queue.agent.core.rank:
                awaited = f"{setter.pipe} of another rank"
            causes[key][awaited, source_of(set_op)] += cycles / cores[queue.core.core]
            counts[key] += int(count)
        waits = [
            CostlyWait(*key, sum(shares.values()), counts[key], *max(shares, key=shares.__getitem__))
            for key, shares in causes.items()
        ]
        waits.sort(key=lambda wait: -wait.cycles)
        own = next((wait for wait in waits if pipes and wait.pipe == _busiest(pipes).pipe), None)
        return [wait for position, wait in enumerate(waits) if position < _LISTED_WAITS or wait is own]


def _busiest(pipes: Sequence[Utilisation]) -> Utilisation:
    return max(pipes, key=lambda row: row.peak)


def bottleneck(pipes: Sequence[Utilisation], chip: Chip, cycles: int) -> str:
    if not pipes:
        return "none, since no instruction ran"
    top = _busiest(pipes)
    level, busy = max(chip.bus.busy_cycles().items(), key=lambda entry: entry[1])
    share = busy / max(cycles, 1)
    # A pipe that queues for the bus counts as busy, so only a pipe that does not use the bus can be the greater limit.
    if share >= _SATURATED and all(row.peak <= share for row in pipes if row.pipe.split()[-1] not in _GM_PIPES):
        return f"the GM bus that all cores share, at {share:.0%} of {level}'s bandwidth"
    busiest = f"{top.pipe}, busy {top.peak:.0%} of the time on {top.busiest}"
    return busiest if top.peak >= _SATURATED else f"waits and latency; the busiest pipe is {busiest}"
