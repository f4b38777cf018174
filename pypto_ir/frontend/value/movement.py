"""The ops that load, store, create, copy and rearrange tiles."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from functools import partial, reduce

from xdsl.ir import SSAValue

from pypto_ir.dialects.tile import transfer
from pypto_ir.dialects.tile.descriptors import MakeTensorOp
from pypto_ir.dialects.tile.element import GetValOp, SetValOp
from pypto_ir.dialects.types import TensorSpec, TensorType, TilePad
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.types import Shape, ViewSpec, flat, flat_shape, is_value, value_spec, value_type
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import Operand, dtype_from, require_inside, shown, sizes
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.terms import AtomicType
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe, is_constant
from pypto_ir.target import DType, Space

_STAGED_BYTES = 8192
"""The size of the pieces in which `gather_row` copies."""


def tensor_from(value: Value, name: str = "tensor") -> Operand:
    if is_value(value):
        fix = "pass the whole tensor with offsets, or slice it before the kernel"
        raise Refusal(f"`{name}` is a tile, as is any slice of a tensor in a kernel; {fix}")
    if not isinstance(value, Operand):
        raise Refusal(f"`{name}` is {describe(value)}; pass a tensor")
    return value


def atomic_from(value: Value) -> transfer.AtomicType:
    if not isinstance(value, AtomicType):
        raise Refusal(f"`atomic` is {describe(value)}; pass AtomicType.None_ or AtomicType.Add")
    return transfer.AtomicType.AtomicAdd if value is AtomicType.Add else transfer.AtomicType.AtomicNone


def _space_from(value: Value) -> Space | None:
    if value is not None and not isinstance(value, Space):
        raise Refusal(f"`target_memory` is {describe(value)}; pass one such as pl.MemorySpace.Vec")
    return value


def _require_valid_shape(valid: Value, rank: int) -> None:
    if valid is not None and (not isinstance(valid, tuple) or len(valid) != rank):
        raise Refusal(f"`valid_shape` is {describe(valid)}; give a list as long as the shape")


def _corner(tensor: Operand, offsets: Value) -> Value:
    """Return offsets for each axis of a tensor. One that the kernel made has a leading axis that the author omits."""
    return (0, *offsets) if tensor.argument is None and isinstance(offsets, tuple) and len(offsets) == 2 else offsets


def loaded(
    tr: InCoreTranslator, tensor: Operand, offsets: Value, shape: Value, valid: Value, **more: Value
) -> SSAValue:
    shape, offsets = sizes(shape), _corner(tensor, offsets)
    _require_valid_shape(valid, len(shape))
    require_inside(offsets, valid or shape, tensor.spec.shape)
    kind = value_type(shape, tensor.spec.dtype)
    return tr.tile(data.LoadOp, kind, tensor=tensor.ssa, offsets=offsets, valid=valid, **more)


@INCORE("load")
def load(
    tr: InCoreTranslator,
    tensor: Value,
    offsets: Value,
    shape: Value,
    valid_shape: Value = None,
    target_memory: Value = None,
) -> Value:
    if isinstance(valid_shape, Space):
        valid_shape, target_memory = None, valid_shape
    return loaded(tr, tensor_from(tensor), offsets, shape, valid_shape, memory=_space_from(target_memory))


def stored(tr: InCoreTranslator, tile: Value, offsets: Value, tensor: Operand, **more: Value) -> None:
    require_inside(offsets := _corner(tensor, offsets), (), tensor.spec.shape)
    tr.emit(data.StoreOp, source=tr.as_tile(tile), tensor=tensor.ssa, offsets=offsets, **more)


@INCORE("store")
def store(
    tr: InCoreTranslator,
    tile: Value,
    offsets: Value,
    tensor: Value,
    shape: Value = None,
    *,
    atomic: Value = AtomicType.None_,
) -> Value:
    """Store a tile. `shape` says along which axes it lies, and its valid shape how much of it is written."""
    tile, box = tr.as_tile(tile), None
    if shape is not None and is_constant(shape) and math.prod(shape := sizes(shape)) == math.prod(flat_shape(tile)):
        if len(shape) > 1 and flat(shape) != flat_shape(tile):
            tile = tr.reshaped(tile, shape)
        box = shape if len(shape) > 2 else None
    stored(tr, tile, offsets, tensor_from(tensor), box=box, atomic=atomic_from(atomic))
    return tensor


@INCORE("move")
def move(tr: InCoreTranslator, tile: Value, target_memory: Value) -> Value:
    return tr.tile(data.MoveOp, source=tr.as_tile(tile), memory=_space_from(target_memory) or Space.Vec)


def made_shape(shape: Value) -> Shape:
    """Return the shape of a new tile. Leading axes of size 1 go, so that it can merge with a product."""
    found = sizes(shape)
    while len(found) > 2 and found[0] == 1:
        found = found[1:]
    return found


@INCORE("create_tile")
def create_tile(tr: InCoreTranslator, shape: Value, dtype: Value, target_memory: Value = None) -> Value:
    """Give a tile with no contents. Its uses decide its memory."""
    _space_from(target_memory)
    return tr.tile(data.EmptyOp, value_type(made_shape(shape), dtype_from(dtype)))


@INCORE("create_tensor")
def create_tensor(
    tr: InCoreTranslator, shape: Value, dtype: Value, *, init_value: Value = None, manual_dep: Value = False
) -> Value:
    return create_tile(tr, shape, dtype) if init_value is None else tr.apply("full", shape, dtype, init_value)


@INCORE("create_l1")
def create_l1(tr: InCoreTranslator, shape: Value, dtype: Value) -> Value:
    """Give a matrix that `gather_row` fills. It is kept in GM, since no load writes to the middle of a tile in Mat."""
    spec = ViewSpec((1, *flat(sizes(shape))), dtype_from(dtype))
    return Operand(spec, tr.builder.hoisted(object(), partial(data.ScratchOp, result_types=[_tensor_type(spec)])), None)


def _tensor_type(spec: ViewSpec) -> TensorType:
    return TensorType(TensorSpec(spec.shape, spec.dtype))


@INCORE("gather_row")
def gather_row(
    tr: InCoreTranslator,
    acc: Value,
    src: Value,
    dst_offset: Value,
    src_offset: Value,
    shape: Value,
    valid_shape: Value = None,
) -> Value:
    if len(shape := sizes(shape)) != 2 or not isinstance(acc, Operand):
        return assemble(tr, acc, load(tr, src, src_offset, shape, valid_shape), dst_offset)
    _require_valid_shape(valid_shape, 2)
    (rows, cols), source = valid_shape or shape, tensor_from(src, "src")
    height = min(shape[0], max(_STAGED_BYTES // source.spec.dtype.nbytes(shape[1]), 1))

    def moved(offsets: Value, row: Value) -> Value:
        return (*offsets[:-2], tr.binary(ast.Add, offsets[-2], row), offsets[-1])

    def copy(row: Value) -> bool:
        valid = tr.binary("min", tr.binary(ast.Sub, rows, row), height), cols
        stored(tr, loaded(tr, source, moved(src_offset, row), (height, shape[1]), valid), moved(dst_offset, row), acc)
        return True

    require_inside(src_offset, (), source.spec.shape)
    require_inside(_corner(acc, dst_offset), (), acc.spec.shape)
    if height == shape[0]:
        copy(0)
    else:
        bounds = [scalars.convert(tr.builder, it, DType.INT64).ssa for it in (0, rows, height)]
        tr.loop(bounds, copy, (), lambda _: False, lambda _: False)
    return acc


@INCORE("slice")
def slice_of(
    tr: InCoreTranslator,
    input: Value,
    shape: Value,
    offsets: Value,
    valid_shape: Value = None,
    *,
    pad_value: Value = None,
) -> Value:
    shape = sizes(shape)
    if isinstance(input, Operand):
        part = loaded(tr, input, offsets, shape, valid_shape or _clipped(tr, input, shape, offsets))
    else:
        tile = tr.as_tile(input)
        whole = tr.with_rank(tile, len(shape))
        if len(shape) != len(value_spec(whole).shape):
            raise Refusal(f"{list(shape)} is not the shape of this tile's slice; give both of its sizes, or all")
        _require_valid_shape(valid_shape, len(shape))
        require_inside(offsets, shape, value_spec(whole).shape)
        kind = value_type(shape, value_spec(tile).dtype)
        part = whole if kind == whole.type else tr.tile(data.SliceOp, kind, source=whole, offsets=offsets)
        if valid_shape is not None:
            part = set_validshape(tr, part, reduce(partial(tr.binary, ast.Mult), valid_shape[:-1], 1), valid_shape[-1])
    return part if pad_value in (None, TilePad.null) else fillpad(tr, part, pad_value)


def _clipped(tr: InCoreTranslator, tensor: Operand, shape: Shape, offsets: Value) -> Value:
    """Return the valid shape of a slice at a run-time offset that is larger than its tensor."""
    if not isinstance(offsets, tuple) or not len(shape) == len(offsets) == len(tensor.spec.shape):
        return None
    valid = tuple(
        tr.binary(ast.Sub, whole, start) if whole is not None and size > whole and not is_constant(start) else size
        for size, whole, start in zip(shape, tensor.spec.shape, offsets, strict=True)
    )
    return None if valid == shape else valid


@INCORE("extract")
def extract(tr: InCoreTranslator, src: Value, row: Value, col: Value, shape: Value, target_memory: Value) -> Value:
    source = move(tr, src, Space.Mat) if target_memory in (Space.Left, Space.Right, Space.Bias) else src
    return move(tr, slice_of(tr, source, shape, (row, col)), target_memory)


@INCORE("assemble")
def assemble(
    tr: InCoreTranslator, target: Value, source: Value, offsets: Value, *, atomic: Value = AtomicType.None_
) -> Value:
    if isinstance(target, Operand):
        return store(tr, source, offsets, target, atomic=atomic)
    if atomic is not AtomicType.None_:
        raise Refusal("only a tensor is added to atomically; drop `atomic`, and use pl.add")
    rank = len(offsets) if isinstance(offsets, tuple) else 2
    whole, part = (tr.with_rank(tr.as_tile(it), rank) for it in (target, source))
    require_inside(offsets, value_spec(part).shape, value_spec(whole).shape)
    if value_spec(part).dtype is not value_spec(whole).dtype:
        part = tr.apply("cast", part, value_spec(whole).dtype, "rint")
    return tr.reshaped(tr.tile(data.AssembleOp, target=whole, source=part, offsets=offsets), value_spec(target).shape)


@INCORE("concat")
def concat(tr: InCoreTranslator, src0: Value, src1: Value) -> Value:
    return tr.tile(data.ConcatOp, left=tr.as_tile(src0), right=tr.as_tile(src1))


@INCORE("reshape")
def reshape(tr: InCoreTranslator, input: Value, shape: Value) -> Value:
    shape = sizes(shape)
    if not isinstance(input, Operand) or input.argument is None or input.spec.strides:
        return tr.reshaped(tr.as_tile(input), shape)
    old = input.spec.shape
    if None not in old and math.prod(shape) != math.prod(filter(None, old)):
        raise Refusal(f"{shown(old)} and {list(shape)} differ in size; keep the number of elements")
    spec = input.spec._replace(shape=shape)
    make = partial(MakeTensorOp, input.argument, shape, result_types=[_tensor_type(spec)])
    return input if shape == old else replace(input, spec=spec, ssa=tr.builder.hoisted((input.argument, shape), make))


@INCORE("reinterpret_view")
def reinterpret_view(tr: InCoreTranslator, data_: Value, /, dtype: Value, shape: Value = None) -> Value:
    old, held, _ = value_spec(tile := tr.as_tile(data_))
    shape = shape or (*old[:-1], old[-1] * held.width // dtype_from(dtype).width)
    return tr.tile(data.ReshapeOp, value_type(sizes(shape), dtype_from(dtype)), source=tile)


@INCORE("transpose")
def transpose(tr: InCoreTranslator, input: Value, axis1: Value = -2, axis2: Value = -1, tmp: Value = None) -> Value:
    shape = (1, *value_spec(tile := tr.as_tile(input)).shape)[-max(2, len(value_spec(tile).shape)) :]
    axes, rank = constant((axis1, axis2), "each axis"), len(shape)
    if not all(type(it) is int and -rank <= it < rank for it in axes) or (axes[0] - axes[1]) % rank == 0:
        raise Refusal("these are not two axes of this tile; pass 0 and 1")
    order = list(range(rank))
    order[axes[0]], order[axes[1]] = order[axes[1]], order[axes[0]]
    swapped, long = tuple(shape[axis] for axis in order), [axis for axis in order if shape[axis] > 1]
    if rank > 2 and long == sorted(long):
        return tr.reshaped(tile, swapped)
    if len(long) > 2:
        raise Refusal(f"a transpose of {list(shape)} moves more than one matrix; transpose each slice of it")
    matrix = tr.reshaped(tile, tuple(size for size in shape if size > 1)) if rank > 2 else tile
    return tr.reshaped(tr.tile(data.TransposeOp, source=matrix), swapped)


@INCORE("transpose_view")
def transpose_view(tr: InCoreTranslator, tile: Value) -> Value:
    return transpose(tr, tile)


@INCORE("set_validshape")
def set_validshape(tr: InCoreTranslator, tile: Value, valid_rows: Value, valid_cols: Value) -> Value:
    return tr.tile(data.SetValidOp, source=tr.as_tile(tile), valid=(valid_rows, valid_cols))


@INCORE("fillpad", "fillpad_inplace")
def fillpad(tr: InCoreTranslator, tile: Value, pad_value: Value = TilePad.zero) -> Value:
    if scalars.is_number(pad_value) and is_constant(pad_value):
        pad_value = {0: TilePad.zero, math.inf: TilePad.max, -math.inf: TilePad.min}.get(constant(pad_value), pad_value)
    if not isinstance(pad_value, TilePad) or pad_value is TilePad.null:
        raise Refusal(f"`pad_value` is {describe(pad_value)}; pass pl.PadValue.zero, min or max")
    return tr.tile(data.FillPadOp, source=tr.as_tile(tile), pad=pad_value)


@INCORE("fillpad_expand")
def fillpad_expand(tr: InCoreTranslator, tile: Value, shape: Value, pad_value: Value = TilePad.zero) -> Value:
    source = tr.with_rank(tr.as_tile(tile), 2)
    valid = [scalars.wrap_result(tr.emit(data.ValidDimOp, source=source, axis=axis).result) for axis in (0, 1)]
    larger = assemble(tr, create_tile(tr, flat(sizes(shape)), value_spec(source).dtype), source, (0, 0))
    return tr.reshaped(fillpad(tr, set_validshape(tr, larger, *valid), pad_value), sizes(shape))


def _offset(tr: InCoreTranslator, container: Value, indices: Value) -> Value:
    """Return how many elements into a tile or a tensor an element lies."""
    shape, positions = tr.shape_of(container), indices if isinstance(indices, tuple) else (indices,)
    if is_value(container):
        shape = (*[1] * (len(positions) - len(shape)), *shape)
    if len(positions) != len(shape):
        raise Refusal(f"there are {len(positions)} indices for {len(shape)} axes; give one for each")
    for position, size in zip(positions, shape, strict=True):
        if type(position) is int and type(size) is int and not 0 <= position < size:
            raise Refusal(f"index {position} is outside the shape {list(shape)}; use 0 to {size - 1}")
    times, plus = partial(tr.binary, ast.Mult), partial(tr.binary, ast.Add)
    dense = (reduce(times, shape[axis + 1 :], 1) for axis in range(len(shape)))
    return reduce(plus, map(times, positions, (isinstance(container, Operand) and container.spec.strides) or dense))


@INCORE("read")
def read(tr: InCoreTranslator, src: Value, indices: Value) -> Value:
    if isinstance(src, Operand) and src.argument is not None:
        ssa = tr.emit(GetValOp, container=src.ssa, offset=_offset(tr, src, indices)).result
    else:
        ssa = tr.emit(data.ReadOp, source=(src := tr.as_tile(src)), offset=_offset(tr, src, indices)).result
    dtype = tr.attribute(src, "dtype")
    return tr.truth(scalars.wrap_result(ssa)) if dtype is DType.BOOL else Scalar(ssa, dtype)


@INCORE("write")
def write(tr: InCoreTranslator, dst: Value, indices: Value, value: Value) -> Value:
    if not isinstance(dst, Operand):
        tr.emit(data.WriteOp, target=tr.as_tile(dst), offset=_offset(tr, dst, indices), scalar=value)
    elif dst.argument is None:
        raise Refusal("only a tile in Vec can be written to; fill a buffer from pl.create_l1 with pl.gather_row")
    else:
        tr.emit(SetValOp, container=dst.ssa, offset=_offset(tr, dst, indices), value=value)
    return dst
