"""The annotations of a kernel's parameters, and the parameters that they become once a launch has specialised them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Integral
from types import EllipsisType
from typing import Any, NamedTuple

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.dialects.types import PointerType, TensorSpec
from pypto_ir.target import DType, Layout


class ShapePolicy(Enum):
    DYNAMIC = "DYNAMIC"
    """The size is known only when the kernel runs."""
    STATIC = "STATIC"
    """The size is taken from the argument, and each size gets its own compiled variant."""

    def __repr__(self) -> str:
        return self.name


class Direction(Enum):
    """Marks a tensor as an input or output for the device's profiler. It changes nothing here."""

    Input = "Input"
    Output = "Output"


DYNAMIC, STATIC = ShapePolicy.DYNAMIC, ShapePolicy.STATIC
Input, Output = Direction.Input, Direction.Output

Dimension = int | ShapePolicy | EllipsisType


class Tensor:
    """`Tensor[[64, DYNAMIC], DT_FP16]`, optionally with a layout and a direction: an array in global memory."""

    def __init__(self, shape: Sequence[Dimension], dtype: DType, layout: Layout | None = None) -> None:
        if not isinstance(shape, list | tuple) or not shape:
            raise KernelTypeError(
                f"{shape!r} is not a tensor's shape; write a list of dimensions, as in [64, pl.DYNAMIC]"
            )
        if any(size is ... for size in shape[:-1]):
            raise KernelValueError("`...` stands for the remaining dimensions; put it last, once")
        if not isinstance(layout, str | None) or layout not in (None, Layout.ND, Layout.DN, Layout.NZ):
            raise KernelValueError(f"a tensor cannot have the layout {layout}; use pl.ND, pl.DN or pl.NZ")
        self.shape = tuple(map(_dimension, shape))
        self.dtype = _element_type(dtype)
        self.layout = Layout(layout or Layout.ND)

    def __class_getitem__(cls, items: Any) -> Tensor:
        given = [item for item in items if not isinstance(item, Direction)] if isinstance(items, tuple) else []
        if len(given) not in (2, 3):
            raise KernelTypeError(
                "pl.Tensor takes a shape, a dtype and an optional layout; write pl.Tensor[[64], pl.DT_FP16]"
            )
        return cls(*given)

    def __or__(self, other: None) -> Tensor:
        """Accept `Tensor | None`. It changes nothing, since any tensor argument may be None."""
        return self if other is None else NotImplemented

    __ror__ = __or__

    def __repr__(self) -> str:
        sizes = ", ".join("..." if size is ... else repr(size) for size in self.shape)
        return f"Tensor[[{sizes}], {self.dtype}{'' if self.layout is Layout.ND else f', {self.layout}'}]"


class Ptr:
    """`Ptr[DT_FP16]`: an address in global memory, which may be null."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = _element_type(dtype)

    def __class_getitem__(cls, items: Any) -> Ptr:
        given = [item for item in items if not isinstance(item, Direction)] if isinstance(items, tuple) else [items]
        if len(given) != 1:
            raise KernelTypeError("pl.Ptr takes one dtype; write pl.Ptr[pl.DT_FP16]")
        return cls(*given)

    def __or__(self, other: None) -> Ptr:
        return self if other is None else NotImplemented

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"Ptr[{self.dtype}]"


class Scalar:
    """`Scalar[DT_INT32]` is another spelling of the annotation `DT_INT32`."""

    def __init__(self, *_: object, **__: object) -> None:
        raise KernelTypeError("pl.Scalar is only an annotation; make a constant with pl.const(value, dtype)")

    def __class_getitem__(cls, dtype: Any) -> DType:
        return _element_type(dtype)


def _element_type(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise KernelTypeError(f"{dtype!r} is not an element type; use one such as pl.DT_FP16")
    return dtype


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_index(value: Any) -> bool:
    """Tell whether a value converts to an index. Having `__index__` is not enough: arrays and `int` itself do."""
    try:
        operator.index(value)
    except TypeError:
        return False
    return True


def _dimension(size: Any) -> Dimension:
    if size is ... or isinstance(size, ShapePolicy):
        return size
    fix = "use a positive integer, pl.DYNAMIC, pl.STATIC or a final `...`"
    if isinstance(size, bool) or not is_index(size):
        raise KernelTypeError(f"{size!r} is not a dimension; {fix}")
    if operator.index(size) <= 0:
        raise KernelValueError(f"{size} is not a dimension; {fix}")
    if operator.index(size) >> 63:
        raise KernelValueError("this dimension does not fit 63 bits; use a smaller one")
    return operator.index(size)


class TilingField(NamedTuple):
    name: str
    dtype: DType
    """The field's dtype: INT64, FP32 or BOOL."""
    length: int | None
    """The length of an array field, or None for a scalar."""


@dataclass(frozen=True)
class Tiling:
    """The fields of a tiling dataclass, in order."""

    fields: tuple[TilingField, ...]
    name: str = "tiling"


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: TensorSpec | PointerType | DType | Tiling
