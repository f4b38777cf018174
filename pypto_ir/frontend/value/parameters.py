"""Checks the arguments of a call against the annotations of its parameters."""

from __future__ import annotations

from pypto_ir.frontend import values
from pypto_ir.frontend.scalars import dtype_of, is_float
from pypto_ir.frontend.value.arrays import describe_tensor, shown, tensor_of
from pypto_ir.frontend.value.terms import Annotation, Dynamic, Index, Scalar, Tensor
from pypto_ir.frontend.values import Refusal, Value, describe
from pypto_ir.target import DType


def admitted(name: str, annotation: Annotation, value: Value, dimensions: dict[Dynamic, int]) -> Value:
    """Check `value` against a parameter's annotation, and return it. Record the dynamic sizes that it decides."""
    if isinstance(annotation, Scalar):
        return _scalar(name, annotation.dtype, value)
    if annotation is None:
        return value
    if (spec := tensor_of(value)) is None:
        raise Refusal(f"`{name}` is {describe(value)}; pass a tensor")
    if spec.is_window != annotation.IS_WINDOW:
        wanted, other = ("pl.Tensor", "pld.DistributedTensor")[:: -1 if annotation.IS_WINDOW else 1]
        fix = "pass a pld.window" if annotation.IS_WINDOW else "pass a plain tensor"
        raise Refusal(f"`{name}` is a {wanted}, but gets {describe_tensor(spec)}; {fix}, or annotate it {other}")
    if annotation.dtype not in (None, spec.dtype):
        raise Refusal(f"`{name}` is {annotation.dtype}, but gets a tensor of {spec.dtype}; give both one dtype")
    _match_shape(name, annotation, spec.shape, dimensions)
    return value


def _match_shape(name: str, annotation: Tensor, shape: tuple[int | None, ...], dimensions: dict[Dynamic, int]) -> None:
    if annotation.shape is None:
        return
    pairs = [(size, given) for size, given in zip(annotation.shape, shape, strict=False) if given is not None]
    fits = [
        given == (dimensions.setdefault(size, given) if isinstance(size, Dynamic) else size) for size, given in pairs
    ]
    if len(annotation.shape) != len(shape) or not all(fits):
        known = "".join(f" with {size} = {dimensions[size]}" for size in annotation.shape if size in dimensions)
        raise Refusal(
            f"Shape mismatch: `{name}` is {list(annotation.shape)}{known}, but gets {shown(shape)}; "
            "pass that shape, or declare a size that varies, such as the number of ranks, with pl.dynamic"
        )


def _scalar(name: str, dtype: DType | Index | None, value: Value) -> Value:
    takes_float = isinstance(dtype, DType) and dtype.is_float()
    is_number = isinstance(value, int | float | values.Scalar)
    if not is_number or (is_float(dtype_of(value)) and dtype is not None and not takes_float):
        raise Refusal(f"`{name}` is {describe(value)}; pass {'a number' if takes_float else 'an integer'}")
    if isinstance(value, values.Scalar):
        return value
    if isinstance(dtype, DType) and dtype.is_int():
        lowest = -(1 << dtype.width - 1) if dtype.is_signed() else 0
        if not lowest <= value < lowest + (1 << dtype.width):
            raise Refusal(f"`{name}` is {value}, which does not fit {dtype}; declare a wider type")
    try:
        return float(value) if takes_float else value
    except OverflowError:
        raise Refusal(f"`{name}` does not fit a float; pass a smaller number") from None
