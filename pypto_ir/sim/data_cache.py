"""The scalar unit's accesses to memory, and its cache as semantics see it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
from xdsl.ir import Operation

from pypto_ir.sim.engine.scalar_cache import ScalarCache
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.sim.numerics import Array, stored_scalar
from pypto_ir.target import DType, Space


class Element(Protocol):
    """An `Area` of one element."""

    buffer: Buffer
    dtype: DType
    label: str
    regions: tuple[Region, ...]

    def read(self) -> Array: ...

    def write(self, values: Array) -> None: ...


class DataCache:
    """`report_stale` takes the op, the label, the region and the `id` of the op that fetched the line."""

    def __init__(self, native: ScalarCache, report_stale: Callable[[Operation, str, Region, int], None]) -> None:
        self.native, self._report_stale = native, report_stale

    def load(self, op: Operation, element: Element) -> float:
        value = element.read()[0, 0]
        self.read(op, element.buffer, element.regions[0], element.label)
        # The scalar unit's integers are signed, so the largest uint64 values wrap.
        return float(value) if element.dtype.is_float() else int(value.astype(np.int64))

    def store(self, element: Element, value: float) -> None:
        element.write(np.array(stored_scalar(value, element.dtype), ndmin=2))
        self.wrote(element.buffer, element.regions[0])

    def read(self, op: Operation, buffer: Buffer, region: Region, label: str) -> None:
        address, (start, size, _) = buffer.address, region
        self.native.note_read(id(op), address + start, size)
        if buffer.space is Space.DDR and (
            fetch_op := self.native.fetch(id(op), address, len(buffer.data), start, size)
        ):
            self._report_stale(op, label, region, fetch_op)

    def wrote(self, buffer: Buffer, region: Region) -> None:
        self.native.wrote(buffer.address, region.start, region.run)

    def forget(self, buffer: Buffer | None = None, byte: int = 0) -> None:
        """Drop the line that holds this byte, or all."""
        if buffer is None:
            self.native.forget_all()
        elif 0 <= byte < len(buffer.data):
            self.native.forget(buffer.address, byte)
