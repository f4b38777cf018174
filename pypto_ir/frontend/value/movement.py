"""The ops that load, store, create, copy and rearrange tiles."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.dialects.locations import located
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.system.debug import AssertOp
from pypto_ir.dialects.tile import descriptors, transfer
from pypto_ir.dialects.tile.element import GetValOp, SetValOp
from pypto_ir.dialects.tile.filling import ExpandsOp, FillPadOp, TransposeOp
from pypto_ir.dialects.tile.geometry import transposed
from pypto_ir.dialects.tile.movement import InsertOp
from pypto_ir.dialects.tile.scratch import scratch_type
from pypto_ir.dialects.types import TilePad, TileType, tile_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.binding import create
from pypto_ir.frontend.value.arrays import dtype_from, sizes
from pypto_ir.frontend.value.incore import InCoreTranslator, Operand
from pypto_ir.frontend.value.placement import FACTORS, FED_BY_MAT, Part, Shape, dtype_of, is_tile, shape_of, space_of
from pypto_ir.frontend.value.terms import AtomicType
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe
from pypto_ir.target import DType, Space
from pypto_ir.target.layouts import BLOCK_BYTES


def tensor_from(value: Value, name: str = "tensor") -> Operand:
    if is_tile(value):
        fix = "pass the whole tensor with offsets, or slice it before the kernel"
        raise Refusal(f"`{name}` is a tile, as is any slice of a tensor in a kernel; {fix}")
    if not isinstance(value, Operand):
        raise Refusal(f"`{name}` is {describe(value)}; pass a tensor")
    return value


def atomic_from(value: Value) -> transfer.AtomicType:
    if not isinstance(value, AtomicType):
        raise Refusal(f"`atomic` is {describe(value)}; pass AtomicType.None_ or AtomicType.Add")
    return transfer.AtomicType.AtomicAdd if value is AtomicType.Add else transfer.AtomicType.AtomicNone


def require_inside(offsets: Value, extents: Value, shape: Shape) -> None:
    """Refuse a region that is known to leave `shape`. It lies along the last axes."""
    if not isinstance(offsets, tuple) or len(offsets) != len(shape):
        raise Refusal(f"the offsets are {describe(offsets)}; give a list with one for each of the {len(shape)} axes")
    padded = (*reversed(extents), *[1] * len(shape))
    for offset, extent, size in zip(reversed(offsets), padded, reversed(shape), strict=False):
        first, count = offset if type(offset) is int else 0, extent if type(extent) is int else 0
        if first < 0 or first + count > size:
            cause = f"{count} elements from offset {first} leave the shape {list(shape)}"
            raise Refusal(f"{cause}; change the offsets, the shape or the valid shape")


def _require_valid_shape(valid: Value, rank: int) -> None:
    if valid is not None and (not isinstance(valid, tuple) or len(valid) != rank):
        raise Refusal(f"`valid_shape` is {describe(valid)}; give a list as long as the shape")


def destination(
    tr: InCoreTranslator, tensor: Operand, offsets: Value, shape: Value, valid: Value, space: Space = Space.Vec
) -> SSAValue:
    """Make the tile that a load from `tensor` fills."""
    shape = sizes(shape)
    _require_valid_shape(valid, len(shape))
    require_inside(offsets, valid or shape, tensor.shape)
    tile = tr.tiles.new(shape, tensor.dtype, space, valid and (1, *valid)[-2:])
    rows, cols = shape_of(tile)
    line, length = ("column", rows) if cols == 1 else ("row", cols)
    if space is Space.Vec and length > 1 and (nbytes := tensor.dtype.nbytes(length)) % BLOCK_BYTES:
        raise Refusal(
            f"a {line} of this tile has {nbytes} bytes, which breaks the {BLOCK_BYTES}-byte alignment of a tile; "
            "take single elements with pl.read, or load a larger tile with valid_shape="
        )
    return tile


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
    source, space = tensor_from(tensor), tr.tiles.space_here(target_memory)
    if space not in (Space.Vec, Space.Mat):
        raise Refusal(f"a load reaches only Vec or Mat, not {space}; load to Mat, then pl.move the tile")
    tile = destination(tr, source, offsets, shape, valid_shape, space)
    tr.tiles.emit(transfer.LoadOp, dst_tile=tile, src_tensor=source.ssa, offsets=offsets)
    return tr.tiles.movable(tile, *[Space.Mat] * (target_memory is None))


def stored(tr: InCoreTranslator, tile: Value, offsets: Value, tensor: Operand, *, from_acc: bool = False) -> SSAValue:
    """Return the tile in a memory from which it can be stored to `tensor`, copying it if needed."""
    shape_of(tile)
    in_acc = from_acc and not isinstance(tile, Part) and tile_spec(tile).space is Space.Acc
    source = tr.tiles.in_space(tile, Space.Acc if in_acc else Space.Vec)
    if not in_acc and dtype_of(source) is not tensor.dtype:
        raise Refusal(f"the tile is {dtype_of(source)} and the tensor {tensor.dtype}; pl.cast the tile first")
    shape = () if tr.tiles.choices.has_partial_tiles else shape_of(source)
    require_inside(offsets, [size for size in shape if size > 1] if len(tensor.shape) == 1 else shape, tensor.shape)
    return source


@INCORE("store")
def store(
    tr: InCoreTranslator, tile: Value, offsets: Value, tensor: Value, *, atomic: Value = AtomicType.None_
) -> Value:
    source = stored(tr, tile, offsets, tensor_from(tensor), from_acc=True)
    tr.tiles.emit(transfer.StoreOp, dst_tensor=tensor.ssa, src_tile=source, offsets=offsets, atomic=atomic_from(atomic))
    return tensor


@INCORE("move")
def move(tr: InCoreTranslator, tile: Value, target_memory: Value) -> Value:
    space = tr.tiles.space_here(target_memory)
    if space in FACTORS and tr.tiles.valid_of(tile) != shape_of(tile):
        tr.tiles.defer_moves()
    if space in FACTORS and tr.tiles.choices.defers_moves:
        if space_of(tile) is Space.Mat:
            return tile
        space = Space.Mat
    moved = tr.tiles.in_space(tile, space)
    return moved if moved is tile or space is not Space.Mat else tr.tiles.movable(moved)


@INCORE("create_tile")
def create_tile(tr: InCoreTranslator, shape: Value, dtype: Value, target_memory: Value = None) -> Value:
    tile = tr.tiles.new(sizes(shape), dtype_from(dtype), tr.tiles.space_here(target_memory))
    tr.tiles.blanks.add(tile)
    return tr.tiles.movable(tile, *[Space.Acc] * (target_memory is None))


@INCORE("slice")
def slice_of(tr: InCoreTranslator, input: Value, shape: Value, offsets: Value, valid_shape: Value = None) -> Value:
    if isinstance(input, Operand):
        return load(tr, input, offsets, shape, valid_shape)
    if len(shape := sizes(shape)) != len(shape_of(input)):
        raise Refusal(f"{list(shape)} is not the shape of a tile's slice; give both of its sizes")
    _require_valid_shape(valid_shape, len(shape))
    require_inside(offsets, shape, shape_of(input))
    if not isinstance(input, Part) and tile_spec(input).space is Space.Mat and valid_shape is None:
        return Part(shape, (input, *offsets))
    tile = tr.tiles.in_vec(input)
    return tr.tiles.extracted(tile, shape, offsets, Space.Vec, valid_shape or tr.tiles.valid_in(tile, shape, offsets))


@INCORE("extract")
def extract(tr: InCoreTranslator, src: Value, row: Value, col: Value, shape: Value, target_memory: Value) -> Value:
    source = move(tr, src, Space.Mat) if target_memory in FED_BY_MAT and space_of(src) is not Space.Mat else src
    return move(tr, slice_of(tr, source, shape, (row, col)), target_memory)


@INCORE("assemble")
def assemble(
    tr: InCoreTranslator, target: Value, source: Value, offsets: Value, *, atomic: Value = AtomicType.None_
) -> Value:
    if isinstance(target, Operand):
        return store(tr, source, offsets, target, atomic=atomic)
    if atomic is not AtomicType.None_:
        raise Refusal("only a tensor is added to atomically; drop `atomic`, and use pl.add")
    require_inside(offsets, shape_of(source), shape_of(target))
    whole, part = tr.tiles.in_vec(target), tr.tiles.in_vec(source)
    if dtype_of(part) is not dtype_of(whole):
        part = INCORE["cast"].function(tr, part, dtype_of(whole), "rint")
    if not isinstance(whole.owner, descriptors.MakeTileOp):
        _clear_blanks(tr, whole)
    result = tr.tiles.like(whole) if whole in tr.tiles.blanks else tr.tiles.copied(whole, Space.Vec)
    result = tr.tiles.with_valid(result, _joined_region(tr, whole, part, offsets))
    tr.tiles.emit(InsertOp, dst_tile=result, src_tile=part, offset=offsets)
    return result


def _joined_region(tr: InCoreTranslator, whole: SSAValue, part: SSAValue, offsets: Value) -> tuple[Value, ...]:
    """Return the valid shape that holds the valid cells of both tiles. The launch checks run-time sizes."""
    if (held := tr.tiles.valid_of(whole)) == shape_of(whole):
        return held
    least, most, plus, times = (partial(tr.binary, op) for op in ("min", "max", ast.Add, ast.Mult))
    added = tr.tiles.valid_of(part)
    ends = tuple(map(plus, offsets, added))
    shared = [most(tr.distance(start, least(old, end)), 0) for old, start, end in zip(held, offsets, ends, strict=True)]
    # An empty region has no corner, so its sizes count as zero.
    counts = [least(times(*region), 1) for region in (held, added)]
    box = tuple(most(times(old, counts[0]), times(end, counts[1])) for old, end in zip(held, ends, strict=True))
    gaps = tr.distance(plus(times(*held), times(*added)), plus(times(*box), times(*shared)))
    problem = "the valid cells of the two tiles form no box together; pl.fillpad the target first"
    _require_box(tr, gaps, "an assemble", problem)
    return box


def _require_box(tr: InCoreTranslator, flaw: Value, op: str, problem: str) -> None:
    """Refuse the op if `flaw` is a positive constant. For a run-time `flaw`, emit an assertion."""
    if type(flaw) is not int:
        holds = tr.compare(ast.LtE, flaw, 0)
        tr.tiles.emit(AssertOp, condition=holds, text=f"{op} keeps the valid cells", format_str=problem)
    elif flaw > 0:
        raise Refusal(problem)


def _clear_blanks(tr: InCoreTranslator, carried: SSAValue) -> None:
    """Zero the created tiles that a loop may carry, so that copying one on the first trip reads no undefined bytes."""
    for blank in [it for it in tr.tiles.blanks if it.type == carried.type and tr.builder.can_see(it)]:
        made = blank.owner
        assert isinstance(made, descriptors.MakeTileOp)
        Rewriter.insert_op(located(ExpandsOp(blank, tr.builder.index(0)), made), InsertPoint.after(made))
        tr.tiles.blanks.remove(blank)


@INCORE("concat")
def concat(tr: InCoreTranslator, src0: Value, src1: Value) -> Value:
    left, right = tr.tiles.in_vec(src0), tr.tiles.in_vec(src1)
    (rows, first), (other_rows, second) = shape_of(left), shape_of(right)
    if rows != other_rows or dtype_of(left) is not dtype_of(right):
        raise Refusal("the tiles differ in their rows or their dtype; they are joined side by side, so match both")
    valid = tr.tiles.valid_of(left)[0], tr.distance(-first, tr.tiles.valid_of(right)[1])
    result = tr.tiles.new((rows, first + second), dtype_of(left), valid=valid)
    for part, column in ((left, 0), (right, first)):
        tr.tiles.emit(InsertOp, dst_tile=result, src_tile=part, offset=(0, column))
    return result


@INCORE("reshape")
def reshape(tr: InCoreTranslator, input: Value, shape: Value) -> Value:
    tile, shape = tr.tiles.in_vec(input), sizes(shape)
    if math.prod(shape) != math.prod(shape_of(tile)):
        raise Refusal(f"{list(shape_of(tile))} and {list(shape)} differ in size; keep the number of elements")
    result = tr.tiles.view(tile, tr.tiles.type_for(shape, dtype_of(tile), Space.Vec))
    if not tr.tiles.choices.has_partial_tiles:
        return result
    valid = tr.tiles.valid_of(tile)
    if shape_of(result) == shape_of(tile) or (1 in shape_of(tile) and shape_of(result) == shape_of(tile)[::-1]):
        return tr.tiles.limited(result, valid if shape_of(result) == shape_of(tile) else valid[::-1])
    return tr.tiles.limited(result, _reshaped_region(tr, tile, shape_of(result)[1]))


def _reshaped_region(tr: InCoreTranslator, tile: SSAValue, width: int) -> tuple[Value, Value]:
    """Return the valid shape that holds the same cells in rows of `width`. The launch checks run-time sizes."""
    (rows, cols), (height, pitch) = tr.tiles.valid_of(tile), shape_of(tile)
    least, most = partial(tr.binary, "min"), partial(tr.binary, "max")
    count = tr.binary(ast.Mult, most(rows, 0), most(cols, 0))
    # Each of these is positive only if the cells form no box.
    gaps = 0 if height == 1 or rows in (0, 1) or cols == pitch else least(cols, tr.distance(cols, pitch))
    ragged = least(tr.distance(width, count), tr.binary(ast.Mod, count, width))
    flaw = most(gaps if gaps == 0 else least(gaps, tr.distance(1, rows)), ragged)
    problem = f"the valid cells of this tile form no box in rows of {width}; pl.fillpad it first"
    _require_box(tr, gaps if type(gaps) is int and gaps > 0 else flaw, "a reshape", problem)
    return tr.binary(ast.FloorDiv, tr.binary(ast.Add, count, width - 1), width), tr.binary("min", count, width)


@INCORE("transpose")
def transpose(tr: InCoreTranslator, input: Value, axis1: Value = 0, axis2: Value = 1, tmp: Value = None) -> Value:
    if constant((axis1, axis2), "each axis") not in [(a, b) for a in range(-2, 2) for b in range(-2, 2) if (a - b) % 2]:
        raise Refusal("these are not the two axes of a tile; pass 0 and 1")
    tile = tr.tiles.in_vec(input)
    if 1 in shape_of(tile):
        return reshape(tr, tile, shape_of(tile)[::-1])
    out = tr.tiles.new(shape_of(tile)[::-1], dtype_of(tile), valid=tr.tiles.valid_of(tile)[::-1])
    needed = scratch_type(TransposeOp, tr.tiles.target, tile_spec(tile))
    scratch = tr.tiles.new(needed.shape, needed.dtype) if tr.tiles.target.name in ON_A2A3 else None
    return tr.tiles.emit(TransposeOp, out=out, src=tile, tmp=scratch).out


@INCORE("transpose_view")
def transpose_view(tr: InCoreTranslator, tile: Value) -> Value:
    if not is_tile(tile) or isinstance(tile, Part) or tile_spec(tile).space is not Space.Mat:
        return transpose(tr, tile)
    source: SSAValue = tile
    view = tr.tiles.view(source, TileType(transposed(tile_spec(source))))
    tr.tiles.transposed[view] = tr.tiles.transposed.get(source, source)
    return tr.tiles.limited(view, tr.tiles.valid_of(tile)[::-1])


@INCORE("set_validshape")
def set_validshape(tr: InCoreTranslator, tile: Value, valid_rows: Value, valid_cols: Value) -> Value:
    source = tile if is_tile(tile) and not isinstance(tile, Part) else tr.tiles.in_vec(tile)
    if space_of(source) in FACTORS:
        tr.tiles.defer_moves()
    view = tr.tiles.limited(tr.tiles.view(source), (valid_rows, valid_cols))
    if source in tr.tiles.blanks and space_of(source) is Space.Acc:
        tr.tiles.blanks.add(view)
    return view


@INCORE("fillpad")
def fillpad(tr: InCoreTranslator, tile: Value, pad_value: Value = TilePad.zero) -> Value:
    if not isinstance(pad_value, TilePad) or pad_value is TilePad.null:
        raise Refusal(f"`pad_value` is {describe(pad_value)}; pass pl.PadValue.zero, min or max")
    source = tr.tiles.in_vec(tile)
    kind = TileType(replace(tile_spec(source), pad=pad_value))
    padded = create(tr.builder, descriptors.MakeTileOp, result_types=[kind]).result
    tr.tiles.emit(FillPadOp, out=padded, src=source)
    return tr.tiles.view(padded, TileType(tile_spec(source)))


def _element(tr: InCoreTranslator, container: Value, indices: Value) -> dict[str, Value]:
    if isinstance(container, Operand):
        return {"container": container.ssa, "offset": tr.flat_offset(container.shape, container.strides, indices)}
    tile = tr.tiles.in_vec(container)
    return {"container": tile, "offset": tr.flat_offset(shape_of(tile), (shape_of(tile)[1], 1), indices)}


@INCORE("read")
def read(tr: InCoreTranslator, src: Value, indices: Value) -> Value:
    ssa = tr.tiles.emit(GetValOp, **_element(tr, src, indices)).result
    dtype = tr.attribute(src, "dtype")
    return tr.truth(scalars.wrap_result(ssa)) if dtype is DType.BOOL else Scalar(ssa, dtype)


@INCORE("write")
def write(tr: InCoreTranslator, dst: Value, indices: Value, value: Value) -> Value:
    place = _element(tr, dst, indices)
    if is_tile(dst) and place["container"] is not dst:
        raise Refusal("only a tile in Vec can be written to; pl.move it there first")
    tr.tiles.emit(SetValOp, **place, value=value)
    tr.tiles.blanks.discard(place["container"])
    return dst
