"""A tensor in GM, as an instruction captured it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul

import numpy as np

from pypto_ir.dialects.tile.geometry import Axis
from pypto_ir.dialects.types import TensorSpec
from pypto_ir.sim.memory import Buffer
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Fault, Machine, Slide
from pypto_ir.sim.views.areas import Area
from pypto_ir.sim.views.placement import Placement, place
from pypto_ir.target import Layout
from pypto_ir.target.layouts import BLOCK_BYTES, FRACTAL_ROWS, SCALE_PAIR, round_up

_Window = tuple[Placement, int, int]
"""With the lowest and the highest base at which it is within bounds."""


class TensorView:
    """Immutable. `offset` and `limit` count bytes of `buffer`, and `strides` elements.

    Only `limit` bounds an access: kernels index past a nominal shape, as with FP4, whose shape counts bytes.
    """

    def __init__(
        self,
        machine: Machine,
        buffer: Buffer,
        offset: int,
        limit: tuple[int, int],
        spec: TensorSpec,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        label: str,
    ) -> None:
        self.machine, self.buffer, self.offset, self.limit = machine, buffer, offset, limit
        self.spec, self.shape, self.strides, self.label = spec, shape, strides, label
        self.dtype, self._width = spec.dtype, spec.dtype.width
        self._is_fractal = spec.layout is Layout.NZ
        self._windows: dict[tuple[object, ...], _Window] = {}

    @property
    def name(self) -> str:
        """For messages."""
        return f"tensor `{self.label}`" if self.label else "the tensor"

    def window(self, offsets: Sequence[int], axes: tuple[int | None, int | None], shape: tuple[int, int]) -> Area:
        """A matrix of `shape` from `offsets`, whose rows and columns run along `axes`. None is an axis of size 1."""
        if self._is_fractal:
            return self._fractal_window(offsets, shape)
        bits = sum(map(mul, offsets, self.strides)) * self._width
        base, skew = self.offset + (bits >> 3), (bits & 7) >> 2
        placement, lowest, highest = self._windows.get((axes, shape, skew)) or self._place(axes, shape, skew)
        if not lowest <= base <= highest and placement.regions:
            raise self._window_outside(offsets, shape)
        return Area(self.machine, self.buffer, base, placement, self.dtype, self.label, False, skew)

    def slide(
        self, place: int, units: Sequence[int], axes: tuple[int | None, int | None], shape: tuple[int, int]
    ) -> Slide | None:
        """Every `window` like one just taken, for offsets in these `units`. None unless each is a strided array."""
        placement, lowest, highest = self._windows.get((axes, shape, 0)) or (None, 0, 0)
        if placement is None or placement.grid is None:
            return None
        _, shape, strides = placement.grid
        windows = np.ndarray(
            (highest - lowest + 1, *shape), numpy_dtype(self.dtype), self.buffer.data, lowest, (1, *strides)
        )
        steps = tuple(unit * stride * self._width // 8 for unit, stride in zip(units, self.strides, strict=True))
        return Slide(place, steps, self.offset - lowest, lowest + placement.start, windows)

    def paired_window(
        self, offsets: Sequence[int], axes: tuple[int | None, int | None], shape: tuple[int, int], paired: int
    ) -> Area:
        """As `window`, for MX scales: the matrix's axis `paired` runs through the pairs of the tensor's last axis."""
        if self.shape[-1] != SCALE_PAIR or self.strides[-1] != 1:
            raise Fault("invalid", f"{self.name} holds no pairs of MX scales; give it a dense last axis of size 2")
        strides = [self.strides[axis or 0] for axis in axes]
        down, across = Axis.linear(strides[1 - paired]), Axis(SCALE_PAIR, 1, strides[paired])
        placement = place(range(shape[1 - paired]), range(shape[paired]), down, across, self._width)
        if (area := self._area(sum(map(mul, offsets, self.strides)), placement, 0, paired == 0)) is None:
            raise self._window_outside(offsets, shape)
        return area

    def _fractal_window(self, offsets: Sequence[int], shape: tuple[int, int]) -> Area:
        """An NZ tensor pads each matrix to whole fractals, and has no strides of its own."""
        width, (*batches, row, col) = BLOCK_BYTES * 8 // self._width, offsets
        pitch, cols = round_up(self.shape[-2], FRACTAL_ROWS), round_up(self.shape[-1], width)
        batch = 0
        for position, size in zip(batches, self.shape, strict=False):
            batch = batch * size + position
        down, across = Axis.linear(width), Axis(width, 1, pitch * width)
        placement = place(range(row, row + shape[0]), range(col, col + shape[1]), down, across, self._width)
        area = self._area(self.dtype.nbytes(batch * pitch * cols), placement, 0)
        if area is None or (placement.regions and not 0 <= row <= pitch - shape[0]):
            raise self._window_outside(offsets, shape)
        return area

    def flat(self, start: int, count: int) -> Area:
        """One row of elements as they lie in memory, from element `start`, whatever the strides."""
        base, bits = divmod(start * self._width, 8)
        placement = place(range(1), range(count), Axis.linear(0), Axis.linear(1), self.dtype.width, bits // 4)
        if (area := self._area(base, placement, bits // 4)) is None:
            raise self._outside(f"element {start + count - 1 if start >= 0 else start}", "the offset")
        return area

    def _place(self, axes: tuple[int | None, int | None], shape: tuple[int, int], skew: int) -> _Window:
        if axes[0] is None and shape[0] > 1:
            raise self._outside(f"a window of {shape[0]} rows", "the valid shape to one row, or use a 2-D tensor")
        down, across = (Axis.linear(0 if axis is None else self.strides[axis]) for axis in axes)
        placement = place(range(shape[0]), range(shape[1]), down, across, self.dtype.width, skew)
        self._windows[axes, shape, skew] = placement, self.limit[0] - placement.start, self.limit[1] - placement.stop
        return self._windows[axes, shape, skew]

    def _area(self, base: int, placement: Placement, skew: int, transposed: bool = False) -> Area | None:
        base += self.offset
        if placement.regions and (base + placement.start < self.limit[0] or base + placement.stop > self.limit[1]):
            return None
        return Area(self.machine, self.buffer, base, placement, self.dtype, self.label, transposed, skew)

    def _window_outside(self, offsets: Sequence[int], shape: tuple[int, int]) -> Fault:
        return self._outside(f"a {shape[0]}x{shape[1]} window at {list(offsets)}", "the offsets or the valid shape")

    def _outside(self, what: str, culprit: str) -> Fault:
        return Fault(
            "out-of-bounds", f"{what} reaches outside {self.name} of shape {list(self.shape)}; change {culprit}"
        )
