"""The tensors of a running graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pypto_ir.dialects.value.types import Shape, ViewSpec, dense_strides
from pypto_ir.target import DType

HOST_NAMES = {
    **{dtype: dtype.value for dtype in DType if dtype is DType.BOOL or (dtype.is_int() and dtype.width >= 8)},
    DType.FP16: "float16",
    DType.BF16: "bfloat16",
    DType.FP32: "float32",
    DType.FP8E4M3FN: "float8_e4m3fn",
    DType.FP8E5M2: "float8_e5m2",
}
"""The names that NumPy and torch have for the dtypes that they share with the device."""


@dataclass(eq=False)
class Memory:
    """The storage of an entry's argument, a created tensor, or a window buffer of which each rank has a copy."""

    name: str
    nbytes: int
    data: NDArray[np.uint8] | None
    """The bytes, or None for a window buffer."""
    is_written: bool = False
    is_tracked: bool = True
    """Whether a device orders the tasks that share it, which `manual_dep=True` turns off."""


@dataclass(frozen=True)
class View:
    memory: Memory
    shape: Shape
    dtype: DType
    strides: Shape
    """The strides, in elements."""
    offset: int = 0
    """The offset into the memory, in bytes."""

    @staticmethod
    def of(memory: Memory, shape: Shape, dtype: DType) -> View:
        return View(memory, shape, dtype, dense_strides(shape))

    @property
    def spec(self) -> ViewSpec:
        strides = () if self.strides == dense_strides(self.shape) else self.strides
        return ViewSpec(self.shape, self.dtype, strides, self.memory.data is None)

    @property
    def nbytes(self) -> int:
        """Return the bytes from the view's first element to the end of its last."""
        last = sum(map(mul, self.strides, (size - 1 for size in self.shape)))
        return self.dtype.nbytes(last + 1) if all(self.shape) else 0

    def inside(self) -> View:
        """Return the view without the part of its first axis that lies past the end of its memory."""
        excess = self.offset + self.nbytes - self.memory.nbytes
        lost = max(-(-excess // self.dtype.nbytes(self.strides[0])), 0) if self.nbytes else 0
        return replace(self, shape=(self.shape[0] - lost, *self.shape[1:]))

    def bytes(self) -> NDArray[np.uint8]:
        assert self.memory.data is not None
        return self.memory.data[self.offset : self.offset + self.nbytes]

    def array(self) -> NDArray[Any]:
        """Return the elements, in place."""
        name, size = HOST_NAMES[self.dtype], self.dtype.nbytes()
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, getattr(ml_dtypes, name, name), self.bytes(), strides=strides)

    def _span(self) -> tuple[Memory | None, int, int]:
        data = self.memory.data
        start = self.offset + (0 if data is None else data.ctypes.data)
        return self.memory if data is None else None, start, start + self.nbytes

    def overlaps(self, other: View) -> bool:
        (space, start, stop), (other_space, other_start, other_stop) = self._span(), other._span()
        return space is other_space and start < other_stop and other_start < stop


def overlapping(values: Sequence[object]) -> tuple[tuple[int, ...], ...]:
    """Group the positions of the views that share memory, directly or through another view."""
    views = {position: value for position, value in enumerate(values) if isinstance(value, View)}
    groups: list[set[int]] = []
    for position, view in views.items():
        touched = [group for group in groups if any(view.overlaps(views[other]) for other in group)]
        groups = [*(group for group in groups if group not in touched), {position}.union(*touched)]
    return tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))
