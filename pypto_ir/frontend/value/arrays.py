"""The value-style front end's description of a tensor, and checks of shape, dtype and window arguments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.dialects.value.types import ViewSpec, ViewType
from pypto_ir.frontend.values import Refusal, Value, constant, describe, has_type
from pypto_ir.target import DType


@dataclass(frozen=True)
class Operand:
    """A tensor argument of a kernel, or a view of one. It counts as a constant, so loops do not carry it."""

    spec: ViewSpec
    ssa: SSAValue
    argument: SSAValue | None
    """The kernel's argument that holds it, or None for a tensor that the kernel makes."""
    is_fresh: bool = False
    """Whether it was created just before the kernel, and so has no contents."""

    @property
    def description(self) -> str:
        return describe_tensor(self.spec)


def describe_tensor(spec: ViewSpec) -> str:
    return f"a {'window' if spec.is_window else 'plain'} tensor of shape {shown(spec.shape)}"


def shown(shape: tuple[Any, ...]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def tensor_of(value: Value) -> ViewSpec | None:
    """Return the description of a tensor, in a kernel, in a graph or on the host, or None for any other value."""
    if has_type(value, ViewType):
        value = value.type.data
    spec = value if isinstance(value, ViewSpec) else getattr(value, "spec", None)
    return spec if isinstance(spec, ViewSpec) else None


def described(value: Value) -> str:
    return describe(value) if (spec := tensor_of(value)) is None else describe_tensor(spec)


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
    if (spec := tensor_of(value)) is None or not spec.is_window:
        raise Refusal(
            f"`{name}` is {described(value)}, which other ranks cannot reach; "
            "pass a pld.window, through parameters that are annotated pld.DistributedTensor"
        )
    return value


def require_inside(offsets: Value, extents: Value, shape: tuple[int | None, ...]) -> None:
    """Refuse a region that is known to leave `shape`. It lies along the last axes."""
    if not isinstance(offsets, tuple) or len(offsets) != len(shape):
        raise Refusal(f"the offsets are {describe(offsets)}; give a list with one for each of the {len(shape)} axes")
    padded = (*reversed(extents), *[1] * len(shape))
    for offset, extent, size in zip(reversed(offsets), padded, reversed(shape), strict=False):
        first, count = offset if type(offset) is int else 0, extent if type(extent) is int else 0
        if first < 0 or (size is not None and first + count > size):
            cause = f"{count} elements from offset {first} leave the shape {shown(shape)}"
            raise Refusal(f"{cause}; change the offsets, the shape or the valid shape")
