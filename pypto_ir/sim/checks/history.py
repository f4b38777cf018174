"""What one buffer remembers of its accesses.

For each region, it keeps the last time at which each party accessed it. That loses nothing: if an earlier access of
the party is unordered with a new one, so is its last. Nothing else is dropped. A write that supersedes a record would
still show that there is a race, but which lines were blamed would then depend on the interleaving.

Overlapping sites are linked once, when the later one appears. An access looks at, and leaves its time in, only its own
site and the larger ones, so it costs no more for a tile that thousands of small accesses lie within.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.checks.accesses import ADD, READ, WRITE, Access, Party
from pypto_ir.sim.checks.geometry import bytes_in, overlap
from pypto_ir.sim.checks.spatial import SpatialIndex
from pypto_ir.sim.checks.tiling import Tiling
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Space

Times = dict[Party, int]
Tables = tuple[Times, Times, Times]
"""By mode."""
_Series = tuple[Party, int, tuple[tuple[int, int], ...]]
"""A party, with the run and the steps of some of its regions."""

_LINE = 64
_ELEMENT_WIDTHS = (1, 2, 4, 8)
_CROWD = 4
"""How many regions that differ only in their extents get a site each, before the rest share one."""
_MOST_DEFERRED_ELEMENTS = 1 << 16
"""Lines hold scalar accesses more compactly, but a window's site is several times the size of its deferred time."""


class Site:
    """The accesses to exactly one region."""

    __slots__ = ("alone", "around", "larger", "own", "region", "shared", "smaller", "stored", "written")

    def __init__(self, region: Region) -> None:
        self.region = region
        self.own: Tables = ({}, {}, {})
        self.around = self.own
        """Its own times and those of the smaller sites."""
        self.larger: list[Site] = []
        self.smaller: list[Site] = []
        self.alone = True
        """Whether `own` says all that there is to know about its bytes."""
        self.shared = False
        """Whether `region` is only a bound on several, which `note` tells apart."""
        self.stored = False
        """Whether a write here can tell the check for uninitialised reads nothing new."""
        self.written = False
        """Whether a read here is sure to pass that check."""

    def note(self, party: Party, region: Region, time: int) -> None:
        """Remember which part of a shared site an access touched."""

    def accesses(self, party: Party, after: int, region: Region) -> Iterable[Access]:
        """The party's accesses here that overlap `region` and are later than `after`, as its last one is."""
        return (Access(party, self.region, self.own[party.mode][party]),) if overlap(self.region, region) else ()


class _Line(Site):
    """The accesses to single elements in one aligned stretch, at eight bytes an element."""

    __slots__ = ("_times",)

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.alone, self.shared = False, True
        self._times: dict[tuple[Party, int], array[int]] = {}

    def note(self, party: Party, region: Region, time: int) -> None:
        start, width, _ = region
        times = self._times.get((party, width))
        if times is None:
            times = self._times[party, width] = array("q", bytes(8 * _LINE // width))
        times[start % _LINE // width] = time

    def accesses(self, party: Party, after: int, region: Region) -> Iterator[Access]:
        base = self.region.start
        start, run, steps = region
        for width in _ELEMENT_WIDTHS:
            if (times := self._times.get((party, width))) is None:
                continue
            if run == width and not steps and start % width == 0:
                if 0 <= start - base < _LINE and (time := times[(start - base) // width]) > after:
                    yield Access(party, region, time)
                continue
            for index, time in enumerate(times):
                if time > after and overlap(element := Region(base + index * width, width), region):
                    yield Access(party, element, time)


class _Family(Site):
    """The accesses to one tile under many valid shapes. They all overlap, so a site for each would be quadratic."""

    __slots__ = ("_times",)

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.alone, self.shared = False, True
        self._times: dict[Party, dict[Region, int]] = {}

    def note(self, party: Party, region: Region, time: int) -> None:
        times = self._times.setdefault(party, {})
        times.pop(region, None)  # keeps them in order of time
        times[region] = time

    def accesses(self, party: Party, after: int, region: Region) -> Iterator[Access]:
        for member, time in reversed(self._times[party].items()):
            if time <= after:
                return
            if overlap(member, region):
                yield Access(party, member, time)


class History:
    def __init__(self, buffer: Buffer) -> None:
        self.sites: dict[Region, Site] = {}
        self.on_chip = buffer.space is not Space.DDR
        self.deferred: dict[_Series, dict[int, int]] | None = None if self.on_chip else {}
        """GM's times by start, while no two accesses can conflict. Most tensors are only read, or tiled once."""
        self.tiling: Tiling | None = None
        """Once the deferred accesses include a write, what keeps them all apart."""
        self._deferred_elements = 0
        self._lines: dict[int, _Line] = {}
        self._relatives: dict[tuple[int, ...], int | _Family] = {}
        self._index: SpatialIndex[Site] = SpatialIndex()
        self._size = len(buffer.data)
        self._unmarked: list[Region] = []
        """Written, but not yet in `_written`, which is needed only when a tile is read in another shape."""

    @cached_property
    def _written(self) -> NDArray[np.uint8]:
        return np.zeros(self._size, np.uint8)

    def defer(self, party: Party, region: Region, time: int) -> bool:
        """Put off recording an access, if it is sure to conflict with none so far. Otherwise put off no more."""
        deferred, tiling = self.deferred, self.tiling
        assert deferred is not None
        if tiling is None and party.mode != READ and not deferred:
            tiling = self.tiling = Tiling(region)
        start, run, steps = region
        if party.mode == READ if tiling is None else tiling.claim(start, run, steps):
            times = deferred.get((party, run, steps)) or deferred.setdefault((party, run, steps), {})
            self._deferred_elements += is_element(region) and start not in times
            if self._deferred_elements <= _MOST_DEFERRED_ELEMENTS:
                times[start] = time
                return True
        self.deferred = self.tiling = None
        for party, region, time in _in_order(deferred, tiling):
            record(self.sites.get(region) or self.locate(region), party, region, time)
        return False

    def locate(self, region: Region) -> Site:
        """The site for a region that is not in `sites`."""
        start, run, steps = region
        if is_element(region) and start % run == 0:
            line = self._lines.get(start // _LINE)
            if line is None:
                line = self._lines[start // _LINE] = _Line(Region(start - start % _LINE, _LINE))
                self._link(line)
            return line
        key = (start, *[stride for _, stride in steps])
        relatives = self._relatives.get(key, 0)
        site: Site
        if isinstance(relatives, _Family):
            site, bound = relatives, relatives.region
            wider = Region(start, max(run, bound.run), tuple(map(max, steps, bound.steps)))
            if wider != bound:
                site.region = wider
                self._link(site)
        elif relatives == _CROWD:
            self._link(site := _Family(region))
            self._relatives[key] = site
        else:
            self._link(site := Site(region))
            self._relatives[key] = relatives + 1
        self.sites[region] = site
        return site

    def mark_written(self, site: Site, region: Region) -> None:
        site.stored = site.written = not (site.shared and self.on_chip)
        if not site.stored:
            bytes_in(self._written, region)[...] = 1
        elif self.on_chip:
            self._unmarked.append(region)

    def is_written(self, site: Site, region: Region) -> bool:
        """Whether any byte of the region has been."""
        if not site.shared and any(other.stored for other in (*site.larger, *site.smaller)):
            site.written = True
            return True
        while self._unmarked:
            bytes_in(self._written, self._unmarked.pop())[...] = 1
        found = not self.on_chip or bool(self._written[region.start] or bytes_in(self._written, region).any())
        site.written = found and not (site.shared and self.on_chip)
        return found

    def _link(self, site: Site) -> None:
        """Link a site that is new, or has grown, with those that it overlaps."""
        region = site.region
        if near := self._index.near(region):
            linked = {site, *site.larger, *site.smaller}
            for other in near:
                if other not in linked and overlap(other.region, region):
                    _nest(*((site, other) if region.nbytes <= other.region.nbytes else (other, site)))
        self._index.add(region, site)


def _in_order(deferred: dict[_Series, dict[int, int]], tiling: Tiling | None) -> list[Access]:
    """Each party's by time, as `record` needs them. A tiling knows the order among parties too, so findings keep it."""
    accesses = [
        Access(party, Region(start, run, steps), time)
        for (party, run, steps), times in deferred.items()
        for start, time in times.items()
    ]
    if tiling is None:
        return sorted(accesses, key=lambda access: access.time)
    by_start = {access.region.start: access for access in accesses}
    return [by_start[start] for start in tiling.claimed if start in by_start]


def is_element(region: Region) -> bool:
    return not region.steps and region.run in _ELEMENT_WIDTHS


def _nest(small: Site, large: Site) -> None:
    small.alone = large.alone = False
    small.larger.append(large)
    large.smaller.append(small)
    if large.around is large.own:
        reads, writes, adds = large.own
        large.around = (dict(reads), dict(writes), dict(adds))
    for times, around in zip(small.own, large.around, strict=True):
        for party, time in times.items():
            around[party] = max(time, around.get(party, 0))


def record(site: Site, party: Party, region: Region, time: int) -> None:
    mode = party.mode
    site.own[mode][party] = site.around[mode][party] = time
    for large in site.larger:
        large.around[mode][party] = time
    if site.shared:
        site.note(party, region, time)


def accesses_of(party: Party, after: int, site: Site, region: Region) -> list[Access]:
    """The party's accesses, later than `after`, that overlap a region of this site."""
    if not (site.shared or site.larger or site.smaller):  # as when every core stores to one place
        time = site.own[party.mode].get(party, 0)
        return [Access(party, region, time)] if time > after else []
    found: list[Access] = []
    for other in (site, *site.larger, *site.smaller):
        if other.own[party.mode].get(party, 0) > after:
            found += other.accesses(party, after, region)
    return found


def has_writes(site: Site) -> bool:
    return any(tables[WRITE] or tables[ADD] for tables in (site.around, *(large.own for large in site.larger)))
