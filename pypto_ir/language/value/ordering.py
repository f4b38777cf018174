"""Orders the tasks of one graph as a device's runtime does, and finds the races that this order leaves.

The simulator runs tasks in program order. A device orders them only by their `deps`, and by the declared directions of
the tensors that it tracks.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.locations import source_of
from pypto_ir.language.value.footprints import Touch
from pypto_ir.language.value.memory import Memory, View

_REMEMBERED = 256
"""How many of the latest accesses to a tensor a new one is compared with."""


class Access(NamedTuple):
    name: str
    view: View
    writes: bool
    is_declared_output: bool
    is_tracked: bool


@dataclass(eq=False)
class Task:
    is_manual: bool = False
    find_footprint: Callable[[], dict[Memory, list[Touch]] | None] = dict
    after: set[Task] = field(default_factory=set)
    """The tasks that it directly follows."""
    end: int = 0
    """The modelled cycle at which it ends."""
    bit: int = 0
    follows: int = 0
    """A bit mask of this task and of each task that ends before it starts."""

    @cached_property
    def footprint(self) -> dict[Memory, list[Touch]]:
        return self.find_footprint() or {}


@dataclass
class _Region:
    writer: Task | None = None
    readers: list[Task] = field(default_factory=list)


@dataclass
class _History:
    regions: dict[tuple[int, int], _Region] = field(default_factory=dict)
    accesses: deque[tuple[Task, Access]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))


class TaskOrder:
    """Infers an edge wherever the byte ranges of two views overlap, so it finds at least the order of a device."""

    def __init__(self) -> None:
        self._count = 0
        self._histories: dict[Memory, _History] = {}

    def add(self, task: Task, accesses: Sequence[Access], deps: Iterable[Task]) -> list[Finding]:
        """Record the next task, and return a finding for each of its races with an earlier one."""
        task.bit = task.follows = 1 << self._count
        self._count += 1
        task.after.update(deps)
        for access in filter(lambda it: it.is_tracked, accesses):
            self._track(task, access)
        task.after.discard(task)
        for earlier in task.after:
            task.follows |= earlier.follows
            task.end = max(task.end, earlier.end)
        races = [race for access in accesses if (race := self._race(task, access))]
        for access in accesses:
            self._history(access).accesses.append((task, access))
        return races

    def _history(self, access: Access) -> _History:
        return self._histories.setdefault(access.view.memory, _History())

    def _track(self, task: Task, access: Access) -> None:
        regions = self._history(access).regions
        start, stop = span = access.view.offset, access.view.offset + access.view.nbytes
        for (low, high), region in regions.items():
            if low < stop and start < high:
                task.after.update(filter(None, (region.writer, *region.readers * access.is_declared_output)))
        if access.is_declared_output:
            regions[span] = _Region(task)
        else:
            regions.setdefault(span, _Region()).readers.append(task)

    def _race(self, task: Task, access: Access) -> Finding | None:
        memory = access.view.memory
        for earlier, other in reversed(self._history(access).accesses):
            if (
                earlier.bit & task.follows
                or not (access.writes or other.writes)
                or not access.view.overlaps(other.view)
            ):
                continue
            for late, early in product(task.footprint.get(memory, ()), earlier.footprint.get(memory, ())):
                if late.conflicts_with(early):
                    return _finding(task, access, late, earlier, other, early)
        return None


def _finding(task: Task, access: Access, late: Touch, earlier: Task, other: Access, early: Touch) -> Finding:
    if task.is_manual or earlier.is_manual:
        why = "since pl.manual_scope infers no order; name that task in deps="
    elif not access.view.memory.is_tracked:
        why = "since it has manual_dep=True; name that task in deps="
    elif not (access.is_tracked and other.is_tracked):
        why = "since no_dep hides it; name that task in deps="
    else:
        writer = other if early.writes else access
        why = f"and the writer does not declare `{writer.name}` an output; annotate it pl.Out or pl.InOut"
    does, did = ("writes" if it.writes else "reads" for it in (late, early))
    message = f"this task {does} `{access.name}`, and nothing orders it after the task that {did} it, {why}"
    is_certain = task.is_manual and earlier.is_manual  # upstream's pages do not say what the ends of a scope order
    return Finding("race", "error" if is_certain else "warning", message, (source_of(late.op), source_of(early.op)))
