"""The plan of one call of an entry function: its memory, and its tasks in order."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr

from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.system.ranks import CollectiveOp
from pypto_ir.frontend.value.arrays import Array, dense_strides
from pypto_ir.frontend.value.outlining import Outlined
from pypto_ir.frontend.value.terms import Annotation, Dynamic, Index, Scalar, Tensor
from pypto_ir.frontend.values import Refusal, Value, describe
from pypto_ir.target import DType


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

    @property
    def description(self) -> str:
        return "a window buffer"


@dataclass(frozen=True)
class View(Array):
    memory: Memory
    offset: int = 0
    """The offset into the memory, in bytes."""

    @staticmethod
    def of(memory: Memory, shape: tuple[int, ...], dtype: DType) -> View:
        return View(shape, dtype, memory.data is None, dense_strides(shape), memory)

    @property
    def nbytes(self) -> int:
        """Return the bytes from the view's first element to the end of its last."""
        return self.dtype.nbytes(sum(map(mul, self.strides, (size - 1 for size in self.shape))) + 1)

    def bytes(self) -> NDArray[np.uint8]:
        assert self.memory.data is not None
        return self.memory.data[self.offset : self.offset + self.nbytes]

    def _span(self) -> tuple[Memory | None, int, int]:
        data = self.memory.data
        start = self.offset + (0 if data is None else data.ctypes.data)
        return self.memory if data is None else None, start, start + self.nbytes

    def overlaps(self, other: View) -> bool:
        (space, start, stop), (other_space, other_start, other_stop) = self._span(), other._span()
        return space is other_space and start < other_stop and other_start < stop


def overlapping(values: Sequence[Value]) -> tuple[tuple[int, ...], ...]:
    """Group the positions of the views that share memory, directly or through another view."""
    groups: list[set[int]] = []
    for position, value in enumerate(values):
        if isinstance(value, View):
            touched = [group for group in groups if any(value.overlaps(values[other]) for other in group)]
            groups = [*(group for group in groups if group not in touched), {position}.union(*touched)]
    return tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))


class Task(NamedTuple):
    rank: int
    kernel: Outlined
    arguments: Sequence[View | int | float]
    warnings: Sequence[Finding] = ()
    """The warnings about this task's order among the others."""


class Collective(NamedTuple):
    """A collective that the host runs on every rank."""

    op: type[CollectiveOp]
    location: LocationAttr
    arguments: Mapping[str, Any]


@dataclass
class Plan:
    arch: str
    rank_count: int
    kernels: dict[Hashable, Outlined]
    """The cache of translated kernels, which outlives the plan."""
    steps: list[Task | Collective] = field(default_factory=list)
    windows: list[Memory] = field(default_factory=list)
    created: list[NDArray[np.uint8]] = field(default_factory=list)
    """The bytes of the tensors that start with no contents."""
    result: Value = None


def admitted(name: str, annotation: Annotation, value: Value, dimensions: dict[Dynamic, int]) -> Value:
    """Check `value` against a parameter's annotation, and return it. Record the dynamic sizes that it decides."""
    if isinstance(annotation, Scalar):
        return _scalar(name, annotation.dtype, value)
    if annotation is None:
        return value
    if not isinstance(value, Array):
        raise Refusal(f"`{name}` is {describe(value)}; pass a tensor")
    if value.is_window != annotation.IS_WINDOW:
        wanted, other = ("pl.Tensor", "pld.DistributedTensor")[:: -1 if annotation.IS_WINDOW else 1]
        fix = "pass a pld.window" if annotation.IS_WINDOW else "pass a plain tensor"
        raise Refusal(f"`{name}` is a {wanted}, but gets {describe(value)}; {fix}, or annotate it {other}")
    if annotation.dtype not in (None, value.dtype):
        raise Refusal(f"`{name}` is {annotation.dtype}, but gets a tensor of {value.dtype}; give both one dtype")
    _match_shape(name, annotation, value.shape, dimensions)
    return value


def _match_shape(name: str, annotation: Tensor, shape: tuple[int, ...], dimensions: dict[Dynamic, int]) -> None:
    if annotation.shape is None:
        return
    pairs = zip(annotation.shape, shape, strict=False)
    wanted = [dimensions.setdefault(size, given) if isinstance(size, Dynamic) else size for size, given in pairs]
    if len(annotation.shape) != len(shape) or tuple(wanted) != shape:
        known = "".join(f" with {size} = {dimensions[size]}" for size in annotation.shape if size in dimensions)
        raise Refusal(
            f"Shape mismatch: `{name}` is {list(annotation.shape)}{known}, but gets {list(shape)}; "
            "pass that shape, or declare a size that varies, such as the number of ranks, with pl.dynamic"
        )


def _scalar(name: str, dtype: DType | Index | None, value: Value) -> Value:
    is_float = isinstance(dtype, DType) and dtype.is_float()
    if not isinstance(value, int | float) or (isinstance(value, float) and dtype is not None and not is_float):
        raise Refusal(f"`{name}` is {describe(value)}; pass {'a number' if is_float else 'an integer'}")
    if isinstance(dtype, DType) and dtype.is_int():
        lowest = -(1 << dtype.width - 1) if dtype.is_signed() else 0
        if not lowest <= value < lowest + (1 << dtype.width):
            raise Refusal(f"`{name}` is {value}, which does not fit {dtype}; declare a wider type")
    try:
        return float(value) if is_float else value
    except OverflowError:
        raise Refusal(f"`{name}` does not fit a float; pass a smaller number") from None
