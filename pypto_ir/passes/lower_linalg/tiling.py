"""Builds the kernel of a function. Each result is computed a band of rows at a time, from whatever it depends on.

A band is cut into chunks of columns. Elementwise ops are fused into their users, and computed again in each sweep over
the chunks. Row reductions are kept as columns, and products of several chunks in a scratch tensor.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects import arith, builtin, func, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.control import ForOp, YieldOp
from pypto_ir.dialects.system.kernel import SETTINGS, KernelOp
from pypto_ir.dialects.system.scalars import BlockNumOp, BlockOp
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.types import INDEX, TensorSpec, TensorType
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.types import flat_shape, value_spec, value_type
from pypto_ir.passes.lower_linalg import payloads
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.support.editing import discard, insert_before
from pypto_ir.target.layouts import round_up

_ROWS, _COLUMNS, _ALIGNMENT = 16, 256, 32
"""The rows of a band, the most columns of a chunk, and what a chunk's width is a multiple of."""
_ROW, _COLUMN = "row", "column"
_Roles = tuple[str | None, ...]
"""For each axis of a tensor, whether it runs along the band's rows, along its columns, or is read at 0."""
_LEGAL_ROLES = {(_ROW,), (_COLUMN,), (None,), (_ROW, _COLUMN), (_ROW, None), (None, _COLUMN), (None, None)}
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}
_STRUCTURED = (linalg.GenericOp, linalg.AddOp, linalg.SubOp, linalg.MulOp, linalg.MaxOp, linalg.MinOp)
_Chunk = tuple[int, int]
"""The first column and the number of columns."""


def _spec(op: Operation, value: SSAValue) -> TensorSpec:
    kind = value.type
    if not isinstance(kind, builtin.TensorType) or len(kind.get_shape()) not in (1, 2) or min(kind.get_shape()) < 1:
        raise refuse(op, f"{kind} is not supported; use tensors with one or two static sizes")
    return TensorSpec(kind.get_shape(), payloads.dtype_for(op, kind.get_element_type()))


def _chunks(columns: int) -> list[_Chunk]:
    return [(start, min(_COLUMNS, columns - start)) for start in range(0, columns, _COLUMNS)]


def kernel_of(function: func.FuncOp) -> KernelOp:
    body = function.body.first_block
    assert body is not None
    for op in function.body.ops if len(function.body.blocks) == 1 else [function]:
        if not isinstance(
            op, (*_STRUCTURED, linalg.FillOp, linalg.MatmulOp, tensor.EmptyOp, arith.ConstantOp, func.ReturnOp)
        ):
            raise refuse(
                op, f"{op.name} is not supported; use linalg.generic, linalg.fill and linalg.matmul on tensors"
            )
        for value in (*getattr(op, "outputs", ()), *op.results * (not isinstance(op, arith.ConstantOp))):
            _spec(op, value)
    end = body.last_op
    assert end is not None
    entry = Block(arg_types=[TensorType(_spec(function, it)) for it in (*body.args, *end.operands)])
    names = [it.name_hint or f"arg{it.index}" for it in body.args] + [f"result{at}" for at in range(len(end.operands))]
    for argument, name in zip(entry.args, names, strict=True):
        argument.name_hint = name
    kernel = located(KernelOp(function.sym_name.data, names, Region(entry)), function)
    kernel.attributes.update({name: it for name, it in function.attributes.items() if name in SETTINGS})
    entry.add_op(anchor := located(YieldOp(), end))
    e, tensors = Emitter(anchor), dict[SSAValue, SSAValue](zip(body.args, entry.args, strict=False))
    for result, target in zip(end.operands, entry.args[len(body.args) :], strict=True):
        shape: Any = _spec(end, result).shape
        first, step = (e.value(e.mul(e.emit(it).result, _ROWS)) for it in (BlockOp, BlockNumOp))
        trip = Block([last := located(YieldOp(), end)], arg_types=[INDEX])
        insert_before(anchor, ForOp(first, e.value(shape[0]), step, (), Region(trip)))
        _Band(Emitter(last), tensors, trip.args[0], shape[0]).store(result, target)
    discard(anchor)
    return kernel


class _Band:
    def __init__(self, e: Emitter, tensors: dict[SSAValue, SSAValue], row: SSAValue, all_rows: int) -> None:
        self.e, self.tensors, self.row = e, tensors, row
        self.rows: Index = _ROWS if all_rows % _ROWS == 0 else e.min(e.sub(all_rows, row), _ROWS)
        self.swept: dict[object, SSAValue] = {}
        """The tiles of the chunk at hand."""
        self.kept: dict[object, SSAValue] = {}
        """The tiles and scratch tensors that last for the whole band."""

    def _sweep(self, columns: int) -> Iterator[_Chunk]:
        outer = self.swept
        for chunk in _chunks(columns):
            self.swept = outer if columns <= _COLUMNS else {}
            yield chunk
        self.swept = outer

    @contextmanager
    def _at(self, op: Operation) -> Iterator[None]:
        """Give the ops that are emitted inside the location of `op`."""
        outer, self.e.anchor.location = self.e.anchor.location, op.location
        yield
        self.e.anchor.location = outer

    def _extent(self, roles: _Roles, chunk: _Chunk) -> tuple[tuple[int, int], tuple[Index, Index]]:
        """Return the shape and the valid shape of a tile."""
        rows, valid_rows = (_ROWS, self.rows) if _ROW in roles else (1, 1)
        cols, valid_cols = (round_up(chunk[1], _ALIGNMENT), chunk[1]) if _COLUMN in roles else (1, 1)
        return (rows, cols), (valid_rows, valid_cols)

    def _like(self, value: SSAValue, roles: _Roles, chunk: _Chunk) -> SSAValue:
        shape, valid = self._extent(roles, chunk)
        return payloads.blank(self.e, shape, _spec(self.e.anchor, value).dtype, valid)

    def _offsets(self, roles: _Roles, chunk: _Chunk) -> tuple[Index, ...]:
        return tuple(self.row if role == _ROW else chunk[0] if role == _COLUMN else 0 for role in roles)

    def store(self, value: SSAValue, target: SSAValue) -> None:
        shape: Any = _spec(self.e.anchor, value).shape
        roles = (_ROW,) if len(shape) == 1 else (_ROW, _COLUMN if shape[1] > 1 else None)
        for chunk in self._sweep(shape[1] if _COLUMN in roles else 1):
            self.e.emit(
                data.StoreOp,
                source=self._whole(value, roles, chunk),
                tensor=target,
                offsets=self._offsets(roles, chunk),
            )

    def _whole(self, value: SSAValue, roles: _Roles, chunk: _Chunk) -> SSAValue:
        tile, like = self._tile(value, roles, chunk), self._like(value, roles, chunk)
        return payloads.stretched(self.e, tile, like, value_spec(like).dtype)

    def _load(self, source: SSAValue, offsets: Sequence[Index], roles: _Roles, chunk: _Chunk) -> SSAValue:
        (shape, valid), dtype = self._extent(roles, chunk), source.type.dtype  # type: ignore[attr-defined]
        return self.e.emit(data.LoadOp, value_type(shape, dtype), tensor=source, offsets=offsets, valid=valid).result

    def _tile(self, value: SSAValue, roles: _Roles, chunk: _Chunk) -> SSAValue:
        """Return the part of a tensor that this band and chunk cover. It may be a scalar, a row or a column."""
        if not isinstance(value.type, builtin.TensorType):
            if not isinstance(value.owner, arith.ConstantOp):
                raise self.e.error("a scalar here is not a constant; make it one, or pass it in a tensor")
            return insert_before(self.e.anchor, value.owner.clone()).result
        shape = value.type.get_shape()
        roles = tuple(role if size > 1 else None for role, size in zip(roles, shape, strict=True))
        if roles not in _LEGAL_ROLES:
            raise self.e.error("this op reads a tensor transposed; keep each axis in its place")
        cache, key = (self.swept, (value, roles, chunk)) if _COLUMN in roles else (self.kept, (value, roles))
        if key not in cache:
            if not isinstance(op := value.owner, Operation):
                cache[key] = self._load(self.tensors[value], self._offsets(roles, chunk), roles, chunk)
            else:
                with self._at(op):
                    cache[key] = self._computed(op, value, roles, chunk)
        return cache[key]

    def _computed(self, op: Operation, value: SSAValue, roles: _Roles, chunk: _Chunk) -> SSAValue:
        if isinstance(op, linalg.FillOp):
            return self._tile(op.inputs[0], (), chunk)
        if isinstance(op, linalg.MatmulOp):
            return self._product(op, chunk, roles)
        if isinstance(op, _STRUCTURED):
            return self._generic(op, value, roles, chunk)
        raise self.e.error(f"the contents of this {op.name} are read; pass them as an argument, or use linalg.fill")

    def _generic(self, op: Any, value: SSAValue, roles: _Roles, chunk: _Chunk) -> SSAValue:
        maps = [it.data for it in op.get_indexing_maps()]
        axes = [[_dimension(op, it) for it in each.results] for each in maps]
        if len(op.results) != 1 or maps[0].num_dims > 2:
            raise self.e.error("this op has several results, or more than two loops; split it")
        loops = dict(zip(axes[-1], roles, strict=True)) | {None: None}
        if not (reduced := [it for it in range(maps[0].num_dims) if it not in loops]):
            return self._payload(op, axes, loops, chunk, op.body.block.last_op.operands[0])
        last, total = op.body.block.last_op.operands[0].owner, op.body.block.args[-1]
        kind = payloads.BINARY.get(getattr(last, "name", ""))
        if (
            reduced != [1]
            or _COLUMN in roles
            or kind not in _REDUCTIONS
            or not total.has_one_use()
            or total not in last.operands
        ):
            raise self.e.error(
                "this is not a sum, a maximum or a minimum of each row; only those reductions are supported"
            )
        (term,) = (it for it in last.operands if it is not total)
        columns = max(
            it.type.get_shape()[used.index(1)] for it, used in zip(op.operands, axes, strict=True) if 1 in used
        )
        like, result = self._like(value, roles, chunk), self._tile(op.outputs[0], roles, chunk)
        for part in self._sweep(columns):
            terms = self._payload(op, axes, loops | {1: _COLUMN}, part, term)
            line = self.e.emit(compute.ReduceOp, kind=_REDUCTIONS[kind], source=terms, dim=0).result
            result = payloads.combined(self.e, kind, line, result, like, value_spec(like).dtype)
        return result

    def _payload(
        self, op: Any, axes: list[list[Any]], loops: dict[Any, Any], chunk: _Chunk, wanted: SSAValue
    ) -> SSAValue:
        """Return a value of an op's body, as a tile over all its loops."""
        body, known = op.body.block, dict[SSAValue, SSAValue]()
        like = self._like(op.results[0], tuple(loops.values()), chunk)

        def find(scalar: SSAValue) -> SSAValue:
            if scalar in known:
                return known[scalar]
            if scalar in body.args:
                position = body.args.index(scalar)
                known[scalar] = self._tile(op.operands[position], tuple(loops[it] for it in axes[position]), chunk)
            elif not isinstance(inner := scalar.owner, Operation) or isinstance(inner, arith.ConstantOp):
                known[scalar] = self._tile(scalar, (), chunk)
            elif payloads.is_supported(inner):
                known[scalar] = payloads.on_tiles(self.e, inner, [find(it) for it in inner.operands], like)
            else:
                raise refuse(
                    inner, f"{inner.name} is not supported in a linalg body; use arithmetic, exp, log or roots"
                )
            return known[scalar]

        return payloads.stretched(self.e, find(wanted), like, payloads.dtype_for(op, wanted.type))

    def _product(self, op: linalg.MatmulOp, chunk: _Chunk, roles: _Roles) -> SSAValue:
        lhs, rhs = op.inputs
        maps: Any = op.attributes.get("indexing_maps", op.indexing_maps)
        if [[_dimension(op, it) for it in each.data.results] for each in maps] != [[0, 2], [2, 1], [0, 1]]:
            raise self.e.error("this product transposes or broadcasts an operand; leave out its indexing_maps")
        if rhs not in self.tensors or _COLUMN not in roles:
            raise self.e.error("the right factor is computed, or has one column; pass a wider one as an argument")
        shape: Any = _spec(op, rhs).shape
        key = op, roles
        if shape[1] <= _COLUMNS:
            self.kept[key] = self.kept.get(key) or self._chunk_of_product(op, lhs, chunk, roles)
            return self.kept[key]
        if key not in self.kept:
            dtype = _spec(op, op.results[0]).dtype
            self.kept[key] = self.e.emit(data.ScratchOp, TensorType(TensorSpec((1, _ROWS, shape[1]), dtype))).result
            for part in self._sweep(shape[1]):
                tile = self._chunk_of_product(op, lhs, part, roles)
                self.e.emit(data.StoreOp, source=tile, tensor=self.kept[key], offsets=(0, 0, part[0]))
        return self._load(self.kept[key], (0, 0, chunk[0]), roles, chunk)

    def _chunk_of_product(self, op: linalg.MatmulOp, lhs: SSAValue, chunk: _Chunk, roles: _Roles) -> SSAValue:
        e, rhs, total = self.e, op.inputs[1], None
        (depth, _), dtype, _ = _spec(op, rhs)
        for part in self._sweep(depth or 0):
            left = self._whole(lhs, roles, part)
            kind = value_type((flat_shape(left)[1], round_up(chunk[1], _ALIGNMENT)), dtype)
            box = {"offsets": (part[0], chunk[0]), "valid": (part[1], chunk[1])}
            right = e.emit(data.LoadOp, kind, tensor=self.tensors[rhs], **box).result
            total = e.emit(compute.MatmulOp, lhs=left, rhs=right, acc=total).result
        assert total is not None
        if value_spec(total).dtype is not (wanted := _spec(op, op.results[0]).dtype):
            total = e.emit(
                compute.CastOp, value_type(flat_shape(total), wanted), source=total, mode=RoundMode.CAST_RINT
            ).result
        start = op.outputs[0].owner
        if isinstance(start, linalg.FillOp) and _is_zero(start.inputs[0]):
            return total
        return payloads.combined(e, "add", total, self._tile(op.outputs[0], roles, chunk), total, wanted)


def _is_zero(value: Any) -> bool:
    return isinstance(value.owner, arith.ConstantOp) and value.owner.value.value.data == 0  # type: ignore[union-attr]


def _dimension(op: Operation, expression: object) -> int | None:
    if isinstance(expression, AffineDimExpr):
        return expression.position
    if isinstance(expression, AffineConstantExpr) and expression.value == 0:
        return None
    raise refuse(op, f"the index {expression} is not supported; use a loop's own index, or 0")
