"""The value-style front end's description of a tensor, and checks of shape, dtype and window arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from pypto_ir.frontend.values import (
    Refusal,
    Value,
    constant,
    describe,
)
from pypto_ir.target import DType


@dataclass(frozen=True)
class Array:
    """A tensor, in a kernel or in orchestration. It counts as a constant, so loops do not carry it."""

    shape: tuple[int, ...]
    dtype: DType
    is_window: bool
    strides: tuple[int, ...]
    """The strides, in elements."""

    @property
    def description(self) -> str:
        return f"a {'window' if self.is_window else 'plain'} tensor of shape {list(self.shape)}"

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def sizes(value: Value, what: str = "the shape") -> tuple[int, ...]:
    found = constant(value, what)
    if not isinstance(found, tuple) or not found or not all(type(size) is int and size > 0 for size in found):
        shown = list(found) if isinstance(found, tuple) else describe(found)
        raise Refusal(f"{what} is {shown}; pass a list of positive integers")
    return found


def dtype_from(value: Value) -> DType:
    if not isinstance(value, DType):
        raise Refusal(f"the dtype is {describe(value)}; pass one such as pl.FP32")
    return value


def window(value: Value, name: str) -> Any:
    if not (isinstance(value, Array) and value.is_window):
        raise Refusal(
            f"`{name}` is {describe(value)}, which other ranks cannot reach; "
            "pass a pld.window, through parameters that are annotated pld.DistributedTensor"
        )
    return value
