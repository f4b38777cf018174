"""Finds the part of a load's window that lies inside its tensor."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable

Shape = tuple[int, int]


def largest_fits(shape: Shape, fits: Callable[[Shape], bool]) -> list[Shape]:
    """Return the rectangles at the corner of `shape` that cover all that `fits`.

    The axes leave one rectangle. The end of the argument's memory can also cut the last row or column short.
    """

    def rows_for(cols: int) -> int:
        return bisect(range(1, shape[0] + 1), False, key=lambda rows: not fits((rows, cols)))

    def cols_for(rows: int) -> int:
        return bisect(range(1, shape[1] + 1), False, key=lambda cols: not fits((rows, cols)))

    if not (rows := rows_for(1)):
        return []
    found = [(rows, cols := cols_for(rows))]
    if cols < shape[1] and fits((1, cols + 1)):
        fewer = rows_for(cols + 1)
        found.append((fewer, cols_for(fewer)))
    return found
