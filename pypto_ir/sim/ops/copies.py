"""Semantics of `dialects.tile.transfer`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import mul

import numpy as np

from pypto_ir.dialects.tile.geometry import tile_pitch
from pypto_ir.dialects.tile.transfer import AtomicType, InitOutputOp, LoadOp, StoreOp, TransferOp
from pypto_ir.sim.numerics import Array, stored_scalar
from pypto_ir.sim.ops.fixpipe import Scale, on_the_way
from pypto_ir.sim.ops.packing import checked_pitch
from pypto_ir.sim.semantics import Machine, Move, implements
from pypto_ir.sim.views import Area, TensorView, TileView
from pypto_ir.target import Space

_ATOMIC_ADD = AtomicType.AtomicAdd  # an enum's attribute is slow to look up
_OFFSETS = 2
"""Their place among the arguments of a load or a store."""
_ACC = Space.Acc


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


@implements(LoadOp)
def load(machine: Machine, op: TransferOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    dst.valid_area.write(window_of(op, src, offsets, dst).read())
    if machine.recurs:
        _offer_slide(op, src, dst, lambda tile: tile.poke)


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
