"""Cores that store the same bytes in one place, unordered: a reader needs to follow only one of them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from pypto_ir.sim.checks.accesses import Access, Accessor
from pypto_ir.sim.checks.geometry import covers
from pypto_ir.sim.memory import Buffer, Region


@dataclass(eq=False, slots=True)
class _Group:
    """Writes that equal one another where they overlap."""

    writes: dict[tuple[Accessor, Region], Access] = field(default_factory=dict)
    """The first of each accessor to each region."""
    witness: Access | None = None
    """The last one that a reader was found to follow. It is asked again at once, about each of the others."""


class EqualWrites:
    def __init__(self) -> None:
        self._groups: dict[tuple[Buffer, Region], dict[Accessor, tuple[int, _Group]]] = defaultdict(dict)
        """For an accessor's last write to a region: its time, and its group."""

    def join(self, buffer: Buffer, write: Access, equals: list[Access]) -> None:
        group = next(filter(None, (self._group_of(buffer, past) for past in equals)), None) or _Group()
        here = self._groups[buffer, write.region]
        for access in (*equals, write):
            accessor, region, time = access
            groups = here if region == write.region else self._groups[buffer, region]
            if groups.get(accessor) != (time, group):
                groups[accessor] = (time, group)
                group.writes.setdefault((accessor, region), access)

    def excuse(self, buffer: Buffer, read: Access, write: Access, read_is_past: bool) -> bool:
        """Whether the read follows some other core's write of the very bytes that `write` stores."""
        group = self._group_of(buffer, write)
        if group is None:
            return False
        if group.witness is not None and _stands_in(group.witness, write, read, read_is_past):
            return True
        group.witness = next((it for it in group.writes.values() if _stands_in(it, write, read, read_is_past)), None)
        return group.witness is not None

    def _group_of(self, buffer: Buffer, write: Access) -> _Group | None:
        groups = self._groups.get((buffer, write.region))
        entry = groups.get(write.accessor) if groups else None
        return entry[1] if entry and entry[0] == write.time else None


def _stands_in(equal: Access, write: Access, read: Access, read_is_past: bool) -> bool:
    writer, reader = equal.accessor.agent, read.accessor.agent
    follows = writer is reader or reader.known(writer.weak_slot) >= equal.time
    if read_is_past:
        # Records keep no clocks. It is enough that the write's line ran before the read's did, and that the two are
        # ordered by now or share a core: a race between them is reported by itself.
        follows = (follows or writer.core is reader.core) and equal.accessor.serial < read.accessor.serial
    return follows and writer.core is not write.accessor.agent.core and covers(equal.region, read.region, write.region)
