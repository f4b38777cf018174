"""Lowers the ops of the vector unit. Each makes a tile for its result, and emits a destination-first instruction."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.dialects.tile import elementwise, filling, indexing, reduction, selection, sorting
from pypto_ir.dialects.tile.conversions import saturates
from pypto_ir.dialects.types import TileType, dtype_of
from pypto_ir.dialects.value import compute
from pypto_ir.dialects.value.types import value_spec
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import Buffers, lowers, shape_of
from pypto_ir.passes.lower_value.bufferize_tiles.casts import cast_chain
from pypto_ir.passes.lower_value.bufferize_tiles.movement import flipped, handed_over, reshaped, result_tile, sliced
from pypto_ir.target import DType, Space
from pypto_ir.target.layouts import BLOCK_BYTES, round_up


def _is_column(tile: SSAValue) -> bool:
    """Tell whether a tile is column-major. Ops that need rows then work on its transpose, which has the same bytes."""
    rows, cols = shape_of(tile)
    return cols == 1 < rows


def _written(b: Buffers, kind: Any, out: SSAValue, **arguments: Any) -> SSAValue:
    b.emit(kind, out=out, **arguments)
    return out


@lowers(compute.UnaryOp)
def _unary(b: Buffers, op: compute.UnaryOp) -> SSAValue:
    return _written(b, op.KINDS[op.kind], b.like(src := b.whole(op.source)), src=src)


@lowers(compute.BinaryOp)
def _binary(b: Buffers, op: compute.BinaryOp) -> SSAValue:
    kind, lhs = op.KINDS[op.kind], b.whole(op.lhs)
    extra = {"tmp": b.scratch(kind, lhs)} if kind is elementwise.XorOp else {}
    return _written(b, kind, b.like(lhs), lhs=lhs, rhs=b.whole(op.rhs), **extra)


@lowers(compute.PartialOp)
def _partial(b: Buffers, op: compute.PartialOp) -> SSAValue:
    lhs, rhs = b.whole(op.lhs), b.whole(op.rhs)
    out = result_tile(b, op.result, tuple(map(b.max, b.valid_of(lhs), b.valid_of(rhs))))
    return _written(b, op.KINDS[op.kind], out, src0=lhs, src1=rhs)


@lowers(compute.ReduceOp)
def _reduce(b: Buffers, op: compute.ReduceOp) -> SSAValue:
    kind, src, dim = op.KINDS[op.kind], b.whole(op.source), op.dim
    if is_column := _is_column(src):
        src, dim = flipped(b, src), 1 - dim
    (rows, cols), (valid_rows, valid_cols) = shape_of(src), b.valid_of(src)
    shape, valid = ((1, cols), (1, valid_cols)) if dim else ((rows, 1), (valid_rows, 1))
    out = b.new(shape, value_spec(op.result).dtype, valid=valid)
    b.emit(kind, out=out, src=src, tmp=b.scratch(kind, src, dim=dim), dim=dim)
    return flipped(b, out) if is_column else out


@lowers(compute.ExpandOp)
def _expand(b: Buffers, op: compute.ExpandOp) -> SSAValue:
    return _expanded(b, op.KINDS[op.kind], op.dim, b.whole(op.source), b.whole(op.line))


def _expanded(b: Buffers, kind: Any, dim: int, src: SSAValue, line: SSAValue) -> SSAValue:
    if not dim and shape_of(line)[1] > 1:  # the device repeats 32 bytes of each row, and only the first column counts
        width, rows = BLOCK_BYTES // dtype_of(line).nbytes(), b.valid_of(src)[0]
        if _is_column(src):
            line = sliced(b, line, shape_of(src), (0, 0))
        else:
            blocks = b.new((shape_of(line)[0], width), dtype_of(line), valid=(rows, width))
            line = _written(b, reduction.BroadcastOp, blocks, src=line, dim=0)
    if _is_column(src):
        return flipped(b, _expanded(b, kind, 1 - dim, flipped(b, src), flipped(b, line)))
    return _written(b, kind, b.like(src), src=src, scalar=line, dim=dim)


@lowers(compute.BroadcastOp)
def _broadcast(b: Buffers, op: compute.BroadcastOp) -> SSAValue:
    like, line, dim = b.whole(op.like), b.whole(op.line), op.dim
    shape, valid = shape_of(like), b.valid_of(like)
    if not _is_column(like):
        return _written(b, reduction.BroadcastOp, b.new(shape, dtype_of(line), valid=valid), src=line, dim=dim)
    first = flipped(b, line if dim or _is_column(line) else sliced(b, line, shape, (0, 0)))
    out = b.new(shape[::-1], dtype_of(line), valid=valid[::-1])
    return flipped(b, _written(b, reduction.BroadcastOp, out, src=first, dim=1 - dim))


@lowers(compute.CastOp)
def _cast(b: Buffers, op: compute.CastOp) -> SSAValue:
    tile, (_, dtype, space) = b.whole(op.source), value_spec(op.result)
    if space is Space.Mat:
        return handed_over(b, op.source, dtype, space)
    for hop in cast_chain(b.target, dtype_of(tile), dtype) or [dtype]:
        overrides = hop is dtype and op.saturate != saturates(dtype_of(tile), hop)
        saturate = op.saturate if overrides else None
        tile = _written(b, elementwise.CastOp, b.like(tile, hop), src=tile, mode=op.mode, saturate=saturate)
    return tile


@lowers(compute.SelectOp)
def _select(b: Buffers, op: compute.SelectOp) -> SSAValue:
    operands = [b.whole(it) for it in op.operands]
    if is_column := _is_column(operands[0]):
        operands = [flipped(b, it) if isinstance(it.type, TileType) else it for it in operands]
    lhs, rhs, chosen, otherwise = operands
    (rows, cols), valid = shape_of(lhs), b.valid_of(lhs)
    mask = b.new((rows, round_up(-(-cols // 8), BLOCK_BYTES)), DType.UINT8)
    b.emit(selection.CompareOp, out=mask, lhs=lhs, rhs=rhs, mode=op.mode)
    out = b.new((rows, cols), dtype_of(chosen), valid=valid)
    b.emit(selection.SelectOp, out=out, mask=mask, lhs=chosen, rhs=otherwise, tmp=b.scratch(selection.SelectOp, out))
    return flipped(b, out) if is_column else out


def _counting(b: Buffers, count: int, step: int, valid: Any) -> SSAValue:
    """Return a row that counts from zero by `step`."""
    row = b.new((1, round_up(count, BLOCK_BYTES // 4)), DType.INT32, valid=(1, valid))
    b.emit(filling.FillIndexOp, out=row, start=0)
    return row if step == 1 else _written(b, elementwise.MulOp, b.like(row), lhs=row, rhs=b.value(step))


@lowers(compute.GatherOp)
def _gather(b: Buffers, op: compute.GatherOp) -> SSAValue:
    src, idx = b.whole(op.source), b.whole(op.positions)
    if dtype_of(idx) is DType.UINT32:
        idx = reshaped(b, idx, shape_of(idx), DType.INT32)
    elif dtype_of(idx) is not DType.INT32:
        for hop in cast_chain(b.target, dtype_of(idx), DType.INT32):
            idx = _written(b, elementwise.CastOp, b.like(idx, hop), src=idx)
    (rows, cols), (valid_rows, valid_cols), pitch = shape_of(idx), b.valid_of(idx), shape_of(src)[1]
    if op.axis == 1 and rows > 1:
        starts = b.view(
            _counting(b, rows, pitch, valid_rows), b.type_for((rows, 1), DType.INT32, Space.Vec), (valid_rows, 1)
        )
        idx = _expanded(b, reduction.ExpandAddOp, 0, idx, starts)
    elif op.axis == 0:
        scaled = _written(b, elementwise.MulOp, b.like(idx), lhs=idx, rhs=b.value(pitch))
        idx = _expanded(b, reduction.ExpandAddOp, 1, scaled, _counting(b, cols, 1, valid_cols))
    if is_column := _is_column(idx):
        idx = flipped(b, idx)
    out, src = b.like(idx, dtype_of(src)), flipped(b, src) if _is_column(src) else src
    b.emit(indexing.GatherOp, out=out, src=src, idx=idx, tmp=b.scratch(indexing.GatherOp, out, DType.INT32))
    return flipped(b, out) if is_column else out


@lowers(compute.GatherColumnsOp)
def _gather_columns(b: Buffers, op: compute.GatherColumnsOp) -> SSAValue:
    src, (first, step) = b.whole(op.source), indexing.PATTERNS[op.pattern]
    (rows, cols), shape = b.valid_of(src), shape_of(src)
    out = result_tile(b, op.result, (rows, b.div(b.add(cols, step - 1 - first), step)))
    # The instruction packs its rows end to end, so it has to take whole ones.
    whole = src if shape[0] == 1 else b.with_valid(src, (rows, shape[1]))
    return _written(b, indexing.GatherMaskOp, out, src=whole, pattern_mode=op.pattern)


@lowers(compute.Sort32Op)
def _sort32(b: Buffers, op: compute.Sort32Op) -> SSAValue:
    src, idx = b.whole(op.source), b.whole(op.positions)
    if dtype_of(idx) is DType.INT32:
        idx = reshaped(b, idx, shape_of(idx), DType.UINT32)
    rows, cols = b.valid_of(src)
    out = result_tile(b, op.result, (rows, b.mul(cols, sorting.record_cols(dtype_of(src)))))
    has_whole_runs = isinstance(cols, int) and cols % sorting.GROUP == 0
    b.emit(
        sorting.Sort32Op, dst=out, src=src, idx=idx, tmp=None if has_whole_runs else b.scratch(sorting.Sort32Op, src)
    )
    return out


@lowers(compute.MergeOp)
def _merge(b: Buffers, op: compute.MergeOp) -> SSAValue:
    lists = [b.whole(it) for it in op.lists]
    if op.block_len is not None:
        return b.emit(sorting.MergeBlocksOp, dst=b.like(lists[0]), src=lists[0], block_len=op.block_len).dst
    length = b.valid_of(lists[0])[1]
    for tile in lists[1:]:
        length = b.add(length, b.valid_of(tile)[1])
    out, scratch = result_tile(b, op.result, (1, length)), result_tile(b, op.result)
    b.emit(sorting.MergeListsOp, None, dst=out, tmp=scratch, **{f"src{at}": it for at, it in enumerate(lists)})
    return out
