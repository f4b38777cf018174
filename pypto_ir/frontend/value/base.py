"""The base translator for host, orchestration and InCore functions."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping
from types import ModuleType

from xdsl.ir import Block

from pypto_ir.diagnostics import KernelError
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.builtin_table import Builtin
from pypto_ir.frontend.expressions import run_python
from pypto_ir.frontend.translator import Translator
from pypto_ir.frontend.value.arrays import Array, sizes
from pypto_ir.frontend.value.carries import with_plain_carries
from pypto_ir.frontend.value.terms import Dynamic
from pypto_ir.frontend.values import (
    Call,
    Refusal,
    Scalar,
    Value,
    describe,
)

_KEYWORDS = {
    "shapes": "shape",
    "valid_shapes": "valid_shape",
    "offset": "offsets",
    "output_tensor": "tensor",
    "tmp_tile": "tmp",
    "target_type": "dtype",
}
"""Other spellings of our parameters' names."""


class ValueTranslator(Translator):
    def __init__(self, dimensions: dict[Dynamic, int]) -> None:
        super().__init__(Builder(Block()), constants={})
        self.dimensions = dimensions
        self.outputs: dict[str, Array] = {}
        """The `Out` and `InOut` parameters, by name."""
        self.rebound: dict[Array, KernelError] = {}
        """For each output whose name was rebound, the error to raise if nothing writes that output."""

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
        """Return the shape and the offsets that the subscript being translated selects."""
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
                if not is_integer(bound):
                    raise Refusal(f"an index is {describe(bound)}; use integers")
            offsets.append(start)
            extents.append(self.distance(start, size if stop is None else stop) if isinstance(part, slice) else 1)
        return sizes(tuple(extents), "the slice's shape"), tuple(offsets)

    def distance(self, start: Value, stop: Value) -> Value:
        return self.binary(ast.Sub, stop, start)


def is_integer(value: Value) -> bool:
    return type(value) is int or (isinstance(value, Scalar) and value.dtype.is_int())
