"""Semantics of `dialects.tile.transfer` and `dialects.tile.movement`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import mul

import numpy as np

from pypto_ir.dialects.tile.copies import OutboundOp
from pypto_ir.dialects.tile.geometry import packed_pitch
from pypto_ir.dialects.tile.movement import AccToVecMode, InsertOp, MoveOp, TileCopyOp
from pypto_ir.dialects.tile.transfer import AtomicType, InitOutputOp, LoadOp, StoreOp, TransferOp
from pypto_ir.sim.numerics import Array, convert, narrow, stored_scalar, widen
from pypto_ir.sim.ops.arithmetic import relu
from pypto_ir.sim.ops.fixpipe import Scale, quantised
from pypto_ir.sim.semantics import Fault, Machine, Move, implements
from pypto_ir.sim.views import Area, TensorView, TileView
from pypto_ir.target import DType, Space
from pypto_ir.target.layouts import round_up

_SPLIT_COLUMNS = 32
"""DualModeSplitN pads the columns to a multiple of this before it halves them."""
_ATOMIC_ADD = AtomicType.AtomicAdd  # an enum's attribute is slow to look up
_OFFSETS = 2
"""Their place among the arguments of a load or a store."""
_FACTORS = frozenset({Space.Left, Space.Right})


def window_of(op: TransferOp, tensor: TensorView, offsets: Sequence[int], tile: TileView) -> Area:
    if op.in_tiles:
        offsets = tuple(map(mul, offsets, op.extents))
    if op.paired is None:
        return tensor.window(offsets, op.axes, tile.valid)
    return tensor.paired_window(offsets, op.axes, tile.valid, op.paired)


def _offer_slide(op: TransferOp, tensor: TensorView, tile: TileView, make: Callable[[Area], Move]) -> None:
    units = op.extents if op.in_tiles else (1,) * len(tensor.strides)
    if op.paired is None and (slide := tensor.slide(_OFFSETS, units, op.axes, tile.valid)):
        tile.machine.repeat(make, tile.valid_area, slide=slide)


def _on_the_way(op: OutboundOp, values: Array, source: DType, target: DType, scale: Scale) -> Array:
    """What a copy does to its data. Between dtypes of one size it only moves bits."""
    if op.relu_pre_mode is not None:
        values = narrow(relu(widen(values, source)), source)
    if scale is not None:
        return quantised(widen(values, source), scale, target)
    return values if source.width == target.width else convert(values, source, target)


@implements(LoadOp)
def load(machine: Machine, op: TransferOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    dst.valid_area.write(window_of(op, src, offsets, dst).read())
    if machine.recurs:
        _offer_slide(op, src, dst, lambda tile: tile.poke)


@implements(StoreOp)
def store(machine: Machine, op: StoreOp, dst: TensorView, src: TileView, offsets: Sequence[int], scale: Scale) -> None:
    values = _on_the_way(op, src.read(), src.dtype, dst.dtype, scale)
    deposit(window_of(op, dst, offsets, src), values, op.atomic)
    if machine.recurs and scale is None and op.atomic is not _ATOMIC_ADD:
        _offer_slide(op, dst, src, lambda tile: partial(_store_again, op, tile, dst.dtype))


def _store_again(op: StoreOp, source: Area, dtype: DType, window: Array) -> None:
    values = _on_the_way(op, source.peek(), source.dtype, dtype, None)
    window[...] = values if values.dtype is window.dtype else values.view(window.dtype)


def deposit(window: Area, values: Array, atomic: AtomicType) -> None:
    if atomic is _ATOMIC_ADD:
        window.add_atomically(values)
    else:
        window.write(values)


@implements(InitOutputOp)
def init_output(machine: Machine, op: InitOutputOp, dst: TensorView, offset: int, size: int, value: float) -> None:
    if size > 0:
        dst.flat(offset, size).write(np.broadcast_to(stored_scalar(value, dst.dtype), (1, size)))


def _take(
    op: TileCopyOp, dst: TileView, src: TileView, scale: Scale, rows: int, cols: int, row: int = 0, col: int = 0
) -> Array:
    """A rectangle of the source, as the destination receives it."""
    return _on_the_way(op, _source_area(src, rows, cols, row, col).read(), src.dtype, dst.dtype, scale)


def _source_area(src: TileView, rows: int, cols: int, row: int, col: int) -> Area:
    pitch, spec = None, src.spec
    if spec.space is Space.Acc:
        pitch = packed_pitch(spec.rows if 0 <= spec.valid[0] < spec.rows else src.valid_rows)
    return src.area(rows, cols, row, col, pitch=pitch)


@implements(InsertOp)
def insert(machine: Machine, op: TileCopyOp, dst: TileView, src: TileView, offset: Sequence[int], scale: Scale) -> None:
    (row, col), (rows, cols), spec = offset, src.valid, op.written_as
    if rows and cols and not (0 <= row <= spec.rows - rows and 0 <= col <= spec.cols - cols):
        raise Fault(
            "out-of-bounds",
            f"{rows}x{cols} elements at {list(offset)} do not fit {dst.name}, which is {spec.rows}x{spec.cols}; "
            "change the offset or the source's valid shape",
        )
    dst.area(rows, cols, row, col, seen_as=spec).write(_take(op, dst, src, scale, rows, cols))


@implements(MoveOp)
def move(
    machine: Machine, op: MoveOp, dst: TileView, src: TileView, offset: Sequence[int] | None, scale: Scale
) -> None:
    if offset is not None and op.inserts:
        insert(machine, op, dst, src, offset, scale)
        return
    row, col = offset or (0, 0)
    source, spec, mode = src.spec, op.written_as, op.acc_to_vec_mode
    if not (0 <= row < source.rows and 0 <= col < source.cols) and 0 not in dst.valid:
        raise Fault(
            "out-of-bounds",
            f"offset {[row, col]} is outside {src.name}, which is {source.rows}x{source.cols}; keep it inside",
        )
    if spec.space is Space.Scaling and src.dtype.width != dst.dtype.width:
        start = src.dtype.nbytes(col)
        nbytes = min(dst.dtype.nbytes(dst.valid_cols), source.nbytes - start)
        dst.flat(0, nbytes, DType.UINT8).write(src.flat(start, nbytes, DType.UINT8).read())
        return
    to_vector_core = source.space is Space.Acc and spec.space is Space.Vec
    if to_vector_core and mode in (AccToVecMode.DualModeSplitM, AccToVecMode.DualModeSplitN):
        _split(op, dst, src, scale, row, col)
        return
    rows, cols = _moved_shape(dst, src) if offset is None else _extracted_shape(op, dst, src, offset)
    if not spec.compact and spec.space in _FACTORS and rows and cols:
        rows, cols = spec.shape
    rows, cols = min(rows, source.rows - row, spec.rows), min(cols, source.cols - col, spec.cols)
    subblock = int(to_vector_core and mode is AccToVecMode.SingleModeVec1)
    area = dst.area(rows, cols, pitch=op.imposed_pitch(dst.valid_rows), subblock=subblock, seen_as=spec)
    if op.relu_pre_mode is not None or scale is not None or src.dtype.width != dst.dtype.width:
        area.write(_take(op, dst, src, scale, rows, cols, row, col))
        return
    origin = _source_area(src, rows, cols, row, col)
    origin.announce_read()
    area.announce_write()
    area.poke_from(origin)
    if machine.recurs:
        machine.repeat(lambda target, source: partial(target.poke_from, source), area, origin)


def _extracted_shape(op: MoveOp, dst: TileView, src: TileView, offset: Sequence[int]) -> tuple[int, int]:
    (row, col), (rows, cols), source = offset, dst.valid, src.spec
    if op.written_as.shape != dst.spec.shape:
        rows, cols = cols, rows
    if rows and cols and (row + rows > source.rows or col + cols > source.cols):
        raise Fault(
            "out-of-bounds",
            f"{rows}x{cols} elements at {list(offset)} reach past {src.name}, which is {source.rows}x{source.cols}; "
            "change the offset or the destination's valid shape",
        )
    return rows, cols


def _moved_shape(dst: TileView, src: TileView) -> tuple[int, int]:
    if src.spec.space is Space.Mat:
        return dst.valid
    if src.spec.space is dst.spec.space:
        return min(src.valid_rows, dst.valid_rows), min(src.valid_cols, dst.valid_cols)
    return src.valid


def _split(op: MoveOp, dst: TileView, src: TileView, scale: Scale, row: int, col: int) -> None:
    """Give each vector core one half of an Acc tile, padded as the hardware pads it."""
    rows, cols = src.valid_rows - row, src.valid_cols - col
    if op.acc_to_vec_mode is AccToVecMode.DualModeSplitM:
        rows = round_up(rows, 2) // 2
        corners = (row, col), (row + rows, col)
    else:
        cols = round_up(cols, _SPLIT_COLUMNS) // 2
        corners = (row, col), (row, col + cols)
    held_rows, held_cols = map(round_up, src.spec.shape, src.spec.fractal)
    for subblock, (top, left) in enumerate(corners):
        shape = min(rows, dst.spec.rows, held_rows - top), min(cols, dst.spec.cols, held_cols - left)
        dst.area(*shape, subblock=subblock).write(_take(op, dst, src, scale, *shape, top, left))
