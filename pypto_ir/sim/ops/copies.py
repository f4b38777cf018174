"""Semantics of `dialects.tile.transfer`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import mul

import numpy as np

from pypto_ir.dialects.tile.geometry import tile_pitch
from pypto_ir.dialects.tile.transfer import AtomicType, InitOutputOp, LoadOp, StoreOp, TransferOp
from pypto_ir.dialects.types import TilePad
from pypto_ir.sim.numerics import Array, stored_scalar
from pypto_ir.sim.ops.filling import pad_element
from pypto_ir.sim.ops.fixpipe import Scale, on_the_way
from pypto_ir.sim.ops.packing import checked_pitch
from pypto_ir.sim.semantics import Machine, Move, implements
from pypto_ir.sim.views import Area, TensorView, TileView
from pypto_ir.target import Layout, Space
from pypto_ir.target.layouts import BLOCK_BYTES, round_up

_ATOMIC_ADD = AtomicType.AtomicAdd  # an enum's attribute is slow to look up
_NO_PAD = TilePad.null
_OFFSETS = 2
"""Their place among the arguments of a load or a store."""
_ACC = Space.Acc


def window_of(op: TransferOp, tensor: TensorView, offsets: Sequence[int], tile: TileView) -> Area:
    if op.in_tiles:
        offsets = tuple(map(mul, offsets, op.extents))
    if op.paired is None:
        return tensor.window(offsets, op.axes, tile.valid, of_tile=True)
    if op.in_tiles and offsets[op.axes[op.paired] or 0]:
        cause = "load_tile is taken to count MX scales along K in pairs, but its page multiplies by the tile's size"
        tile.machine.warn("unsettled", f"{cause}; use load, whose offset counts pairs")
    return tensor.paired_window(offsets, op.axes, tile.valid, op.paired)


def _offer_slide(op: TransferOp, tensor: TensorView, tile: TileView, make: Callable[[Area], Move]) -> None:
    units = op.extents if op.in_tiles else (1,) * len(tensor.strides)
    if op.paired is None and (slide := tensor.slide(_OFFSETS, units, op.axes, tile.valid)):
        tile.machine.repeat(make, tile.valid_area, slide=slide)


@implements(LoadOp)
def load(machine: Machine, op: TransferOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    dst.valid_area.write(window_of(op, src, offsets, dst).read())
    if dst.spec.pad is not _NO_PAD and _pad_lines(dst):
        return
    if machine.recurs:
        _offer_slide(op, src, dst, lambda tile: tile.poke)


def _pad_lines(tile: TileView) -> bool:
    """A load writes whole blocks of UB, and fills the last one of each line with the pad. False if none has room."""
    spec, (rows, cols) = tile.spec, tile.valid
    if spec.space is not Space.Vec or spec.layout.is_fractal or spec.dtype.width < 8:
        return False
    block = BLOCK_BYTES // spec.dtype.nbytes()
    if spec.layout is Layout.ND and spec.cols > 1:
        corner, shape = (0, cols), (rows, min(round_up(cols, block), spec.cols) - cols)
    else:
        corner, shape = (rows, 0), (min(round_up(rows, block), spec.rows) - rows, cols)
    if all(shape):
        tile.area(*shape, *corner).write(np.tile(pad_element(spec.pad, spec.dtype), shape))
    return all(shape)


@implements(StoreOp)
def store(machine: Machine, op: StoreOp, dst: TensorView, src: TileView, offsets: Sequence[int], scale: Scale) -> None:
    if leaves_acc := src.spec.space is _ACC:
        checked_pitch(machine, src, src.valid, tile_pitch(src.spec, src.valid))
    values = on_the_way(op, src.read(), src.dtype, dst.dtype, scale)
    deposit(window_of(op, dst, offsets, src), values, op.atomic)
    if machine.recurs and not leaves_acc and op.atomic is not _ATOMIC_ADD:
        _offer_slide(op, dst, src, lambda tile: partial(_store_again, tile))


def _store_again(source: Area, window: Array) -> None:
    values = source.peek()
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
