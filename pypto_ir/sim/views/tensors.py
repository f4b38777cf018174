"""A tensor in GM, as an instruction captured it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import gt, mul
from typing import NamedTuple

from pypto_ir.dialects.tile.geometry import Axis
from pypto_ir.dialects.tile.windows import Axes, extents_along, is_known_idiom, leaving, row_axis, stray_axis
from pypto_ir.dialects.types import TensorSpec
from pypto_ir.sim.memory import Buffer
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.sim.views.areas import Area
from pypto_ir.sim.views.edges import largest_fits
from pypto_ir.sim.views.placement import Placement, place
from pypto_ir.target import Layout
from pypto_ir.target.layouts import BLOCK_BYTES, FRACTAL_ROWS, SCALE_PAIR, round_up


class StrayWindow(Fault):
    """A window leaves an axis of its tensor, or its argument's memory."""

    def __init__(self, message: str) -> None:
        super().__init__("out-of-bounds", message)


class _Probe:
    """The `Machine` of a view that only tests windows. One that is merely excused does not pass."""

    def warn(self, kind: str, message: str) -> None:
        if kind == "out-of-bounds":
            raise StrayWindow(message)


class Slide(NamedTuple):
    """A window keeps its form, and stays within an axis, for offsets from 0 to `last` that are `unit` apart."""

    last: int
    unit: int
    step: int
    """The bytes that it moves by for each `unit`."""


class _Frame(NamedTuple):
    """What all windows of one shape along the same axes have in common."""

    placement: Placement
    lowest: int
    highest: int
    """The lowest and the highest base at which a window lies in the argument's memory."""
    last_offsets: tuple[int, ...]
    """The highest offsets at which it lies within each axis."""


class TensorView:
    """Immutable. `offset` and `limit` count bytes of `buffer`.

    `strides` say where a window starts. `steps`, which only `set_stride` gives, separate the rows and the columns of
    the tile that a load or a store copies. Without them, the strides of the window's two axes do.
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
        steps: tuple[int, int] | None = None,
    ) -> None:
        self.machine, self.buffer, self.offset, self.limit = machine, buffer, offset, limit
        self.spec, self.shape, self.strides, self.label, self.steps = spec, shape, strides, label, steps
        self.dtype, self._width = spec.dtype, spec.dtype.width
        self._is_fractal = spec.layout is Layout.NZ
        self._frames: dict[tuple[object, ...], _Frame] = {}
        self._offset_bits = self._width
        """The size of the unit that offsets times strides count."""
        self._guesses_unit = False
        if self._width == 4 and not self._is_fractal:
            self._choose_unit()

    def _choose_unit(self) -> None:
        """Upstream's earlier edition addresses 4-bit data by bytes and needs `set_stride`; its later one by elements.

        An argument's shape counts bytes unless its declaration gave twice that, so its size tells the two apart.
        """
        size, nbytes = prod(self.shape), self.limit[1] - self.offset
        if size == 2 * nbytes:
            self._guesses_unit = self.steps is not None
        elif self.steps is not None:
            self._offset_bits = 8
        elif size != nbytes:
            self._guesses_unit = True
        elif self.spec.shape[-1] is None and size == self.shape[0] * self.strides[0]:
            self.shape = (*self.shape[:-1], 2 * self.shape[-1])
            self.strides = (*(2 * stride for stride in self.strides[:-1]), self.strides[-1])
        elif self.spec.shape[-1] is None and 2 * size == self.shape[0] * self.strides[0]:
            self.shape = (*self.shape[:-1], 2 * self.shape[-1])  # its strides count elements already
            self._guesses_unit = True
        else:
            self._offset_bits = 8

    @property
    def name(self) -> str:
        """For messages."""
        return f"tensor `{self.label}`" if self.label else "the tensor"

    def window(self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int], of_tile: bool = False) -> Area:
        """A matrix of `shape` from `offsets`, whose rows and columns run along `axes`. None is an axis of size 1.

        The window of a load or a store is `of_tile`: it takes the `steps`, and its rows may run on.
        """
        if self._is_fractal:
            return self._fractal_window(offsets, shape)
        bits = sum(map(mul, offsets, self.strides)) * self._offset_bits
        base, skew = self.offset + (bits >> 3), (bits & 7) >> 2
        key = (axes, shape, skew, of_tile)
        placement, lowest, highest, last_offsets = self._frames.get(key) or self._frame(*key)
        if placement.regions:
            if min(offsets) < 0 or any(map(gt, offsets, last_offsets)):
                extents = [size - last for size, last in zip(self.shape, last_offsets, strict=True)]
                if of_tile and lowest <= base <= highest:
                    self._excuse_idiom(offsets, extents, shape, row_axis(axes))
                self._check_axes(offsets, extents, shape, row_axis(axes) if of_tile else None)
            if not lowest <= base <= highest:
                raise self._window_outside(offsets, shape)
            if self._width == 4 and of_tile:
                self._warn_of_unit(offsets, axes, shape)
        return Area(self.machine, self.buffer, base, placement, self.dtype, self.label, False, skew)

    def parts_inside(
        self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int], paired: int | None
    ) -> list[tuple[int, int, Area]]:
        """Return what a tile's stray window has inside the tensor. Each part comes with its first row and column."""
        corner, skipped = list(offsets), [0, 0]
        for side, axis in enumerate(axes):
            if axis is not None and corner[axis] < 0 and self.steps is None and side != paired:
                skipped[side], corner[axis] = min(-corner[axis], shape[side]), 0
        rest = shape[0] - skipped[0], shape[1] - skipped[1]
        cuts = self.cuts_inside(corner, axes, rest, paired) if all(rest) else []
        return [(skipped[0], skipped[1], self._tile_window(corner, axes, cut, paired)) for cut in cuts]

    def cuts_inside(
        self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int], paired: int | None
    ) -> list[tuple[int, int]]:
        """Return the shapes of the largest windows at `offsets` that lie inside both `shape` and the tensor."""
        probe = TensorView.__new__(TensorView)
        vars(probe).update(vars(self), machine=_Probe(), _frames={})

        def fits(cut: tuple[int, int]) -> bool:
            try:
                probe._tile_window(offsets, axes, cut, paired)
            except StrayWindow:
                return False
            return True

        return largest_fits(shape, fits)

    def _tile_window(self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int], paired: int | None) -> Area:
        if paired is None:
            return self.window(offsets, axes, shape, of_tile=True)
        return self.paired_window(offsets, axes, shape, paired)

    def slides(self, axes: Axes, shape: tuple[int, int]) -> list[Slide]:
        """Return how each offset moves a tile's `window` like one just taken, if elements are whole bytes."""
        size = self.dtype.nbytes()
        if not self._is_fractal:
            last_offsets = self._frames[axes, shape, 0, True].last_offsets
            return [Slide(last, 1, stride * size) for last, stride in zip(last_offsets, self.strides, strict=True)]
        *batches, rows, cols = self.shape
        width = BLOCK_BYTES // size
        rows, cols = round_up(rows, FRACTAL_ROWS), round_up(cols, width)
        outer = [Slide(count - 1, 1, prod(batches[at + 1 :]) * rows * cols * size) for at, count in enumerate(batches)]
        return [*outer, Slide(rows - shape[0], 1, BLOCK_BYTES), Slide(cols - shape[1], width, rows * BLOCK_BYTES)]

    def paired_window(self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int], paired: int) -> Area:
        """As `window`, for MX scales: the matrix's axis `paired` runs through the pairs of the tensor's last axis."""
        if self.shape[-1] != SCALE_PAIR or self.strides[-1] != 1:
            raise Fault("invalid", f"{self.name} holds no pairs of MX scales; give it a dense last axis of size 2")
        self.ignore_steps("a load of MX scales")
        strides = [self.strides[axis or 0] for axis in axes]
        down, across = Axis.linear(strides[1 - paired]), Axis(SCALE_PAIR, 1, strides[paired])
        placement = place(range(shape[1 - paired]), range(shape[paired]), down, across, self._width)
        if placement.regions:
            sizes = [-(-size // SCALE_PAIR) if side == paired else size for side, size in enumerate(shape)]
            extents = [*extents_along(axes, sizes, len(offsets) - 1), SCALE_PAIR]
            self._check_axes(offsets, extents, shape, row_axis(axes))
        if (area := self._area(sum(map(mul, offsets, self.strides)), placement, 0, paired == 0)) is None:
            raise self._window_outside(offsets, shape)
        return area

    def without_steps(self) -> TensorView:
        details = self.offset, self.limit, self.spec, self.shape, self.strides, self.label
        return TensorView(self.machine, self.buffer, *details)

    def ignore_steps(self, access: str) -> None:
        """Warn if `set_stride` applies to an access for which no source says what it does."""
        if self.steps is not None:
            cause = f"no source says what set_stride does to {access}, and the simulator ignores it for {self.name}"
            self.machine.warn("unsettled", f"{cause}; drop the set_stride")

    def _fractal_window(self, offsets: Sequence[int], shape: tuple[int, int]) -> Area:
        """An NZ tensor pads each matrix to whole fractals, and has no strides of its own."""
        self.ignore_steps("an NZ tensor")
        width, (*batches, row, col) = BLOCK_BYTES * 8 // self._width, offsets
        pitch, cols = round_up(self.shape[-2], FRACTAL_ROWS), round_up(self.shape[-1], width)
        batch = 0
        for position, size in zip(batches, self.shape, strict=False):
            batch = batch * size + position
        down, across = Axis.linear(width), Axis(width, 1, pitch * width)
        placement = place(range(row, row + shape[0]), range(col, col + shape[1]), down, across, self._width)
        counts_bytes = self._width == 4 and prod(self.shape) == self.limit[1] - self.offset
        padded = (*self.shape[:-2], pitch, 2 * cols if counts_bytes else cols)
        extents = (*[1] * len(batches), *shape)
        if placement.regions and (axis := stray_axis(offsets, extents, padded)) is not None:
            raise StrayWindow(leaving(offsets, shape, axis, self.name, self.shape))
        if (area := self._area(self.dtype.nbytes(batch * pitch * cols), placement, 0)) is None:
            raise self._window_outside(offsets, shape)
        return area

    def flat(self, start: int, count: int) -> Area:
        """One row of elements as they lie in memory, from element `start`, whatever the strides."""
        base, bits = divmod(start * self._width, 8)
        placement = place(range(1), range(count), Axis.linear(0), Axis.linear(1), self.dtype.width, bits // 4)
        if (area := self._area(base, placement, bits // 4)) is None:
            raise self._outside(f"element {start + count - 1 if start >= 0 else start}", "the offset")
        return area

    def _frame(self, axes: Axes, shape: tuple[int, int], skew: int, of_tile: bool) -> _Frame:
        steps = self.steps if of_tile else None
        if steps is None and axes[0] is None and shape[0] > 1:
            raise self._outside(f"a window of {shape[0]} rows", "the valid shape to one row, or use a 2-D tensor")
        down, across = steps or (0 if axis is None else self.strides[axis] for axis in axes)
        placement = place(range(shape[0]), range(shape[1]), Axis.linear(down), Axis.linear(across), self._width, skew)
        # A window that does not step by the strides runs along no axis, so the axes bound only its start.
        follows_axes = steps is None and self._offset_bits == self._width
        extents = extents_along(axes, shape if follows_axes else (1, 1), len(self.shape))
        last_offsets = tuple(size - extent for size, extent in zip(self.shape, extents, strict=True))
        frame = _Frame(placement, self.limit[0] - placement.start, self.limit[1] - placement.stop, last_offsets)
        self._frames[axes, shape, skew, of_tile] = frame
        return frame

    def _excuse_idiom(
        self, offsets: Sequence[int], extents: list[int], shape: tuple[int, int], rows: int | None
    ) -> None:
        """Warn of an axis that the window may leave on purpose, and take it out of `extents`."""
        axis = stray_axis(offsets, extents, self.shape, self.strides, rows)
        if axis is not None and is_known_idiom(axis, offsets, extents, self.shape, self.strides):
            fix = "if that is meant, give make_tensor a shape that holds the window"
            self.machine.warn("out-of-bounds", leaving(offsets, shape, axis, self.name, self.shape, fix))
            extents[axis] = 1

    def _check_axes(
        self, offsets: Sequence[int], extents: Sequence[int], shape: tuple[int, int], rows: int | None
    ) -> None:
        if (axis := stray_axis(offsets, extents, self.shape, self.strides, rows)) is not None:
            message = leaving(offsets, shape, axis, self.name, self.shape)
            in_bytes = self._offset_bits != self._width
            raise StrayWindow(message + ", and count this tensor's offsets in bytes" * in_bytes)

    def _warn_of_unit(self, offsets: Sequence[int], axes: Axes, shape: tuple[int, int]) -> None:
        lines = shape[0] if axes[1] == len(offsets) - 1 else shape[1]
        if self.steps is None and self._offset_bits == 8 and (lines > 1 or any(offsets)):
            cause = f"the shape of {self.name} counts bytes and its steps 4-bit elements, as in the earlier reference"
            fix = "call set_stride with the steps in elements, or declare the last axis in elements"
        elif self._guesses_unit and any(offsets):
            cause = f"offsets into {self.name} are taken to count 4-bit elements, but the earlier reference has bytes"
            fix = "use an argument declared in elements with no set_stride, or one declared in bytes with it"
        else:
            return
        self.machine.warn("unsettled", f"{cause}; {fix}")

    def _area(self, base: int, placement: Placement, skew: int, transposed: bool = False) -> Area | None:
        base += self.offset
        if placement.regions and (base + placement.start < self.limit[0] or base + placement.stop > self.limit[1]):
            return None
        return Area(self.machine, self.buffer, base, placement, self.dtype, self.label, transposed, skew)

    def _window_outside(self, offsets: Sequence[int], shape: tuple[int, int]) -> Fault:
        what = f"a {shape[0]}x{shape[1]} window at {list(offsets)}"
        return StrayWindow(self._outside(what, "the offsets or the valid shape").message)

    def _outside(self, what: str, culprit: str) -> Fault:
        return Fault(
            "out-of-bounds", f"{what} reaches outside {self.name} of shape {list(self.shape)}; change {culprit}"
        )
