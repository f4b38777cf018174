"""flatten-axes: merge all the axes of each tile but the last into its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import folded
from pypto_ir.dialects.tile.descriptors import MakeTensorOp
from pypto_ir.dialects.types import tensor_spec
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.types import Shape, dense_strides, flat, flat_shape, value_spec, value_type
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.lower_value.flows import defined_values, retyped, value_kernels
from pypto_ir.passes.support.editing import program_ops, replace


@dataclass(frozen=True)
class FlattenAxesPass(ModulePass):
    """Give every tile two axes. A box whose rows are not evenly spaced is copied in several pieces."""

    name = "flatten-axes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in value_kernels(op):
            ops = program_ops(kernel)
            shapes: dict[Operation, tuple[Shape, Shape]] = {
                each: _shapes(each) for each in ops if isinstance(each, _BOXED)
            }
            for value in defined_values(ops):
                shape, dtype, space = value_spec(value)
                retyped(value, value_type(flat(shape), dtype, space))
            for each in ops:
                if each in shapes:
                    _flatten(each, *shapes[each])
                elif isinstance(each, data.ReshapeOp) and each.source.type == each.result.type:
                    replace(each, [each.source])


_BOXED = (data.LoadOp, data.StoreOp, data.SliceOp, data.AssembleOp)


def _shapes(op: Operation) -> tuple[Shape, Shape]:
    """Return the box that an op reads or writes, and the shape of the tile that holds it, if there is one."""
    if isinstance(op, data.SliceOp):
        return value_spec(op.result).shape, value_spec(op.source).shape
    if isinstance(op, data.AssembleOp):
        return value_spec(op.source).shape, value_spec(op.target).shape
    return (
        op.box or value_spec(op.source).shape if isinstance(op, data.StoreOp) else value_spec(op.results[0]).shape
    ), ()


def _flatten(op: Operation, box: Shape, whole: Shape) -> None:
    if len(box) == 2 and getattr(op, "box", None) is None:
        return
    e = Emitter(op)
    if isinstance(op, data.LoadOp):
        replace(op, [_loaded(e, op, op.offsets, box)])
    elif isinstance(op, data.StoreOp):
        _store(e, op, op.source, op.offsets, flat(box) if len(op.offsets) < len(box) else box)
        replace(op, [])
    elif isinstance(op, data.SliceOp):
        pieces = _pieces(e, op.offsets, box, whole)
        kind = value_type((flat(box)[0] // len(pieces), box[-1]), value_spec(op.result).dtype)
        replace(op, [_stacked(e, [e.emit(data.SliceOp, kind, source=op.source, offsets=it).result for it in pieces])])
    else:
        assert isinstance(op, data.AssembleOp)
        target, pieces = op.target, _pieces(e, op.offsets, box, whole)
        for corner, part in zip(pieces, _unstacked(e, op.source, len(pieces)), strict=True):
            target = e.emit(data.AssembleOp, target=target, source=part, offsets=corner).result
        replace(op, [target])


def _long_axes(box: Shape) -> list[int]:
    return [axis for axis, size in enumerate(box[:-1]) if size > 1]


def _is_one_run(box: Shape, whole: Sequence[int | None]) -> bool:
    """Tell whether the rows of a box are neighbours among the rows of what holds it."""
    return not (long := _long_axes(box)) or box[long[0] + 1 : -1] == tuple(whole[long[0] + 1 : -1])


def _layers(e: Emitter, offsets: Sequence[Index], box: Shape) -> list[tuple[tuple[Index, ...], Shape]]:
    """Cut a box along its outermost long axis."""
    axis = _long_axes(box)[0]
    thin = (*box[:axis], 1, *box[axis + 1 :])
    return [((*offsets[:axis], e.add(offsets[axis], at), *offsets[axis + 1 :]), thin) for at in range(box[axis])]


def _pieces(e: Emitter, offsets: Sequence[Index], box: Shape, whole: Shape) -> list[tuple[Index, Index]]:
    """Return the row and column at which each run of a box starts in a flattened tile."""
    if not _is_one_run(box, whole):
        return [corner for layer in _layers(e, offsets, box) for corner in _pieces(e, *layer, whole)]
    rows: list[Index] = [0, *map(e.mul, offsets[:-1], dense_strides(whole[:-1]))]
    return [(reduce(e.add, rows), offsets[-1])]


def _stacked(e: Emitter, parts: Sequence[SSAValue]) -> SSAValue:
    if len(parts) == 1:
        return parts[0]
    (rows, cols), dtype = flat_shape(parts[0]), value_spec(parts[0]).dtype
    whole: SSAValue = e.emit(data.EmptyOp, value_type((rows * len(parts), cols), dtype)).result
    for place, part in enumerate(parts):
        whole = e.emit(data.AssembleOp, target=whole, source=part, offsets=(place * rows, 0)).result
    return whole


def _unstacked(e: Emitter, whole: SSAValue, count: int) -> list[SSAValue]:
    if count == 1:
        return [whole]
    rows, cols = flat_shape(whole)
    kind = value_type((rows // count, cols), value_spec(whole).dtype)
    return [e.emit(data.SliceOp, kind, source=whole, offsets=(row, 0)).result for row in range(0, rows, rows // count)]


def _along(e: Emitter, tensor: SSAValue, box: Shape) -> Shape:
    """Return a box with one size for each axis of its tensor."""
    rank = len(tensor_spec(tensor).shape)
    if math.prod(box[:-rank]) > 1:
        raise e.error(f"a tile of {list(box)} has more axes than its tensor; reshape one of them")
    return (*[1] * rank, *box)[-rank:]


def _is_one_copy(tensor: SSAValue, box: Shape) -> bool:
    has_gaps = isinstance(tensor.owner, MakeTensorOp) and tensor.owner.stride is not None
    return len(_long_axes(box)) < 2 or (not has_gaps and _is_one_run(box, tensor_spec(tensor).shape))


def _row_axis(box: Shape) -> int | None:
    long = _long_axes(box)
    return long[0] if len(long) == 1 and long[0] != len(box) - 2 else None


def _loaded(e: Emitter, op: data.LoadOp, offsets: Sequence[Index], shape: Shape) -> SSAValue:
    box, valid = _along(e, op.tensor, shape), op.valid and tuple(map(folded, op.valid))
    is_one = _is_one_copy(op.tensor, box)
    if valid is not None:
        inner = _long_axes(shape)[is_one:]
        if any(valid[axis] != shape[axis] for axis in inner):
            raise e.error("the valid cells of this box are not its first rows; load each of its layers separately")
        rows: list[Index] = [1, *valid[:-1]]
        valid = reduce(e.mul, rows) if is_one else math.prod(shape[:-1]), valid[-1]
    if not is_one:
        if valid not in (None, flat(shape)):
            raise e.error("this box is loaded in pieces, and cannot have a valid shape; use pl.set_validshape on it")
        whole = op.rebuilt(valid=None)
        result = _stacked(e, [_loaded(e, whole, *layer) for layer in _layers(e, offsets, box)])
        whole.drop_all_references()
        return result
    arguments = op.arguments() | {"offsets": offsets, "valid": valid, "row_axis": _row_axis(box)}
    return e.emit(data.LoadOp, value_type(flat(shape), tensor_spec(op.tensor).dtype), **arguments).result


def _store(e: Emitter, op: data.StoreOp, tile: SSAValue, offsets: Sequence[Index], shape: Shape) -> None:
    if _is_one_copy(op.tensor, box := _along(e, op.tensor, shape)):
        changes = {"source": tile, "offsets": offsets, "box": None, "row_axis": _row_axis(box)}
        e.emit(data.StoreOp, None, **op.arguments() | changes)
        return
    layers = _layers(e, offsets, box)
    for layer, part in zip(layers, _unstacked(e, tile, len(layers)), strict=True):
        _store(e, op, part, *layer)
