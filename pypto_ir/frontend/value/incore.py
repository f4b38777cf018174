"""Translates the code that runs on an AI core: its operators, its subscripts, and its rules for scalars."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.analysis.allocations import MAX_TILES, TOO_MANY_TILES
from pypto_ir.dialects.declaration import DeclaredOp
from pypto_ir.dialects.tile.descriptors import DimOp
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.base import TileOp
from pypto_ir.dialects.value.types import flat, is_value, value_spec, value_type
from pypto_ir.frontend import scalars
from pypto_ir.frontend.source import statements_in
from pypto_ir.frontend.value.arrays import Operand, sizes
from pypto_ir.frontend.value.base import ValueTranslator, kept_axes
from pypto_ir.frontend.value.terms import Dynamic, Function, Plane, SplitMode
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE, spelled
from pypto_ir.frontend.values import Call, Refusal, Scalar, Value, describe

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
_UPDATES = ("assemble", "gather_row")
"""The calls that update the tile that they are given first, even if their result is not assigned."""
_GIVE_TENSORS = (*_UPDATES, "store", "write", "reshape", "create_l1", "expand_clone")


class Lanes(NamedTuple):
    """The value of `pl.split_aiv(...)`."""

    mode: SplitMode
    number: Value = 0


class InCoreTranslator(ValueTranslator):
    def __init__(self, rank_count: int, dimensions: Mapping[Dynamic, Value]) -> None:
        super().__init__(dimensions)
        self.rank_count, self.lanes, self._tiles = rank_count, Lanes(SplitMode.NONE), 0
        self.has_partial_tiles = False

    # Tiles

    def tile(self, kind: type[TileOp], /, result: Attribute | None = None, **values: Value) -> SSAValue:
        """Emit an op that gives a tile. Too many are refused now, rather than after the whole translation."""
        if self._tiles == MAX_TILES:  # some may have been rolled back, so count again
            self._tiles = sum(isinstance(op, TileOp) for op in self.builder.entry.walk())
        if self._tiles >= MAX_TILES:
            raise Refusal(TOO_MANY_TILES)
        self._tiles += 1
        self.has_partial_tiles |= values.get("valid") is not None
        return self.emit(kind, result, **values).result

    def as_tile(self, value: Value) -> SSAValue:
        """Return a tile as it is, and a tensor loaded whole."""
        if isinstance(value, Operand):
            shape = sizes(self.shape_of(value), "the shape of a whole tensor")
            value = self.apply("load", value, (0,) * len(shape), shape[value.argument is None :])
        if not is_value(value):
            raise Refusal(f"a tile is needed here, not {describe(value)}; pass one that this kernel loads or computes")
        tile: SSAValue = value
        return tile

    def reshaped(self, tile: SSAValue, shape: tuple[int, ...]) -> SSAValue:
        old, dtype, _ = value_spec(tile)
        return tile if shape == old else self.tile(data.ReshapeOp, value_type(shape, dtype), source=tile)

    def with_rank(self, tile: SSAValue, rank: int) -> SSAValue:
        """Add or drop leading axes of size 1, as far as that gives a tile this many axes."""
        shape = (*[1] * rank, *value_spec(tile).shape)
        while len(shape) > rank and shape[0] == 1:
            shape = shape[1:]
        return self.reshaped(tile, shape)

    def extent(self, tensor: Value, axis: int) -> Value:
        return scalars.wrap_result(self.builder.optional(self.emit(DimOp, tensor=tensor.ssa, axis=axis)))

    # Calls

    def call_named(self, name: str, call: Call) -> Value:
        if (builtin := INCORE.get(name) or ANYWHERE.get(name)) is not None:
            return self.call_builtin(builtin, call)
        assert name in CONTROL or name in HOST
        if name == "at" and "deps" not in call.kwargs:  # an inner scope only names a part of its kernel
            return name
        level = Plane.host if name in HOST else Plane.device
        fix = (
            "close this scope first"
            if name in ("at", "spmd")
            else f"call it in a {level.value} function, and pass it in"
        )
        raise Refusal(f"`{spelled(name)}` cannot run in an InCore kernel; {fix}")

    def call_function(self, function: Function, call: Call) -> Value:
        if function.plane not in (Plane.incore, Plane.inline):
            raise Refusal(f"an InCore kernel cannot call {function.description}; mark `{function.name}` @pl.jit.inline")
        return self.paste(function, function.bound(call))

    def collective(self, op: type[DeclaredOp], arguments: Mapping[str, Value]) -> None:
        self.emit(op, None, **{name: it.ssa if isinstance(it, Operand) else it for name, it in arguments.items()})

    # Statements

    def statement_Expr(self, node: ast.Expr) -> bool:
        call = node.value
        updates = isinstance(call, ast.Call) and getattr(call.func, "attr", None) in _UPDATES and call.args
        if updates and isinstance(name := updates[0], ast.Name) and is_value(self.lookup(name.id)):
            return self._assignment(name, call)
        return super().statement_Expr(node)

    def statement_For(self, node: ast.For) -> bool:
        counted = self.evaluate(node.iter)
        self._load_seeds(node, self.frame.definition.liveness.at_head[node])
        if not isinstance(counted, Lanes):
            return self.counted_loop(node, counted)
        outer = self.lanes
        try:
            for number in range(2):
                self.lanes = Lanes(counted.mode, number)
                self._unrolled(node, [number])
        finally:
            self.lanes = outer
        return True

    def statement_While(self, node: ast.While) -> bool:
        self._load_seeds(node, self.frame.definition.liveness.at_head[node])
        return super().statement_While(node)

    def statement_If(self, node: ast.If) -> bool:
        if isinstance(condition := self.test(node.test), bool):
            return self._arm(node.body if condition else node.orelse)
        self._load_seeds(node, self.frame.definition.liveness.after[node])
        then, otherwise = (partial(self._arm, arm) for arm in (node.body, node.orelse))
        return self.branch(condition.ssa, then, otherwise, self._live_after(node))

    def _load_seeds(self, node: ast.stmt, live: Collection[str]) -> None:
        """Bring on chip each tensor whose name a loop or a branch gives to a tile, so that the two can merge."""
        self.at(node)
        for name in sorted(_given_tiles(node)):
            if name in live and isinstance(seed := self.env.get(name), Operand):
                kind = value_type(sizes(self.shape_of(seed)), seed.spec.dtype)
                tile = self.tile(data.EmptyOp, kind) if seed.is_fresh else self.as_tile(seed)
                assert isinstance(tile.owner, Operation)
                self.bind(name, self.builder.optional(tile.owner))

    def statement_With(self, node: ast.With) -> bool:
        if self.evaluate(node.items[0].context_expr) != "at":
            raise Refusal("`with` opens no scope in an InCore kernel; remove it")
        if node.items[0].optional_vars is not None:
            raise Refusal("a scope inside a kernel is no task, and has no id; close the outer scope first")
        return self.statements(node.body)

    # Operators

    def binary(self, kind: object, left: Value, right: Value) -> Value:
        if _is_array(left) or _is_array(right):
            return self._on_tiles(kind, left, right)
        result = super().binary(kind, left, right)
        is_float = isinstance(result, Scalar) and result.known is None and scalars.is_float(result.dtype)
        if is_float and kind not in ("min", "max"):
            raise Refusal(
                f"an AI core has no float scalar arithmetic (arith.{_FLOAT_OPS.get(kind, 'remf')} explicitly "
                "marked illegal); apply each scalar to a tile instead, or compute it in the caller and pass it in"
            )
        return result

    def _on_tiles(self, kind: object, *operands: Value) -> Value:
        if kind not in _TILE_OPERATORS:
            raise Refusal("this operator does not work on tiles; use an op such as pl.maximum")
        return self.apply(_TILE_OPERATORS[kind], *operands)

    def unary(self, kind: type[ast.unaryop], value: Value) -> Value:
        return (
            self._on_tiles(kind, value) if kind in _TILE_OPERATORS and _is_array(value) else super().unary(kind, value)
        )

    # Subscripts

    def _indexed(self, value: Value, index: Value) -> Any:
        """Return the container of a subscript, with an axis for each index. A tile's `[n]` acts as `[1, n]`."""
        count = len(index) if isinstance(index, tuple) else 1
        return self.with_rank(value, count) if is_value(value) and count > len(value_spec(value).shape) else value

    def subscript(self, value: Value, index: Value) -> Value:
        if not _is_array(value):
            return super().subscript(value, index)
        if not kept_axes(index, len(self.shape_of(value))):
            return self.apply("read", value, index)
        shape, offsets = self.region(index, self.shape_of(value := self._indexed(value, index)))
        part = self.apply("slice", value, shape := sizes(shape, "the slice's shape"), offsets)
        kept = tuple(shape[axis] for axis in kept_axes(index, len(shape)))
        return self.reshaped(part, (1, *kept)[-max(2, len(kept)) :]) if len(shape) > 2 and kept else part

    def _narrowed(self, tile: SSAValue, shape: tuple[int, ...]) -> SSAValue:
        """Keep a padded tile inside the smaller slice that it is assigned to."""
        given = value_spec(tile).shape
        if (
            not self.has_partial_tiles
            or not all(map(operator.le, flat(shape), flat(given)))
            or math.prod(shape[:-2]) > 1
        ):
            raise Refusal(f"the slice is {list(shape)} and the tile {list(given)}; give them one shape")
        valid = (self.emit(data.ValidDimOp, source=tile, axis=axis).result for axis in (0, 1))
        least = (self.binary("min", scalars.wrap_result(it), size) for it, size in zip(valid, flat(shape), strict=True))
        return self.tile(data.SetValidOp, source=tile, valid=tuple(least))

    def assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Subscript):
            super().assign(target, value)
            return
        container, index = self.evaluate(target.value), self.evaluate(target.slice)
        if not _is_array(container):
            self.store_subscript(container, index, value)
        elif scalars.is_number(value):
            self.apply("write", container, index, value)
        else:
            whole, tile = self._indexed(container, index), self.as_tile(value)
            shape, offsets = self.region(index, self.shape_of(whole))
            shape, given = sizes(shape, "the slice's shape"), value_spec(tile).shape
            if flat(shape) != flat(given) and [it for it in shape if it > 1] != [it for it in given if it > 1]:
                tile, shape = self._narrowed(tile, shape), (*shape[:-2], *flat(given))
            if isinstance(whole, Operand):
                self.apply("store", tile, offsets, whole, shape)
            else:
                result = self.apply("assemble", whole, self.reshaped(tile, shape), offsets)
                super().assign(target.value, self.reshaped(result, value_spec(container).shape))


def _is_array(value: Value) -> bool:
    return is_value(value) or isinstance(value, Operand)


def _given_tiles(node: ast.stmt) -> set[str]:
    """Return the names to which the text of a statement assigns the result of a tile op."""
    names = set()
    for each in statements_in(node):
        targets, value = getattr(each, "targets", [getattr(each, "target", None)]), getattr(each, "value", None)
        callee = getattr(getattr(value, "func", None), "attr", None)
        if isinstance(value, ast.BinOp | ast.Subscript) or (callee in INCORE and callee not in _GIVE_TENSORS):
            names |= {it.id for it in targets if isinstance(it, ast.Name)}
    return names
