"""The runs of bytes that native code lists, folded into a few strided regions."""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pypto_ir.sim.memory import Region
from pypto_ir.sim.native.memory import WRITE


class Touch(NamedTuple):
    writes: bool
    pointer: int
    """Which of the function's pointer arguments it went through."""
    region: Region


def _folded_once(regions: list[Region]) -> list[Region]:
    """Join neighbours of one shape that are evenly spaced."""
    folded, first = [], 0
    while first < len(regions):
        start, run, steps = regions[first]
        stride = regions[first + 1].start - start if first + 1 < len(regions) else 0
        count = 1
        while first + count < len(regions) and regions[first + count] == (start + count * stride, run, steps):
            count += 1
        folded.append(Region.of(start, run, [(count, stride), *steps]))
        first += count
    return folded


def fold(regions: list[Region]) -> list[Region]:
    while len(folded := _folded_once(regions)) < len(regions):
        regions = folded
    return regions


@lru_cache(maxsize=1024)
def touches(listing: bytes, capacity: int) -> tuple[Touch, ...]:
    """Reads first. A kernel repeats a few patterns of access, so the listing is rarely decoded."""
    numbers = np.frombuffer(listing, np.int32)
    found: list[Touch] = []
    for tag, end in pairwise([*np.flatnonzero(numbers < 0).tolist(), len(numbers)]):
        pointer, direction = divmod(~int(numbers[tag]), 2)
        edges = np.minimum(numbers[tag + 1 : end], capacity).reshape(-1, 2).tolist()
        runs = [Region(start, stop - start) for start, stop in edges if start < stop]
        found.extend(Touch(direction == WRITE, pointer, region) for region in fold(runs))
    return tuple(sorted(found, key=lambda touch: touch.writes))
