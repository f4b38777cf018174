"""Cuts a rectangle of a matrix into the few strided pieces that its layout makes of it."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pypto_ir.dialects.tile.geometry import Axis
from pypto_ir.sim.memory import Region


class Piece(NamedTuple):
    """A strided array of runs of bytes. NumPy copies a run as one item several times faster than by elements."""

    rows: slice
    cols: slice
    start: int
    shape: tuple[int, int, int]
    strides: tuple[int, int, int]
    run: np.dtype[Any]


class Placement(NamedTuple):
    """Where a rectangle lies, in bytes from the matrix's address."""

    rows: range
    cols: range
    down: Axis
    across: Axis
    regions: tuple[Region, ...]
    start: int
    stop: int
    grid: tuple[int, tuple[int, int], tuple[int, int]] | None
    """The first element's offset, the shape and the strides, when the rectangle is one strided array of elements."""
    pieces: tuple[Piece, ...]
    """Otherwise these make it up, unless elements are packed two to a byte."""


class _Stretch(NamedTuple):
    """`length` positions in each of some consecutive fractals."""

    part: slice
    offset: int
    fractals: int
    length: int


def _stretches(axis: Axis, positions: range) -> Iterator[_Stretch]:
    """A partial fractal, whole ones, and a partial one, as far as each exists."""
    at = positions.start
    while left := positions.stop - at:
        if axis.size == 1:
            count, length = 1, left
        elif at % axis.size or left < axis.size:
            count, length = 1, min(left, axis.size - at % axis.size)
        else:
            count, length = left // axis.size, axis.size
        first = at - positions.start
        yield _Stretch(slice(first, first + count * length), axis.offset(at), count, length)
        at += count * length


def _nibble_regions(region: Region) -> Iterator[Region]:
    """The bytes that hold a region counted in half bytes."""
    start, run, steps = region
    for place, (count, stride) in enumerate(steps):
        if stride % 2:
            for parity in (0, 1):
                alternate = (*steps[:place], ((count + 1 - parity) // 2, 2 * stride), *steps[place + 1 :])
                yield from _nibble_regions(Region.of(start + parity * stride, run, alternate))
            return
    yield Region.of(start // 2, (start % 2 + run + 1) // 2, [(count, stride // 2) for count, stride in steps])


@lru_cache(maxsize=4096)
def place(rows: range, cols: range, down: Axis, across: Axis, width: int, skew: int = 0) -> Placement:
    """A fractal's columns must be adjacent. `width` is in bits, and `skew` is 1 if the matrix starts in mid-byte."""
    size, linear = max(width // 8, 1), width >= 8 and down.size == across.size == 1
    regions: list[Region] = []
    pieces: list[Piece] = []
    for high, wide in product(_stretches(down, rows), _stretches(across, cols)):
        start = (high.offset + wide.offset + skew) * size
        shape = high.fractals, high.length, wide.fractals
        strides = down.outer * size, down.inner * size, across.outer * size
        region = Region.of(start, size, [*zip(shape, strides, strict=True), (wide.length, across.inner * size)])
        if width < 8:
            regions.extend(_nibble_regions(region))
        else:
            regions.append(region)
        if width >= 8 and not linear:
            pieces.append(Piece(high.part, wide.part, start, shape, strides, np.dtype((np.void, wide.length * size))))
    extents = rows.stop - rows.start, cols.stop - cols.start  # `len` overflows before any bound has been checked
    corner = (rows.start * down.inner + cols.start * across.inner) * size
    return Placement(
        rows,
        cols,
        down,
        across,
        tuple(regions),
        min((region.start for region in regions), default=0),
        max((region.stop for region in regions), default=0),
        (corner, extents, (down.inner * size, across.inner * size)) if linear and regions else None,
        tuple(pieces),
    )
