"""Semantics of `dialects.tile.transfer`."""

from collections.abc import Sequence
from operator import mul

import numpy as np

from pypto_ir.dialects.tile.geometry import tile_pitch
from pypto_ir.dialects.tile.transfer import AtomicType, InitOutputOp, LoadOp, StoreOp, TransferOp
from pypto_ir.dialects.types import TilePad
from pypto_ir.sim.engine.shadows import OUTSIDE
from pypto_ir.sim.numerics import Array, stored_scalar
from pypto_ir.sim.ops.filling import pad_element
from pypto_ir.sim.ops.fixpipe import Scale, on_the_way
from pypto_ir.sim.ops.packing import checked_pitch
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import Area, TensorView, TileView
from pypto_ir.sim.views.tensors import StrayWindow
from pypto_ir.target import Layout, Space
from pypto_ir.target.layouts import BLOCK_BYTES, round_up

_ATOMIC_ADD = AtomicType.AtomicAdd  # an enum's attribute is slow to look up
_NO_PAD = TilePad.null
_ACC = Space.Acc


def _corner(op: TransferOp, offsets: Sequence[int]) -> Sequence[int]:
    return tuple(map(mul, offsets, op.extents)) if op.in_tiles else offsets


def window_of(op: TransferOp, tensor: TensorView, offsets: Sequence[int], tile: TileView) -> Area:
    offsets = _corner(op, offsets)
    if op.paired is None:
        return tensor.window(offsets, op.axes, tile.valid, of_tile=True)
    if op.in_tiles and offsets[op.axes[op.paired] or 0]:
        cause = "load_tile is taken to count MX scales along K in pairs, but its page multiplies by the tile's size"
        tile.machine.warn("unsettled", f"{cause}; use load, whose offset counts pairs")
    return tensor.paired_window(offsets, op.axes, tile.valid, op.paired)


@implements(LoadOp, varying=("offsets",))
def load(machine: Machine, op: TransferOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    fetch(op, dst, src, offsets)
    if dst.spec.pad is not _NO_PAD:
        _pad_lines(dst)


def fetch(op: TransferOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    """Copy a window into a tile. What lies outside the tensor is not read, and is undefined in the tile."""
    try:
        dst.valid_area.write(window_of(op, src, offsets, dst).read())
    except StrayWindow as stray:
        dst.machine.warn(stray.kind, stray.message)
        dst.valid_area.undefine(OUTSIDE)
        for row, col, part in src.parts_inside(_corner(op, offsets), op.axes, dst.valid, op.paired):
            rows, cols = (values := part.read()).shape
            dst.area(rows, cols, row, col).write(values)


def _pad_lines(tile: TileView) -> None:
    """A load writes whole blocks of UB, and fills the last one of each line with the pad."""
    spec, (rows, cols) = tile.spec, tile.valid
    if spec.space is not Space.Vec or spec.layout.is_fractal or spec.dtype.width < 8:
        return
    block = BLOCK_BYTES // spec.dtype.nbytes()
    if spec.layout is Layout.ND and spec.cols > 1:
        corner, shape = (0, cols), (rows, min(round_up(cols, block), spec.cols) - cols)
    else:
        corner, shape = (rows, 0), (min(round_up(rows, block), spec.rows) - rows, cols)
    if all(shape):
        tile.area(*shape, *corner).write(np.tile(pad_element(spec.pad, spec.dtype), shape))


@implements(StoreOp, varying=("offsets",))
def store(machine: Machine, op: StoreOp, dst: TensorView, src: TileView, offsets: Sequence[int], scale: Scale) -> None:
    if src.spec.space is _ACC:
        checked_pitch(machine, src, src.valid, tile_pitch(src.spec, src.valid))
    values = on_the_way(op, src.read(), src.dtype, dst.dtype, scale)
    deposit(window_of(op, dst, offsets, src), values, op.atomic)


def deposit(window: Area, values: Array, atomic: AtomicType) -> None:
    if atomic is _ATOMIC_ADD:
        window.add_atomically(values)
    else:
        window.write(values)


@implements(InitOutputOp)
def init_output(machine: Machine, op: InitOutputOp, dst: TensorView, offset: int, size: int, value: float) -> None:
    if size > 0:
        dst.flat(offset, size).write(np.broadcast_to(stored_scalar(value, dst.dtype), (1, size)))
