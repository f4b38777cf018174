"""Checks that a device's runtime would order the tasks of one `@pl.jit` call as far as their data needs it.

The simulator runs tasks in program order. A device orders them only by their `deps` and by the declared directions of
the tensors that it tracks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pypto_ir.diagnostics import Finding, SourceLocation
from pypto_ir.frontend.value.plan import Memory, View


@dataclass(frozen=True)
class TaskId:
    """The id that `with pl.at(...) as name` binds."""

    follows: int = field(repr=False)
    """A bit mask of this task and of each task that ends before it starts."""

    description = "a task's id"


class Access(NamedTuple):
    name: str
    view: View
    reads: bool
    writes: bool
    is_declared_output: bool


class _HiddenWrite(NamedTuple):
    bit: int
    access: Access
    place: SourceLocation


class TaskOrder:
    """Tracks the order of tasks. It treats tensors whole, so it finds at least the order that a device enforces."""

    def __init__(self) -> None:
        self._count = 0
        self._after_writers: dict[Memory, int] = defaultdict(int)
        self._after_users: dict[Memory, int] = defaultdict(int)
        self._hidden: dict[Memory, list[_HiddenWrite]] = defaultdict(list)

    def add(
        self, accesses: Sequence[Access], deps: Iterable[TaskId], place: SourceLocation
    ) -> tuple[TaskId, list[Finding]]:
        """Record the next task, and return a warning for each tensor that it may read too early."""
        follows = bit = 1 << self._count
        self._count += 1
        tracked = [it for it in accesses if it.view.memory.is_tracked]
        for dep in deps:
            follows |= dep.follows
        for access in tracked:
            follows |= (self._after_users if access.is_declared_output else self._after_writers)[access.view.memory]
        warnings = [found for it in accesses if it.reads and (found := self._race(it, follows, place))]
        for access in accesses:
            memory = access.view.memory
            self._after_users[memory] |= follows
            if access.is_declared_output and memory.is_tracked:
                self._after_writers[memory] = follows
            elif access.writes:
                self._hidden[memory].append(_HiddenWrite(bit, access, place))
        return TaskId(follows), warnings

    def _race(self, read: Access, follows: int, place: SourceLocation) -> Finding | None:
        """Return a warning if a read follows none of the writes that overlap it. Each may cover only a part."""
        last = None
        for write in reversed(self._hidden[read.view.memory]):
            if write.access.view.overlaps(read.view):
                if write.bit & follows:
                    return None
                last = last or write
        if last is None:
            return None
        if read.view.memory.is_tracked:
            why = f"which does not declare `{last.access.name}` an output; annotate it pl.Out or pl.InOut"
        else:
            why = "since it has manual_dep=True; name that task in deps="
        message = f"this task reads `{read.name}`, and nothing orders it after the task that writes it, {why}"
        return Finding("race", "warning", message, (place, last.place))
