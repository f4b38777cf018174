"""Translates the code that runs on an AI core: its operators, its subscripts, and its rules for scalars."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.dialects.declaration import DeclaredOp
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import Array
from pypto_ir.frontend.value.base import ValueTranslator
from pypto_ir.frontend.value.placement import Choices, Revised, Tiles, buffer_of, dtype_of, is_tile, shape_of, space_of
from pypto_ir.frontend.value.terms import Dynamic, Function, Plane
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE, Unrolled, spelled
from pypto_ir.frontend.values import Call, Conflict, Refusal, Scalar, Value, constant, is_constant
from pypto_ir.target import Space, Target

_TILE_OPERATORS: dict[object, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.USub: "neg",
    ast.Invert: "not_",
}
_FLOAT_OPS: dict[object, str] = {ast.Add: "addf", ast.Sub: "subf", ast.Mult: "mulf", ast.Div: "divf"}


@dataclass(frozen=True)
class Operand(Array):
    """A tensor argument of the kernel."""

    ssa: SSAValue
    position: int


class InCoreTranslator(ValueTranslator):
    def __init__(self, target: Target, rank_count: int, dimensions: dict[Dynamic, int], choices: Choices) -> None:
        super().__init__(dimensions)
        self.rank_count, self.tiles = rank_count, Tiles(self.builder, target, choices, self.binary)
        self.indices: set[SSAValue] = set()
        """The scalars that are known to be of the index type."""

    # Calls

    def call_named(self, name: str, call: Call) -> Value:
        if (builtin := INCORE.get(name) or ANYWHERE.get(name)) is not None:
            return self.call_builtin(builtin, call)
        assert name in CONTROL or name in HOST
        level = Plane.host if name in HOST else Plane.device
        fix = "close this scope first" if name == "at" else f"call it in a {level.value} function, and pass it in"
        raise Refusal(f"`{spelled(name)}` cannot run in an InCore kernel; {fix}")

    def call_function(self, function: Function, call: Call) -> Value:
        if function.plane in (Plane.host, Plane.device):
            raise Refusal(f"an InCore kernel cannot call {function.description}; mark `{function.name}` @pl.jit.inline")
        return self.inline(function.function, call.args, call.kwargs)

    def call_python(self, callee: Any, call: Call) -> Value:
        if callee in (min, max) and not is_constant(call.args):
            items = self.unpack(call.args[0]) if len(call.args) == 1 else call.args
            return items[0] if len(items) == 1 else self.call_named(callee.__name__, call._replace(args=tuple(items)))
        return super().call_python(callee, call)

    def collective(self, op: type[DeclaredOp], arguments: Mapping[str, Value]) -> None:
        self.tiles.emit(op, **{name: it.ssa if isinstance(it, Operand) else it for name, it in arguments.items()})

    # Names

    def read(self, name: str) -> Value:
        variable, settled = (self.frame.definition, name), self.tiles.choices.vec_names
        if isinstance(self.env.get(name), Conflict) and variable not in settled:
            settled.add(variable)
            raise Revised
        return super().read(name)

    def bind(self, key: Hashable, value: Value) -> None:
        in_vec = is_tile(value) and (self.frame.definition, key) in self.tiles.choices.vec_names
        super().bind(key, self.tiles.in_vec(value) if in_vec else value)

    def _unshared(self, name: str, value: Value) -> Value:
        """Return `value`, or a copy if it is a Vec tile that another variable may still hold."""
        if self.builder.block is self.builder.entry or not is_tile(value) or space_of(value) is not Space.Vec:
            return value
        others = (buffer_of(it) for key, it in self.env.items() if key != name and isinstance(it, SSAValue))
        return self.tiles.copied(value, Space.Vec) if buffer_of(value) in others else value

    # Statements

    def statement_For(self, node: ast.For) -> bool:
        with_constants = getattr(getattr(node.iter, "func", None), "attr", "") == "unroll"
        if not with_constants or node.orelse or any(isinstance(it, ast.Break | ast.Continue) for it in ast.walk(node)):
            return super().statement_For(node)
        counted = self.evaluate(node.iter)
        assert isinstance(counted, Unrolled)
        return self._unrolled(node, self.unpack(counted))

    def loop(self, bounds: Any, body: Any, assigned: Any, is_live: Any, escapes: Any) -> None:
        def counting(counter: Value) -> bool:
            if counter is not None:
                self.indices.add(counter.ssa)
            return bool(body(counter))

        super().loop(bounds, counting, assigned, is_live, escapes)

    def statement_With(self, node: ast.With) -> bool:
        self.evaluate(node.items[0].context_expr)
        raise Refusal("`with` opens no scope in an InCore kernel; remove it")

    # Operators

    def binary(self, kind: object, left: Value, right: Value) -> Value:
        if any(is_tile(side) or isinstance(side, Array) for side in (left, right)):
            return self._on_tiles(kind, left, right)
        result = super().binary(kind, left, right)
        if not isinstance(result, Scalar) or result.known is not None:
            return result
        if scalars.is_float(result.dtype) and kind not in ("min", "max"):
            raise Refusal(
                f"an AI core has no float scalar arithmetic (arith.{_FLOAT_OPS.get(kind, 'remf')} explicitly marked "
                "illegal); apply each scalar to a tile instead, or compute it in the caller and pass it in"
            )
        is_new = all(result.ssa is not getattr(side, "ssa", None) for side in (left, right))
        if is_new and any(type(side) is int or getattr(side, "ssa", None) in self.indices for side in (left, right)):
            self.indices.add(result.ssa)
        return result

    def _on_tiles(self, kind: object, *operands: Value) -> Value:
        if kind not in _TILE_OPERATORS:
            raise Refusal("this operator does not work on tiles; use an op such as pl.maximum")
        return self.apply(_TILE_OPERATORS[kind], *operands)

    def unary(self, kind: type[ast.unaryop], value: Value) -> Value:
        if kind in _TILE_OPERATORS and (is_tile(value) or isinstance(value, Array)):
            return self._on_tiles(kind, value)
        return super().unary(kind, value)

    # Attributes and subscripts

    def attribute(self, value: Value, name: str) -> Value:
        if is_tile(value) and name in ("shape", "dtype"):
            return shape_of(value) if name == "shape" else dtype_of(value)
        return super().attribute(value, name)

    def distance(self, start: Value, stop: Value) -> Value:
        """Return a slice's length. Its bounds may be run-time values if their difference is constant."""
        integers = IntegerAnalysis()
        first, last = (integers.form(constant(bound) if is_constant(bound) else bound.ssa) for bound in (start, stop))
        return super().distance(start, stop) if (length := (last - first).constant) is None else length

    def subscript(self, value: Value, index: Value) -> Value:
        if not is_tile(value) and not isinstance(value, Array):
            return super().subscript(value, index)
        shape, parts = self.attribute(value, "shape"), index if isinstance(index, tuple) else (index,)
        if len(parts) == len(shape) and not any(isinstance(part, slice) for part in parts):
            return self.apply("read", value, parts)
        return self.apply("slice", value, *self.region(index, shape))

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name) and self.tiles.choices.copies_aliases:
            value = self._unshared(target.id, value)
        if not isinstance(target, ast.Subscript):
            super().assign(target, value)
            return
        container, index = self.evaluate(target.value), self.evaluate(target.slice)
        if scalars.is_number(value):
            self.apply("write", container, index if isinstance(index, tuple) else (index,), value)
            return
        shape, offsets = self.region(index, self.attribute(container, "shape"))
        if (1, *shape)[-2:] != shape_of(value):
            raise Refusal(f"the slice is {list(shape)} and the tile {list(shape_of(value))}; give them one shape")
        result = self.apply("assemble", container, value, offsets)
        if result is not container:
            super().assign(target.value, result)

    def flat_offset(self, shape: tuple[int, ...], strides: tuple[int, ...], indices: Value) -> Value:
        positions = indices if isinstance(indices, tuple) else (indices,)
        if len(positions) != len(shape):
            raise Refusal(f"there are {len(positions)} indices for {len(shape)} axes; give one for each")
        for position, size in zip(positions, shape, strict=True):
            if type(position) is int and not 0 <= position < size:
                raise Refusal(f"index {position} is outside the shape {list(shape)}; use 0 to {size - 1}")
        steps = (self.binary(ast.Mult, *pair) for pair in zip(positions, strides, strict=True))
        return reduce(partial(self.binary, ast.Add), steps)
