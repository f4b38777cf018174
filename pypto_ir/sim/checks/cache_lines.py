"""The scalar units' data caches, which write whole lines back to GM and know nothing of one another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from pypto_ir.sim.checks.accesses import Access, Accessor
from pypto_ir.sim.checks.classifier import RaceClassifier
from pypto_ir.sim.checks.clocks import PipeClock, Stamp
from pypto_ir.sim.checks.geometry import Runs
from pypto_ir.sim.engine.history import READ
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Pipe

_SourceLine = tuple[str, int]


@dataclass(slots=True)
class _Store:
    """An accessor's writes to a line."""

    access: Access
    cleaned: Stamp | None = None
    contested: bool = False
    dirtied: int = 0
    """When it last made the line dirty."""
    places: int = 0
    """A bit for each byte of the line that it has written since."""


@dataclass(eq=False, slots=True)
class _Line:
    stores: dict[Accessor, _Store] = field(default_factory=dict)
    images: dict[PipeClock, dict[int, int]] = field(default_factory=dict)
    """The bytes that each core has left in it, by their place in the line."""
    clashes: tuple[tuple[_SourceLine, _SourceLine], ...] = ()
    """The source lines from which two cores had it dirty at once."""

    def losers(self, clash: tuple[_SourceLine, _SourceLine]) -> tuple[Access, Access] | None:
        """Two of those writes whose cores leave different bytes. Otherwise neither write-back undoes anything."""
        sides = (
            [
                store.access
                for accessor, store in self.stores.items()
                if store.contested and _source_line(accessor) == side
            ]
            for side in clash
        )
        images = self.images
        return next(((a, b) for a, b in product(*sides) if images[a.accessor.agent] != images[b.accessor.agent]), None)


def _bits(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


def _source_line(accessor: Accessor) -> _SourceLine:
    return accessor.source.file, accessor.source.line


class DataCaches:
    """A scalar write reaches copies and other cores only once its line is cleaned.

    Two cores may write one line only if the first cleans it before the second writes, or both write the same.
    """

    def __init__(self, line_bytes: int, classifier: RaceClassifier) -> None:
        self._line_bytes, self._classifier = line_bytes, classifier
        self._lines: defaultdict[Buffer, defaultdict[int, _Line]] = defaultdict(lambda: defaultdict(_Line))
        self._dirty: defaultdict[PipeClock, set[_Line]] = defaultdict(set)

    def wrote(self, buffer: Buffer, access: Access) -> None:
        """Call this once the bytes have changed."""
        accessor, region, size = access.accessor, access.region, self._line_bytes
        for number in self._numbers(region):
            line, base = self._lines[buffer][number], number * size
            start, stop = max(region.start, base), min(region.stop, base + size)
            line.images.setdefault(accessor.agent, {}).update(
                enumerate(buffer.data[start:stop].tobytes(), start - base)
            )
            own = line.stores.setdefault(accessor, _Store(access))
            if own.access is access or own.cleaned is not None:  # else whoever wrote since has met this store
                self._make_dirty(line, own)
                own.dirtied, own.places = access.time, 0
            own.places |= _bits(start - base, stop - base)

    def has_writes(self, buffer: Buffer) -> bool:
        return buffer in self._lines

    def check_visible(self, buffer: Buffer, access: Access) -> None:
        """Report the scalar writes that precede an access, but that it may miss or be undone by."""
        agent, reads, lines = access.accessor.agent, access.accessor.mode == READ, self._lines[buffer]
        if agent.pipe is Pipe.S and not reads:
            return  # `finish` judges these
        for line, places in self._touched(lines, access.region):
            if agent.pipe is Pipe.S:  # it sees its own writes
                places &= ~sum(1 << place for place in line.images.get(agent, ()))
            for accessor, store in line.stores.items():
                is_hidden = accessor.agent is not agent and (store.cleaned is None or not agent.knows(store.cleaned))
                follows = is_hidden and agent.knows(Stamp(accessor.agent.weak_slot, store.dirtied))
                if follows and (store.places & places or not reads):
                    self._classifier.still_cached(buffer, store.access, access)

    def _touched(self, lines: dict[int, _Line], region: Region) -> Iterator[tuple[_Line, int]]:
        """Each of these lines that the region has bytes in, with a bit for each such byte."""
        size = self._line_bytes
        runs = zip(*(part.tolist() for part in Runs.of(region)), strict=True) if region.steps else None
        for start, stop in runs or [(region.start, region.stop)]:
            for number in range(start // size, (stop - 1) // size + 1):
                if number in lines:
                    yield lines[number], _bits(max(start - number * size, 0), min(stop - number * size, size))

    def _make_dirty(self, line: _Line, own: _Store) -> None:
        accessor = own.access.accessor
        agent, rivals = accessor.agent, {}
        own.cleaned = None
        for other, store in line.stores.items():
            if other.agent is not agent and (store.cleaned is None or not agent.knows(store.cleaned)):
                own.contested = store.contested = True
                rivals[other.line] = other
        for other in rivals.values():
            first, second = sorted((_source_line(accessor), _source_line(other)))
            if (first, second) not in line.clashes:
                line.clashes += ((first, second),)
        self._dirty[agent].add(line)

    def clean(self, agent: PipeClock, buffer: Buffer | None, region: Region | None) -> None:
        dirty = self._dirty[agent]
        if buffer is None or region is None:
            lines = set(dirty)
        else:
            lines = dirty & {self._lines[buffer].get(number) for number in self._numbers(region)}
        dirty -= lines
        now = agent.mark()
        for line in lines:
            for accessor, store in line.stores.items():
                if accessor.agent is agent and store.cleaned is None:
                    store.cleaned = now

    def finish(self) -> None:
        """One finding for each tensor, at its first source lines: the fix is a change of the tensor's layout."""
        for buffer, lines in self._lines.items():
            clashes = sorted((clash, number) for number, line in lines.items() for clash in line.clashes)
            for clash, number in clashes:
                if (writes := lines[number].losers(clash)) and self._classifier.shared_line(buffer, *writes):
                    break

    def _numbers(self, region: Region) -> range:
        return range(region.start // self._line_bytes, (region.stop - 1) // self._line_bytes + 1)
