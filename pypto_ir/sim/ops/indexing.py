"""Semantics of `dialects.tile.indexing`."""

import numpy as np

from pypto_ir.dialects.rules import ON_950
from pypto_ir.dialects.tile import indexing as ops
from pypto_ir.dialects.tile.reduction import REPEAT_BYTES
from pypto_ir.sim.numerics import Array, numpy_dtype
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES, round_up


def _unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _positions(idx: TileView, area: Area, indexed: TileView, last: int, noun: str = "index") -> Array:
    """The indices in `area`, none of which may pass `last`. The hardware takes them as unsigned."""
    given = area.read()
    positions = _unsigned(given).astype(np.intp)
    if positions.max(initial=0) > last:
        place = np.argwhere(positions > last)[0].tolist()
        raise Fault(
            "out-of-bounds",
            f"{noun} {given[tuple(place)]} at {place} of {idx.name} reaches outside {indexed.name}; "
            f"keep it from 0 to {last}",
        )
    return positions


def _size(view: TileView) -> int:
    return view.spec.rows * view.spec.cols


def _stretch(src: TileView, positions: Array, length: int, dtype: DType) -> tuple[Area, Array]:
    """The least stretch of `src` with `length` elements from each position, and the positions within it."""
    first = int(positions.min())
    return src.flat(first, int(positions.max()) + length - first, dtype), positions - first


def _check_in_place(machine: Machine, out: TileView, src: TileView, offsets: Array, width: int) -> None:
    """Report a gather that reads, at these byte offsets of `src`, what an earlier step of it has written.

    Each offset fills `width` columns of `out`.
    """
    size, (rows, cols) = out.dtype.nbytes(), out.valid
    lanes = REPEAT_BYTES // size
    row, col = np.divmod((offsets + (src.address - out.address)) // size, out.spec.cols)
    own_row, own_col = np.indices(offsets.shape)
    is_earlier = (row < own_row) | ((row == own_row) & (col // lanes < own_col * width // lanes))
    if (is_earlier & (row >= 0) & (row < rows) & (col < cols)).any():
        cause = f"the gather reads elements of {src.name} that it has already overwritten"
        machine.report("invalid", f"{cause}; give `out` a tile of its own")


@implements(ops.GatherOp)
def gather(
    machine: Machine, op: ops.GatherOp, out: TileView, src: TileView, idx: TileView, tmp: TileView | None
) -> None:
    if 0 in out.valid:
        return
    indices = idx.area(*out.valid)
    positions = _positions(idx, indices, src, _size(src) - 1)
    source, within = _stretch(src, positions, 1, src.dtype)
    if source.overlaps(out.valid_area):
        _check_in_place(machine, out, src, positions * src.dtype.nbytes(), 1)
    values = source.read()[0][within]
    clobber(machine, op, tmp, out)
    out.write(values)


def _comparable(src: TileView, thresholds: Array, on_950: bool) -> tuple[Array, Array]:
    if src.dtype is DType.FP32 and not on_950:
        return src.read(), thresholds.astype(np.int32).astype(np.float32)
    if src.dtype is DType.FP16:
        return src.read_widened(src.valid), thresholds.astype(np.int16)
    values = np.rint(src.read()).astype(np.int32) if src.dtype is DType.FP32 else src.read()
    return _unsigned(values), thresholds


@implements(ops.GatherMatchesOp)
def gather_matches(
    machine: Machine,
    op: ops.GatherMatchesOp,
    out: TileView,
    src: TileView,
    thresholds: TileView,
    counts: TileView,
    tmp: TileView,
) -> None:
    rows, on_950 = src.valid_rows, machine.target.name in ON_950
    keys = thresholds.flat(0, rows)
    matches = (np.equal if op.cmp_mode == ops.EQUAL else np.greater)(*_comparable(src, keys.read().T, on_950))
    found = matches.sum(axis=1, dtype=np.uint32)
    if (most := found.max(initial=0)) > out.spec.cols:
        raise Fault("out-of-bounds", f"a row has {most} matches, but {out.name} has {out.spec.cols} columns; widen it")
    step = 128 if src.dtype.width == 8 else 64  # the columns that the 950 compares at a time
    if on_950 and rows and src.dtype.width < 32 and src.valid_cols % step:
        cause = f"pto-isa compares {src.dtype} past the {src.valid_cols} valid columns of {src.name}, unlike its page"
        machine.warn("unsettled", f"{cause}; pad the rows with values that do not match")
    pitch = round_up(src.valid_cols, step) if on_950 else src.spec.cols
    clobber(machine, op, tmp, src)
    for row, chosen in enumerate(matches):
        positions = (np.flatnonzero(chosen) + row * pitch + op.offset).astype(np.uint32)
        out.area(1, len(positions), row).write(positions[None])
    counts.flat(0, rows).write((found * found.itemsize if on_950 else found)[None])


@implements(ops.GatherBlocksOp)
def gather_blocks(machine: Machine, op: ops.GatherBlocksOp, out: TileView, src: TileView, offsets: TileView) -> None:
    if 0 in out.valid:
        return
    rows, cols = out.valid
    area = offsets.area(rows, ops.blocks_in_row(cols, out.dtype))
    starts = _positions(offsets, area, src, src.spec.nbytes - BLOCK_BYTES, "byte offset")
    source, within = _stretch(src, starts, BLOCK_BYTES, DType.UINT8)
    if source.overlaps(out.valid_area):
        _check_in_place(machine, out, src, starts, BLOCK_BYTES // out.dtype.nbytes())
    blocks = source.read()[0][within[..., None] + np.arange(BLOCK_BYTES)]
    out.write(blocks.reshape(rows, -1).view(numpy_dtype(out.dtype))[:, :cols])


@implements(ops.GatherMaskOp)
def gather_mask(machine: Machine, op: ops.GatherMaskOp, out: TileView, src: TileView) -> None:
    first, step = ops.PATTERNS[op.pattern_mode]
    values = src.read()[:, first::step].copy()
    rows, cols = values.shape
    if src.dtype.width == 64 and rows > 1 and cols and cols != out.spec.cols // step:
        cause = f"upstream packs the rows of 64-bit data, but pto-isa puts them {out.spec.cols // step} elements apart"
        machine.warn("unsettled", f"{cause}; here they are packed, and both agree if `out` has {cols * step} columns")
    out.flat(0, values.size).write(values.reshape(1, -1))


@implements(ops.ScatterOp)
def scatter(machine: Machine, op: ops.ScatterOp, out: TileView, src: TileView, idx: TileView) -> None:
    result = np.zeros((1, _size(out)), numpy_dtype(out.dtype))
    positions = _positions(idx, idx.valid_area, out, result.size - 1)
    values = src.area(*idx.valid).read().ravel()
    result[0, positions.ravel()] = values
    if len(lost := positions.ravel()[_unsigned(result[0, positions.ravel()]) != _unsigned(values)]):
        cause = f"{idx.name} sends different values to index {lost[0]}, and the device may keep any of them"
        machine.warn("unsettled", f"{cause}; here the last stays, so make the indices distinct")
    out.flat(0, result.size).write(result)


@implements(ops.HistogramOp)
def histogram(machine: Machine, op: ops.HistogramOp, dst: TileView, src: TileView, idx: TileView) -> None:
    values, rows = src.read(), src.valid_rows
    chosen = values >> (src.dtype.width - 8) if op.is_msb else values & 0xFF
    bins = chosen + ops.BINS * np.arange(rows)[:, None]
    if not op.is_msb:
        if src.dtype is DType.UINT16:
            bins = bins[values >> 8 == idx.area(rows, 1).read()]
        else:
            bins = bins[values >> 8 == int.from_bytes(idx.area(3, 1).read().tobytes(), "big")]
    counts = np.bincount(bins.ravel(), minlength=rows * ops.BINS).reshape(rows, ops.BINS)
    dst.write(counts.cumsum(axis=1).astype(np.uint32))
