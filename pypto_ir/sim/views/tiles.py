"""A tile, as an instruction captured it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pypto_ir.dialects.tile.geometry import COLUMN_MAJOR, Axis, leaves_tile, tile_axes, tile_pitch
from pypto_ir.dialects.types import MAX_TILE_ELEMENTS, TileSpec
from pypto_ir.sim.numerics import Array, narrow, widen
from pypto_ir.sim.semantics import Fault, Machine
from pypto_ir.sim.views.areas import Area
from pypto_ir.sim.views.placement import Placement, place
from pypto_ir.target import DType

_CACHED_AREAS = 256


class TileView:
    """An immutable view. An access may pass its declared shape, but not the end of the memory or of a planned tile."""

    def __init__(
        self,
        machine: Machine,
        spec: TileSpec,
        address: int,
        valid_rows: int,
        valid_cols: int,
        label: str,
        extent: range | None = None,
    ) -> None:
        self.machine, self.spec, self.address, self.label = machine, spec, address, label
        self.extent = extent
        """The bytes of the planned tile that this is, or is a view of. None if the author chose the address."""
        # A tail computed as `size - offset` is negative on a core with no work, which is an empty tile.
        self.valid_rows, self.valid_cols = self.valid = max(valid_rows, 0), max(valid_cols, 0)
        self.dtype = spec.dtype
        self._areas: dict[tuple[Any, ...], Area] = {}
        if (self.valid_rows or 1) * (self.valid_cols or 1) > MAX_TILE_ELEMENTS:
            self._check_valid_shape()  # now, since an op may size an array by it before any access

    @property
    def name(self) -> str:
        """For messages."""
        return f"tile `{self.label}`" if self.label else "the tile"

    @cached_property
    def valid_area(self) -> Area:
        return self.area(*self.valid)

    @cached_property
    def whole(self) -> TileView:
        """The same tile, with all of its declared shape valid."""
        return TileView(self.machine, self.spec, self.address, *self.spec.shape, self.label, self.extent)

    def area(
        self,
        rows: int,
        cols: int,
        row: int = 0,
        col: int = 0,
        *,
        pitch: int | None = None,
        subblock: int = 0,
        seen_as: TileSpec | None = None,
    ) -> Area:
        """`rows` x `cols` elements from (`row`, `col`).

        `pitch` and `seen_as` replace the tile's own pitch and type. `subblock` picks the UB, on a cube core.
        """
        key = (rows, cols, row, col, pitch, subblock, seen_as and (seen_as.layout, seen_as.shape, seen_as.dtype))
        if (area := self._areas.get(key)) is None:
            self._check_valid_shape()
            spec = seen_as or self.spec
            down, across = tile_axes(spec, tile_pitch(spec, self.valid) if pitch is None else pitch)
            lines = (range(row, row + max(rows, 0)), down), (range(col, col + max(cols, 0)), across)
            transposed = spec.layout in COLUMN_MAJOR
            (slow, slow_axis), (fast, fast_axis) = lines[::-1] if transposed else lines
            placement = place(slow, fast, slow_axis, fast_axis, spec.dtype.width)
            area = self._remember(key, self._area(placement, spec.dtype, subblock, transposed))
        return area

    def corner(self, shape: tuple[int, int]) -> Area:
        """The top left, of this shape."""
        return self.valid_area if shape == self.valid else self.area(*shape)

    def flat(self, start: int, count: int, dtype: DType | None = None) -> Area:
        """One row of elements as they lie in memory, from element `start`. Ask for UINT8 to get raw bytes."""
        key = (start, count, dtype)
        if (area := self._areas.get(key)) is None:
            dtype = dtype or self.dtype
            placement = place(range(1), range(start, start + count), Axis.linear(0), Axis.linear(1), dtype.width)
            area = self._remember(key, self._area(placement, dtype))
        return area

    def read(self) -> Array:
        """The valid region, in stored form."""
        return self.valid_area.read()

    def write(self, values: Array) -> None:
        """Put stored values at the top left."""
        self.corner(values.shape).write(values)

    def read_widened(self, shape: tuple[int, int]) -> Array:
        """The top left of this shape, in the form to compute in."""
        return widen(self.corner(shape).read(), self.dtype)

    def write_narrowed(self, values: Array) -> None:
        self.write(narrow(values, self.dtype))

    def check_extent(self, start: int, stop: int, where: Any = None) -> None:
        """Fault, at the op `where` if given, if these bytes of the memory are not all within a planned tile."""
        if (extent := self.extent) is not None and (start < extent.start or stop > extent.stop):
            message = leaves_tile(self.name, start - extent.start, stop - extent.start, extent.stop - extent.start)
            raise Fault("out-of-bounds", message, where)

    def _remember(self, key: tuple[Any, ...], area: Area) -> Area:
        if len(self._areas) >= _CACHED_AREAS:
            self._areas.clear()
        self._areas[key] = area
        return area

    def _check_valid_shape(self) -> None:
        rows, cols = self.spec.shape
        if self.valid_rows > rows or self.valid_cols > cols:
            raise Fault(
                "out-of-bounds",
                f"valid shape {list(self.valid)} does not fit {self.name}, which is {rows}x{cols}; "
                "limit what set_validshape is given",
            )

    def _area(self, placement: Placement, dtype: DType, subblock: int = 0, transposed: bool = False) -> Area:
        buffer = self.machine.buffer(self.spec.space, subblock)
        start, stop = self.address + placement.start, self.address + placement.stop
        if placement.regions:
            self.check_extent(start, stop)
        if placement.regions and (start < 0 or stop > len(buffer.data)):
            raise Fault(
                "out-of-bounds",
                f"{self.name} is accessed at bytes {start} to {stop} of {buffer.title}, which has {len(buffer.data)}; "
                "check its address, the offsets and the valid shapes",
            )
        return Area(self.machine, buffer, self.address, placement, dtype, self.label, transposed)
