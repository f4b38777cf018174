"""Lowers the ops that load, store, create and rearrange tiles."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.rules import ON_950, ON_A2A3
from pypto_ir.dialects.system import ranks
from pypto_ir.dialects.system.debug import AssertOp
from pypto_ir.dialects.tile import descriptors, element, filling, transfer
from pypto_ir.dialects.tile.geometry import transposed
from pypto_ir.dialects.tile.movement import InsertOp, MoveOp
from pypto_ir.dialects.types import INDEX, TileType, dtype_of, tensor_spec, tile_spec
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.base import ALL_BLOCKS, FIRST_BLOCK, SCRATCH
from pypto_ir.dialects.value.types import Shape, value_spec
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import (
    Buffers,
    Part,
    Sizes,
    lowers,
    shape_of,
)
from pypto_ir.passes.lower_value.place_tiles import FED_BY_MAT
from pypto_ir.target import DType, Space
from pypto_ir.target.layouts import BLOCK_BYTES


def result_tile(b: Buffers, value: SSAValue, valid: Sizes | None = None) -> SSAValue:
    shape, dtype, space = value_spec(value)
    assert space is not None
    return b.new(shape, dtype, space, valid)


def _window(b: Buffers, op: data.LoadOp | data.StoreOp) -> dict[str, object]:
    """Return where in its tensor a copy goes. Each block has its own matrix of a scratch tensor."""
    names = dict[SSAValue, StringAttr](zip(b.kernel.body.block.args, b.kernel.arg_names, strict=True))
    is_scratch = op.tensor in names and names[op.tensor].data.startswith(SCRATCH)
    offsets = (b.block(), *op.offsets[1:]) if is_scratch else op.offsets
    if op.peer is not None:
        if op.row_axis is not None:
            raise b.error("a copy between ranks runs along the last two axes; reshape the window")
        return {"offsets": offsets, "peer": op.peer}
    return {"offsets": offsets, "order": None if op.row_axis is None else (op.row_axis, len(offsets) - 1)}


@lowers(data.LoadOp)
def _load(b: Buffers, op: data.LoadOp) -> SSAValue:
    tile = result_tile(b, op.result, op.valid)
    spec = tile_spec(tile)
    line, length = ("column", spec.rows) if spec.cols == 1 else ("row", spec.cols)
    if spec.space is Space.Vec and length > 1 and (nbytes := spec.dtype.nbytes(length)) % BLOCK_BYTES:
        raise b.error(
            f"a {line} of this tile has {nbytes} bytes, which breaks the {BLOCK_BYTES}-byte alignment of a tile; "
            "take single elements with pl.read, or load a larger tile with valid_shape="
        )
    kind = transfer.LoadOp if op.peer is None else ranks.RemoteLoadOp
    b.emit(kind, None, dst_tile=tile, src_tensor=op.tensor, **_window(b, op))
    return tile


@lowers(data.StoreOp)
def _store(b: Buffers, op: data.StoreOp) -> None:
    tile, wanted = b.whole(op.source), dtype_of(op.tensor)
    if tile_spec(tile).space is not Space.Acc and dtype_of(tile) is not wanted:
        raise b.error(f"the tile is {dtype_of(tile)} and the tensor {wanted}; pl.cast the tile first")
    kind = transfer.StoreOp if op.peer is None else ranks.RemoteStoreOp
    b.emit(kind, None, dst_tensor=op.tensor, src_tile=tile, atomic=op.atomic, **_window(b, op))


@lowers(data.ScratchOp)
def _scratch(b: Buffers, op: data.ScratchOp) -> SSAValue:
    shape, dtype, _ = tensor_spec(op.result)
    return b.workspace([size or 0 for size in shape[1:]], dtype)


@lowers(data.EmptyOp)
def _empty(b: Buffers, op: data.EmptyOp) -> SSAValue:
    b.blanks.add(tile := result_tile(b, op.result))
    return tile


@lowers(data.FullOp)
def _full(b: Buffers, op: data.FullOp) -> SSAValue:
    valid = None if op.like is None else b.valid_of(b.of.get(op.like, op.like))
    return b.emit(filling.ExpandsOp, out=result_tile(b, op.result, valid), scalar=op.scalar).out


@lowers(data.IotaOp)
def _iota(b: Buffers, op: data.IotaOp) -> SSAValue:
    return b.emit(filling.FillIndexOp, out=result_tile(b, op.result), start=op.start).out


@lowers(data.MoveOp)
def _move(b: Buffers, op: data.MoveOp) -> SSAValue:
    source, (_, dtype, space) = b.of.get(op.source, op.source), value_spec(op.result)
    assert space is not None
    return b.fed(source, space, b.valid_of(source)) if space in FED_BY_MAT else handed_over(b, op.source, dtype, space)


def handed_over(b: Buffers, value: SSAValue, dtype: DType, space: Space) -> SSAValue:
    """Copy a tile out of Acc, or from Vec to Mat."""
    tile = b.whole(value)
    copy = b.like(tile, dtype, space)
    rows, cols = b.valid_of(copy)
    # A copy from Vec to Mat keeps the layout, whereas a load makes the fractals that Mat needs.
    # On A2/A3 the only copy out of Acc goes to Mat, and narrows the dtype.
    if tile_spec(tile).space is Space.Acc and (b.target.name in ON_950 or dtype is not dtype_of(tile)):
        # The move takes all declared rows, since their number decides where fractals lie.
        ends = [b.with_valid(it, (shape_of(tile)[0], cols)) for it in (copy, tile)]
        with b.unless_empty(rows, cols):
            b.emit(MoveOp, dst_tile=ends[0], src_tile=ends[1])
        return copy
    tensor, offsets = b.workspace(shape_of(tile), dtype), (b.block(), 0, 0)
    b.emit(transfer.StoreOp, dst_tensor=tensor, src_tile=tile, offsets=offsets)
    return b.emit(transfer.LoadOp, dst_tile=copy, src_tensor=tensor, offsets=offsets).dst_tile


def sliced(b: Buffers, tile: SSAValue, shape: Shape, corner: Sizes) -> SSAValue:
    return b.extracted(Part(tile, corner, shape, b.valid_in(tile, shape, corner)), Space.Vec)


@lowers(data.SliceOp)
def _slice(b: Buffers, op: data.SliceOp) -> SSAValue | Part:
    source, (shape, _, space) = b.of.get(op.source, op.source), value_spec(op.result)
    if space is Space.Vec:
        return sliced(b, b.whole(op.source), shape, op.offsets)
    valid = b.valid_in(source, shape, op.offsets)
    if isinstance(source, Part):
        return Part(source.tile, tuple(map(b.add, source.corner, op.offsets)), shape, valid)
    return Part(source, op.offsets, shape, valid)


@lowers(data.AssembleOp)
def _assemble(b: Buffers, op: data.AssembleOp) -> SSAValue:
    whole, part = b.whole(op.target), b.whole(op.source)
    if op in b.destinations:
        b.blanks.discard(result := whole)
    elif whole in b.blanks:
        result = b.like(whole)
    else:
        if not isinstance(whole.owner, descriptors.MakeTileOp):
            _clear_blanks(b, whole)
        result = b.copied(whole)
    result = b.with_valid(result, _joined_region(b, whole, part, op.offsets))
    return b.emit(InsertOp, dst_tile=result, src_tile=part, offset=op.offsets).dst_tile


def _joined_region(b: Buffers, whole: SSAValue, part: SSAValue, offsets: Sizes) -> Sizes:
    """Return the valid shape that holds the valid cells of both tiles. The launch checks run-time sizes."""
    if (held := b.valid_of(whole)) == shape_of(whole):
        return held
    added = b.valid_of(part)
    ends = tuple(map(b.add, offsets, added))
    shared = [b.max(b.sub(b.min(old, end), start), 0) for old, start, end in zip(held, offsets, ends, strict=True)]
    # An empty region has no corner, so its sizes count as zero.
    counts = [b.min(b.mul(*region), 1) for region in (held, added)]
    box = tuple(b.max(b.mul(old, counts[0]), b.mul(end, counts[1])) for old, end in zip(held, ends, strict=True))
    gaps = b.sub(b.add(b.mul(*box), b.mul(*shared)), b.add(b.mul(*held), b.mul(*added)))
    _require_box(
        b, gaps, "an assemble", "the valid cells of the two tiles form no box together; pl.fillpad the target first"
    )
    return box


def _require_box(b: Buffers, flaw: Index, op: str, problem: str) -> None:
    """Refuse the op if `flaw` is a positive constant. For a run-time `flaw`, emit an assertion."""
    if not isinstance(flaw, int):
        b.emit(AssertOp, condition=b.compare(flaw, "sle", 0), text=f"{op} keeps the valid cells", format_str=problem)
    elif flaw > 0:
        raise b.error(problem)


def _clear_blanks(b: Buffers, carried: SSAValue) -> None:
    """Zero the created tiles that a loop may carry, so that copying one on the first trip reads no undefined bytes."""
    for blank in [it for it in b.stated if it in b.blanks and it.type == carried.type]:
        made = blank.owner
        if isinstance(made, descriptors.MakeTileOp) and isinstance(following := made.next_op, Operation):
            with b.before(following):
                b.emit(filling.ExpandsOp, out=blank, scalar=b.value(0))
            b.blanks.remove(blank)


@lowers(data.ConcatOp)
def _concat(b: Buffers, op: data.ConcatOp) -> SSAValue:
    left, right = b.whole(op.left), b.whole(op.right)
    width = shape_of(left)[1]
    result = result_tile(b, op.result, (b.valid_of(left)[0], b.add(width, b.valid_of(right)[1])))
    for part, column in ((left, 0), (right, width)):
        b.emit(InsertOp, dst_tile=result, src_tile=part, offset=(0, column))
    return result


@lowers(data.ReshapeOp)
def _reshape(b: Buffers, op: data.ReshapeOp) -> SSAValue:
    return reshaped(b, b.whole(op.source), *value_spec(op.result)[:2])


def reshaped(b: Buffers, tile: SSAValue, shape: Shape, dtype: DType) -> SSAValue:
    old, valid, widths = shape_of(tile), b.valid_of(tile), (dtype_of(tile).width, dtype.width)
    if widths[0] != widths[1]:  # count the columns in the new dtype
        old, valid = (old[0], old[1] * widths[0] // widths[1]), (valid[0], b.div(b.mul(valid[1], widths[0]), widths[1]))
    if valid == old:
        valid = shape
    elif shape != old:
        valid = valid[::-1] if 1 in old and shape == old[::-1] else _reshaped_region(b, old, valid, shape[1])
    return b.view(tile, b.type_for(shape, dtype, Space.Vec), valid)


def _reshaped_region(b: Buffers, shape: Shape, valid: Sizes, width: int) -> Sizes:
    """Return the valid shape that holds the same cells in rows of `width`. The launch checks run-time sizes."""
    (rows, cols), (height, pitch) = valid, shape
    count = b.mul(b.max(rows, 0), b.max(cols, 0))
    # Each of these is positive only if the cells form no box.
    gaps = 0 if height == 1 or rows in (0, 1) or cols == pitch else b.min(cols, b.sub(pitch, cols))
    ragged = b.min(b.sub(count, width), b.mod(count, width))
    flaw = b.max(gaps if gaps == 0 else b.min(gaps, b.sub(rows, 1)), ragged)
    problem = f"the valid cells of this tile form no box in rows of {width}; pl.fillpad it first"
    _require_box(b, gaps if isinstance(gaps, int) and gaps > 0 else flaw, "a reshape", problem)
    return b.div(b.add(count, width - 1), width), b.min(count, width)


@lowers(data.TransposeOp)
def _transpose(b: Buffers, op: data.TransposeOp) -> SSAValue | Part:
    source = b.of.get(op.source, op.source)
    if isinstance(source, Part):
        view = b.view(source.tile, TileType(transposed(tile_spec(source.tile))), b.valid_of(source.tile)[::-1])
        return Part(view, source.corner[::-1], source.shape[::-1], source.valid[::-1])
    if tile_spec(source).space is Space.Mat:
        return b.view(source, TileType(transposed(tile_spec(source))), b.valid_of(source)[::-1])
    return flipped(b, source)


def flipped(b: Buffers, tile: SSAValue) -> SSAValue:
    """Transpose a tile in Vec. A row and a column have the same bytes."""
    shape = shape_of(tile)[::-1]
    if 1 in shape:
        return reshaped(b, tile, shape, dtype_of(tile))
    out = b.new(shape, dtype_of(tile), valid=b.valid_of(tile)[::-1])
    scratch = b.scratch(filling.TransposeOp, tile) if b.target.name in ON_A2A3 else None
    return b.emit(filling.TransposeOp, out=out, src=tile, tmp=scratch).out


@lowers(data.SetValidOp)
def _set_valid(b: Buffers, op: data.SetValidOp) -> SSAValue | Part:
    if isinstance(source := b.of.get(op.source, op.source), Part):
        return source._replace(valid=op.valid)
    view = b.view(source, valid=op.valid)
    if source in b.blanks and tile_spec(source).space is Space.Acc:
        b.blanks.add(view)
    return view


@lowers(data.FillPadOp)
def _fillpad(b: Buffers, op: data.FillPadOp) -> SSAValue:
    source = b.whole(op.source)
    if tile_spec(source).space is Space.Mat:
        return b.view(b.emit(filling.FillPadOp, out=source, src=source).out)
    padded = b.emit(descriptors.MakeTileOp, TileType(replace(tile_spec(source), pad=op.pad))).result
    return b.view(b.emit(filling.FillPadOp, out=padded, src=source).out, source.type)


@lowers(data.ValidDimOp)
def _valid_dim(b: Buffers, op: data.ValidDimOp) -> Index:
    return b.valid_of(b.of.get(op.source, op.source))[op.axis]


@lowers(data.ReadOp)
def _read(b: Buffers, op: data.ReadOp) -> SSAValue:
    return b.emit(element.GetValOp, container=b.whole(op.source), offset=op.offset).result


@lowers(data.WriteOp)
def _write(b: Buffers, op: data.WriteOp) -> None:
    b.blanks.discard(tile := b.whole(op.target))
    b.emit(element.SetValOp, container=tile, offset=op.offset, value=op.scalar)


@lowers(data.BlockIdxOp)
def _block_idx(b: Buffers, op: data.BlockIdxOp) -> Index:
    return b.add(b.argument(FIRST_BLOCK, INDEX), b.block())


@lowers(data.BlockNumOp)
def _block_num(b: Buffers, op: data.BlockNumOp) -> Index:
    return b.argument(ALL_BLOCKS, INDEX)
