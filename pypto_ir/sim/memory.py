"""Memory as bytes, and the exact sets of bytes that an access touches."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto_ir.target import Space

SLACK_BYTES = 1024
"""What follows each on-chip memory, so that native code can move a whole register wherever its first byte is valid."""


class Packing(NamedTuple):
    """How an instruction laid out the fractals of a matrix in the bytes from `start` to `stop`."""

    start: int
    stop: int
    declared: int
    """The size of its tile along the axis that `pitch` counts."""
    pitch: int
    shape: tuple[int, int]


@dataclass(eq=False, slots=True)
class Buffer:
    """One core's on-chip memory, or one stretch of GM. Arguments that overlap share a buffer."""

    space: Space
    title: str
    """What findings call it: "UB of Vec 3", "GM"."""
    data: NDArray[np.uint8]
    history: Any = None
    """The race detector's record of accesses."""
    address: int | None = None
    """Where `data` is, once native code has found that it can work there."""
    packings: dict[int, Packing] = field(default_factory=dict)
    """The matrices that it holds in fractals, by address. No two of them overlap."""


class Region(NamedTuple):
    """`run` consecutive bytes from `start`, repeated along each (count, stride) of `steps`, outermost first."""

    start: int
    run: int
    steps: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of(start: int, run: int, steps: Iterable[tuple[int, int]] = ()) -> Region:
        """The canonical form: strides positive and descending, and contiguous repeats folded together."""
        kept: list[tuple[int, int]] = []
        for count, stride in sorted(steps, key=lambda step: abs(step[1])):
            if count <= 0:
                return Region(start, 0)
            if stride < 0:
                start, stride = start + (count - 1) * stride, -stride
            if count == 1 or stride == 0:
                continue
            if not kept and stride <= run:
                run += (count - 1) * stride
            elif kept and stride == kept[-1][0] * kept[-1][1]:
                kept[-1] = (kept[-1][0] * count, kept[-1][1])
            else:
                kept.append((count, stride))
        return Region(start, run, tuple(reversed(kept)) if run else ())

    @property
    def stop(self) -> int:
        start, run, steps = self
        for count, stride in steps:
            start += (count - 1) * stride
        return start + run

    @property
    def nbytes(self) -> int:
        total = self.run
        for count, _ in self.steps:
            total *= count
        return total


Touch = tuple[Buffer, Region, str, bool]
"""An access that an instruction has announced: with its label, and whether it writes."""
