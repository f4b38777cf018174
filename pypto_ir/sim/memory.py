"""Memory as bytes, and the exact sets of bytes that an access touches."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pypto_ir.target import Space

POISON = 0xFF
"""The byte that fills undefined memory. It makes a NaN in every float type that has one."""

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


class Packings(Protocol):
    """The matrices that an on-chip buffer holds in fractals. No two of them overlap."""

    def at(self, address: int) -> Packing | None: ...

    def note(self, packing: Packing) -> None: ...


class Buffer:
    """One core's on-chip memory, or one stretch of GM. Arguments that overlap share a buffer."""

    packings: Packings
    shadow: Any
    """For an on-chip memory, the engine's record of its undefined bytes."""

    def __init__(self, space: Space, title: str, data: NDArray[np.uint8]) -> None:
        self.space, self.data = space, data
        self.title = title
        """What findings call it: "UB of Vec 3", "GM"."""

    @cached_property
    def address(self) -> int:
        """Where `data` is in the host's memory."""
        return self.data.ctypes.data

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any], start: int, strides: tuple[int, ...]) -> NDArray[Any]:
        # An axis of one element is in bounds with any stride, even one that NumPy cannot hold.
        strides = tuple(0 if size < 2 and abs(step) >> 62 else step for size, step in zip(shape, strides, strict=True))
        return np.ndarray(shape, dtype, self.data, start, strides)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a new array that a `view` can be copied into."""
        return np.empty(shape, dtype)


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
