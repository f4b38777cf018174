"""Exact intersections of strided regions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto_ir.sim.memory import Region


class Runs(NamedTuple):
    """A set of bytes as sorted, disjoint intervals."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    @staticmethod
    def of(region: Region) -> Runs:
        starts = np.array([region.start], np.int64)
        for count, stride in region.steps:
            starts = (starts[:, None] + np.arange(count) * stride).ravel()
        starts.sort()
        stops = starts + region.run
        gaps = starts[1:] > stops[:-1]
        return Runs(starts[np.append(True, gaps)], stops[np.append(gaps, True)])

    @property
    def nbytes(self) -> int:
        return int((self.stops - self.starts).sum())

    def __and__(self, other: Runs) -> Runs:
        first = np.searchsorted(other.stops, self.starts, "right")
        counts = np.searchsorted(other.starts, self.stops, "left") - first
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(mine)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return Runs(
            np.maximum(self.starts[mine], other.starts[theirs]), np.minimum(self.stops[mine], other.stops[theirs])
        )


def covers(cover: Region, a: Region, b: Region) -> bool:
    """Whether `cover` holds every byte that `a` and `b` share."""
    if cover in (a, b):
        return True
    shared = Runs.of(a) & Runs.of(b)
    return (shared & Runs.of(cover)).nbytes == shared.nbytes


def bytes_in(data: NDArray[np.uint8], region: Region) -> NDArray[np.uint8]:
    """A view of the region, with an axis for each step."""
    if not region.steps:
        return data[region.start : region.start + region.run]
    counts, strides = zip(*region.steps, strict=True)
    return np.ndarray((*counts, region.run), np.uint8, data, region.start, (*strides, 1))


def any_within(region: Region, chosen: NDArray[np.bool_], other: Region) -> bool:
    """Whether `other` holds one of the chosen bytes of `region`. `chosen` is shaped like `bytes_in`."""
    *indices, within_run = np.nonzero(chosen)
    addresses = region.start + within_run
    for index, (_, stride) in zip(indices, region.steps, strict=True):
        addresses += index * stride
    runs = Runs.of(other)
    return bool(
        (np.searchsorted(runs.starts, addresses, "right") > np.searchsorted(runs.stops, addresses, "right")).any()
    )
