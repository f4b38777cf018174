"""What the three levels share: the tables of names, loops, annotations and the tensors of a translation."""

from __future__ import annotations

import ast
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from xdsl.ir import Block

from pypto_ir.diagnostics import KernelError
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.builtin_table import Builtin, BuiltinTable
from pypto_ir.frontend.expressions import run_python
from pypto_ir.frontend.translator import Translator
from pypto_ir.frontend.value.carries import with_plain_carries
from pypto_ir.frontend.value.terms import Dynamic
from pypto_ir.frontend.values import (
    Call,
    Range,
    Refusal,
    Scalar,
    Value,
    check_step,
    constant,
    describe,
    range_bounds,
)
from pypto_ir.target import DType

_KEYWORDS = {
    "shapes": "shape",
    "valid_shapes": "valid_shape",
    "offset": "offsets",
    "output_tensor": "tensor",
    "tmp_tile": "tmp",
    "target_type": "dtype",
}
"""Other spellings of our parameters' names."""


ANYWHERE, INCORE, CONTROL, HOST = BuiltinTable(), BuiltinTable(), BuiltinTable(), BuiltinTable()
"""`CONTROL` serves `@pl.jit` and `@pl.jit.host` bodies, and `HOST` only the latter."""


def spelled(name: str) -> str:
    return name if name.startswith("pld.") else f"pl.{name}"


@dataclass(frozen=True)
class Array:
    """A tensor, as either kind of translation knows it. It is a constant, so that rebinding it carries nothing."""

    shape: tuple[int, ...]
    dtype: DType
    is_window: bool
    strides: tuple[int, ...]
    """In elements."""

    @property
    def description(self) -> str:
        return f"a {'window' if self.is_window else 'plain'} tensor of shape {list(self.shape)}"

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Unrolled(Range):
    """A loop whose counter is a constant on each trip."""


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


class ValueTranslator(Translator):
    def __init__(self, dimensions: dict[Dynamic, int]) -> None:
        super().__init__(Builder(Block()), constants={})
        self.dimensions = dimensions
        self.outputs: dict[str, Array] = {}
        """The `Out` and `InOut` parameters, by name."""
        self.rebound: dict[Array, KernelError] = {}
        """For an output whose name was given to something else, the error in case nothing writes it."""

    def call_builtin(self, builtin: Builtin, call: Call) -> Value:
        keywords = {_KEYWORDS.get(name, name): value for name, value in call.kwargs.items()}
        return builtin.translate_call(self, call._replace(kwargs=keywords))

    def apply(self, name: str, *args: Value) -> Value:
        return self.call_named(name, Call(ast.Call(ast.Name(name), [], []), args, {}))

    def _run_frame(self, arguments: Mapping[str, Value]) -> tuple[Value, dict[Hashable, Value]]:
        self.frame.definition = with_plain_carries(self.frame.definition)
        return super()._run_frame(arguments)

    def read(self, name: str) -> Value:
        value = super().read(name)
        if isinstance(value, Dynamic):
            if value not in self.dimensions:
                raise Refusal(f"no argument decides the dimension `{value}`; use it in a parameter's shape")
            return self.dimensions[value]
        return value

    def assign(self, target: ast.expr, value: Value) -> None:
        name = target.id if isinstance(target, ast.Name) else ""
        output = self.outputs.get(name)
        if output is not None and output == self.env.get(name) and output != value:
            cause = f"this gives the name `{name}` to another value, and nothing writes that output"
            self.rebound[output] = self.error(f"{cause}; write it with pl.store(tile, offsets, {name})")
        super().assign(target, value)

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, ModuleType) and "__getattr__" in vars(value):
            return run_python(getattr, value, name)
        if isinstance(value, Array) and name not in ("shape", "dtype"):
            raise Refusal(f"a tensor has no attribute `{name}`; use `shape` or `dtype`")
        return super().attribute(value, name)

    def region(self, index: Value, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[Value, ...]]:
        """The shape and the offsets that the subscript being translated selects."""
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > len(shape):
            raise Refusal(f"there are {len(parts)} indices for {len(shape)} axes; give at most one for each")
        extents, offsets = [], []
        for part, size in zip((*parts, *[slice(None)] * len(shape)), shape, strict=False):
            if isinstance(part, slice) and part.step not in (None, 1):
                raise Refusal("a slice cannot have a step; take neighbouring elements")
            start = part if not isinstance(part, slice) else 0 if part.start is None else part.start
            stop = part.stop if isinstance(part, slice) else None
            for bound in (start, 0 if stop is None else stop):
                if not _is_integer(bound):
                    raise Refusal(f"an index is {describe(bound)}; use integers")
            offsets.append(start)
            extents.append(self.distance(start, size if stop is None else stop) if isinstance(part, slice) else 1)
        return sizes(tuple(extents), "the slice's shape"), tuple(offsets)

    def distance(self, start: Value, stop: Value) -> Value:
        return self.binary(ast.Sub, stop, start)


def _is_integer(value: Value) -> bool:
    return type(value) is int or (isinstance(value, Scalar) and value.dtype.is_int())


def _bounds(bounds: tuple[Value, ...]) -> tuple[Value, ...]:
    start, stop, step = range_bounds(bounds)
    for bound in bounds:
        if not _is_integer(bound):
            raise Refusal(f"a bound is {describe(bound)}; pass integers")
    check_step(step)
    return start, stop, step


@ANYWHERE("range", "parallel")
def counted(tr: ValueTranslator, *bounds: Value) -> Range:
    return Range(None, _bounds(bounds))


@ANYWHERE("pipeline")
def pipelined(tr: ValueTranslator, *bounds: Value, stage: Value) -> Range:
    if type(stage) is not int or stage < 1:
        raise Refusal(f"`stage` is {describe(stage)}; pass a positive integer")
    return Range(stage, _bounds(bounds))


@ANYWHERE("unroll")
def unrolled(tr: ValueTranslator, *bounds: Value) -> Range:
    return Unrolled(None, constant(_bounds(bounds), "each bound"))


@ANYWHERE("yield_")
def yield_(tr: ValueTranslator, *values: Value) -> Value:
    return values[0] if len(values) == 1 else values


@ANYWHERE("while_", "cond")
def misplaced_while(tr: ValueTranslator, *_: Value) -> None:
    raise Refusal("this is out of place; write `for (x,) in pl.while_(init_values=(...)):`, and pl.cond first in it")


@ANYWHERE("dim")
def dim(tr: ValueTranslator, tensor: Value, axis: Value) -> Value:
    return tr.subscript(tr.attribute(tensor, "shape"), constant(axis, "`axis`"))


@dataclass(frozen=True)
class CommContext:
    description = "a communication context"


@ANYWHERE("pld.get_comm_ctx")
def get_comm_ctx(tr: ValueTranslator, dist_tensor: Value) -> CommContext:
    window(dist_tensor, "dist_tensor")
    return CommContext()
