"""A rectangle of elements in one buffer, ready to be read and written."""

from __future__ import annotations

import numpy as np

from pypto_ir.sim.memory import POISON, Buffer, Region
from pypto_ir.sim.numerics import Array, narrow, numpy_dtype, widen
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views.placement import Placement
from pypto_ir.target import DType

_new_tuple = tuple.__new__  # skips the Python code of a named tuple's constructor


class Area:
    """Its maker has checked the bounds. Values come and go in stored form, as 2-D arrays.

    `transposed` says that `placement` is that of the transposed rectangle, and `skew` is as for `place`.
    """

    __slots__ = (
        *("_array", "_base", "_pieces", "_placement", "_skew"),
        *("buffer", "dtype", "label", "machine", "regions", "transposed"),
    )

    def __init__(
        self,
        machine: Machine,
        buffer: Buffer,
        base: int,
        placement: Placement,
        dtype: DType,
        label: str,
        transposed: bool = False,
        skew: int = 0,
    ) -> None:
        self.machine, self.buffer, self.dtype = machine, buffer, dtype
        self.label, self._base, self._placement = label, base, placement
        self.transposed, self._skew = transposed, skew
        self.regions: tuple[Region, ...] = ()
        for start, run, steps in placement.regions:
            self.regions += (_new_tuple(Region, (base + start, run, steps)),)
        if placement.grid:
            corner, shape, strides = placement.grid
            array = buffer.view(shape, numpy_dtype(dtype), base + corner, strides)
            self._array: Array | None = array.T if transposed else array
        else:
            self._array = None
            self._pieces = [
                ((rows, cols), buffer.view(shape, run, base + start, strides))
                for rows, cols, start, shape, strides, run in placement.pieces
            ]

    @property
    def array(self) -> Array | None:
        """Its memory, if that is one strided array of elements."""
        return self._array

    def read(self) -> Array:
        """May be a view of memory: leave it unchanged, and copy it if it must outlive a write."""
        for region in self.regions:
            self.machine.reading(self.buffer, region, self.label)
        return self._gather() if self._array is None else self._array

    def peek(self) -> Array:
        """As `read`, but unannounced."""
        return self._gather() if self._array is None else self._array

    def write(self, values: Array) -> None:
        """`values` has the area's shape, and may overlap it. Another dtype of the same size is copied as bits."""
        for region in self.regions:
            self.machine.writing(self.buffer, region, self.label, False)
        self.poke(values)

    def undefine(self, cause: int) -> None:
        """Write poison, which counts as undefined for a cause of `engine.shadows`."""
        for region in self.regions:
            self.machine.writing(self.buffer, region, self.label, False)
            self.machine.undefine(cause)
        stored, shape = numpy_dtype(self.dtype), (len(self._placement.rows), len(self._placement.cols))
        if self.regions:
            poison = np.full((shape[0], shape[1] * stored.itemsize), POISON, np.uint8).view(stored)
            self.poke(poison.T if self.transposed else poison)

    def poke(self, values: Array) -> None:
        """As `write`, but unannounced."""
        if (array := self._array) is not None and values.dtype is array.dtype:
            array[...] = values
        else:
            self._store(values)

    def poke_from(self, source: Area) -> None:
        """As `poke(source.peek())`. Between rectangles that are laid out alike, it skips the matrix in between."""
        placement = self._placement
        alike = placement is source._placement and self.transposed is source.transposed
        if not (alike and placement.pieces and self.buffer is not source.buffer):
            self.poke(source.peek())
            return
        for (_, mine), (_, theirs) in zip(self._pieces, source._pieces, strict=True):
            mine[...] = theirs

    def add_atomically(self, values: Array) -> None:
        self.announce_write(atomic=True)
        present = self._gather() if self._array is None else self._array
        total = widen(present, self.dtype) + widen(values.view(present.dtype), self.dtype)
        self._store(narrow(total, self.dtype))

    def announce_read(self) -> None:
        for region in self.regions:
            self.machine.reading(self.buffer, region, self.label)

    def announce_write(self, atomic: bool = False) -> None:
        for region in self.regions:
            self.machine.writing(self.buffer, region, self.label, atomic)

    def overlaps(self, other: Area) -> bool:
        """Whether the stretches from each one's first byte to its last meet."""
        mine, theirs = self._placement, other._placement
        distance = other._base - self._base
        return (
            self.buffer is other.buffer and mine.start < distance + theirs.stop and distance + theirs.start < mine.stop
        )

    def _gather(self) -> Array:
        values = self.buffer.empty((len(self._placement.rows), len(self._placement.cols)), numpy_dtype(self.dtype))
        if self.dtype.width < 8:
            nibbles = self._nibbles()
            values.view(np.uint8)[...] = (self.buffer.data[nibbles >> 1] >> (nibbles & 1) * 4) & 0xF
        for part, runs in self._pieces:
            values[part].view(runs.dtype).reshape(runs.shape)[...] = runs
        return values.T if self.transposed else values

    def _store(self, values: Array) -> None:
        if (array := self._array) is not None:
            array[...] = values.view(array.dtype)
            return
        if self.transposed:
            values = values.T
        if self.dtype.width < 8:
            self._store_nibbles(values.view(np.uint8) & 0xF)
            return
        several = len(self._pieces) > 1
        if values.strides[1] != values.itemsize or (several and np.may_share_memory(values, self.buffer.data)):
            values = values.copy()
        for part, runs in self._pieces:
            runs[...] = values[part].view(runs.dtype).reshape(runs.shape)

    def _nibbles(self) -> Array:
        """The position of each element, in half bytes from the start of the buffer."""
        placement = self._placement
        down = np.array([placement.down.offset(row) for row in placement.rows], np.int64)
        across = np.array([placement.across.offset(col) for col in placement.cols], np.int64)
        return np.add.outer(down + 2 * self._base + self._skew, across)

    def _store_nibbles(self, codes: Array) -> None:
        nibbles, data = self._nibbles(), self.buffer.data
        for parity, kept in enumerate((0xF0, 0x0F)):
            chosen = nibbles & 1 == parity
            addresses = nibbles[chosen] >> 1
            data[addresses] = data[addresses] & kept | codes[chosen] << 4 * parity
