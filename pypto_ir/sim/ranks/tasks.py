"""Runs the tasks of many ranks in one scheduler. A rank keeps its cores, and their pipes' clocks, from task to task."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from xdsl.ir import Operation

from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.settings import Settings
from pypto_ir.sim.checks import checker_class
from pypto_ir.sim.chip.cores import Chip, CoreState, Place
from pypto_ir.sim.chip.global_memory import GlobalMemory
from pypto_ir.sim.chip.lanes import STEP, Lane, Observer, Token
from pypto_ir.sim.chip.timing import Bus
from pypto_ir.sim.deadlock import report_deadlock
from pypto_ir.sim.launch import Compiled, Job, drive
from pypto_ir.sim.report import FindingLog, LaunchReport
from pypto_ir.sim.scheduler import Scheduler, Thread
from pypto_ir.sim.sync.rank import Links, Rank, WriteBack


@dataclass(eq=False)
class Task:
    rank: int
    program: ProgramOp
    compiled: Compiled
    values: Sequence[Any]
    block_num: int
    places: list[Place]
    arrays: dict[int, int]
    """For each argument that is an array, its key in the world's memory."""
    after: list[Task] = field(default_factory=list)


class _End(WriteBack):
    def __init__(self, then: Callable[[Token], None]) -> None:
        self._then = then

    def attempt(self, lane: Lane, op: Operation) -> bool:
        super().attempt(lane, op)
        self._then(Token(None, lane, op).fire())
        return True


class Dispatcher:
    def __init__(
        self, tasks: Sequence[Task], memory: GlobalMemory, links: Links, settings: Settings, observer: Observer | None
    ) -> None:
        self._links, self._budget = links, settings.budget
        target, ranks = tasks[0].program.target, range(links.meetings.rank_count)
        self.chip = Chip(target, memory, FindingLog(settings.checks), settings.fill, observer)
        """All the ranks' cores, for the scheduler and the trace. Each task gets a chip of just its own."""
        self._buses = [Bus(target.costs) for _ in ranks]
        self._queues = [deque(task for task in tasks if task.rank == rank) for rank in ranks]
        seats = {place.title: (place, task.rank) for queue in self._queues for task in queue for place in task.places}
        cores = [(*place[:3], rank) for place, rank in seats.values()]
        self.checker = checker_class(settings.checks)(target, cores, self.chip.log.add)
        for place, _ in seats.values():
            self.chip.add_core(place, self.checker)
            self.chip.cores[-1].finished = True
        self._cores: dict[str, CoreState] = {core.title: core for core in self.chip.cores}
        self._scheduler = Scheduler(self.chip)
        self._running: dict[Task, tuple[Job, list[Token]]] = {}
        self._ends: dict[Task, list[Token]] = {}

    def run(self, report: LaunchReport) -> None:
        self._start_tasks()
        report.completed = False  # a world may run more than once
        without_fault = drive(self._scheduler, self.chip, report, self._links.notifications.release)
        report.completed = without_fault and not self._running
        if without_fault and self._running:
            jobs = [job for _, (job, _) in sorted(self._running.items(), key=lambda entry: entry[0].rank)]
            report_deadlock([unit for job in jobs for unit in job.units], self.chip.log)
        self.chip.bus = max(self._buses, key=lambda bus: max(bus.busy_cycles().values()))

    def _start_tasks(self) -> None:
        for rank, queue in enumerate(self._queues):
            if not queue:
                self._links.meetings.ended.add(rank)
            elif queue[0] not in self._running and all(task in self._ends for task in queue[0].after):
                self._start(queue[0])

    def _start(self, task: Task) -> None:
        chip = replace(self.chip, memory=self.chip.memory.renumbered(task.arrays), cores=[], blocks={})
        chip.bus = self._buses[task.rank]
        for place in task.places:
            chip.seat(self._cores[place.title], place)
        job = Job(chip, task.compiled, task.values, task.block_num, self._budget)
        self._running[task] = job, []
        for unit in job.units:
            Rank(task.rank, self._links, unit)
            for token in (token for earlier in task.after for token in self._ends[earlier]):
                token.take(unit.lane, task.program)
        self._scheduler.start([thread._replace(generator=self._to_its_end(task, thread)) for thread in job.threads])

    def _to_its_end(self, task: Task, thread: Thread) -> Iterator[None]:
        yield from thread.generator
        unit = thread.unit
        unit.drain(task.program)
        unit.put(unit.lane, STEP, _End(partial(self._core_ended, task)), task.program)

    def _core_ended(self, task: Task, token: Token) -> None:
        job, tokens = self._running[task]
        tokens.append(token)
        if len(tokens) == len(job.units):
            job.report_leftovers()
            self._ends[task] = self._running.pop(task)[1]
            self._queues[task.rank].popleft()
            self._start_tasks()
