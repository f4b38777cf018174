"""The native memory that one launch, or one test of a part of the engine, works in."""

from __future__ import annotations

import weakref

from pypto_ir.sim.engine.heap import new_heap
from pypto_ir.sim.engine.shapes import Shape
from pypto_ir.sim.llvm.subset import Constants

Steps = tuple[tuple[int, int], ...]


class Arena(Constants):
    """Whoever holds a struct from here must hold the arena too."""

    def __init__(self) -> None:
        super().__init__()
        self.heap = new_heap()
        weakref.finalize(self, self.heap.free).atexit = False
        self._shapes: dict[tuple[int, Steps], Shape] = {}
        self.forms: dict[Shape, tuple[int, Steps]] = {}
        """The run and the steps of each shape."""

    def shape(self, run: int, steps: Steps) -> Shape:
        """Return the one struct for regions of this form."""
        if (shape := self._shapes.get((run, steps))) is None:
            if steps:
                (count, stride), inner = steps[0], self.shape(run, steps[1:])
                span, nbytes = (count - 1) * stride + inner.span, count * inner.nbytes
                shape = self.struct(Shape, inner=inner, count=count, stride=stride, span=span, nbytes=nbytes)
            else:
                shape = self.struct(Shape, span=run, nbytes=run)
            self._shapes[run, steps], self.forms[shape] = shape, (run, steps)
        return shape
