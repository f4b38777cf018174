"""The shapes of strided regions, and whether two regions share a byte."""

from __future__ import annotations

from pypto_ir.sim.engine import export
from pypto_ir.sim.llvm.subset import Struct


class Shape(Struct):
    """A `Region` without its start: `count` copies of `inner`, `stride` apart, or else one run of `span` bytes."""

    inner: Shape | None
    count: int
    stride: int
    span: int
    """The bytes from the first to just past the last."""
    nbytes: int

    def pitch(self) -> int:
        """Return the stride between its runs, or 0 if it is one run."""
        pitch, shape = 0, self
        while shape.inner is not None:
            pitch, shape = shape.stride, shape.inner
        return pitch

    def width(self, pitch: int) -> int:
        """Return how many columns it reaches across in memory that is folded at `pitch` bytes."""
        width, shape = 0, self
        while shape.inner is not None:
            width, shape = width + (shape.count - 1) * (shape.stride % pitch), shape.inner
        return width + shape.span


@export
def overlap(a: Shape, b: Shape, distance: int) -> bool:
    """Tell whether `a` shares a byte with a `b` that starts `distance` bytes after it."""
    if distance >= a.span or -distance >= b.span:
        return False
    if distance == 0:
        return True
    if a.stride < b.stride:
        a, b, distance = b, a, -distance
    if (inner := a.inner) is None:
        return True
    first, last = 0, a.count - 1
    if b.inner is not None and b.stride == a.stride:  # then only the difference between two copies' numbers matters
        first, b = 1 - b.count, b.inner
    first, last = max(first, (distance - inner.span) // a.stride + 1), min(last, (distance + b.span - 1) // a.stride)
    for copy in range(first, last + 1):
        if overlap(inner, b, distance - copy * a.stride):
            return True
    return False
