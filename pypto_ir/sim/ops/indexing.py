"""Semantics of `dialects.tile.indexing`."""

import numpy as np

from pypto_ir.dialects.tile import indexing as ops
from pypto_ir.sim.numerics import Array, numpy_dtype
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES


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


@implements(ops.GatherOp)
def gather(
    machine: Machine, op: ops.GatherOp, out: TileView, src: TileView, idx: TileView, tmp: TileView | None
) -> None:
    if 0 in out.valid:
        return
    indices = idx.area(*out.valid)
    source, positions = _stretch(src, _positions(idx, indices, src, _size(src) - 1), 1, src.dtype)
    values = source.read()[0][positions]
    if tmp is not None:
        tmp.poison(source, indices, out.valid_area)
    out.write(values)


def _comparable(src: TileView, thresholds: Array) -> tuple[Array, Array]:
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
    rows = src.valid_rows
    keys = thresholds.flat(0, rows)
    matches = (np.equal if op.cmp_mode == ops.EQUAL else np.greater)(*_comparable(src, keys.read().T))
    found = matches.sum(axis=1, dtype=np.uint32)
    if (most := found.max(initial=0)) > out.spec.cols:
        raise Fault("out-of-bounds", f"a row has {most} matches, but {out.name} has {out.spec.cols} columns; widen it")
    tally, shape = (counts.area(rows, 1), (rows, 1)) if op.counts_in_column() else (counts.flat(0, rows), (1, rows))
    tmp.poison(src.valid_area, keys, out.valid_area, counts.valid_area)
    for row, chosen in enumerate(matches):
        columns = (np.flatnonzero(chosen) + op.offset).astype(np.uint32)
        out.area(1, len(columns), row).write(columns[None])
    tally.write((found * found.itemsize).reshape(shape))


@implements(ops.GatherBlocksOp)
def gather_blocks(machine: Machine, op: ops.GatherBlocksOp, out: TileView, src: TileView, offsets: TileView) -> None:
    if 0 in out.valid:
        return
    rows, cols = out.valid
    area = offsets.area(rows, ops.blocks_in_row(cols, out.dtype))
    starts = _positions(offsets, area, src, src.spec.nbytes - BLOCK_BYTES, "byte offset")
    source, starts = _stretch(src, starts, BLOCK_BYTES, DType.UINT8)
    blocks = source.read()[0][starts[..., None] + np.arange(BLOCK_BYTES)]
    out.write(blocks.reshape(rows, -1).view(numpy_dtype(out.dtype))[:, :cols])


@implements(ops.GatherMaskOp)
def gather_mask(machine: Machine, op: ops.GatherMaskOp, out: TileView, src: TileView) -> None:
    first, step = ops.PATTERNS[op.pattern_mode]
    values = src.read()[:, first::step].copy()
    if op.packs_rows():
        out.flat(0, values.size).write(values.reshape(1, -1))
    else:
        out.write(values)


@implements(ops.ScatterOp)
def scatter(machine: Machine, op: ops.ScatterOp, out: TileView, src: TileView, idx: TileView) -> None:
    result = np.zeros((1, _size(out)), numpy_dtype(out.dtype))
    positions = _positions(idx, idx.valid_area, out, result.size - 1)
    result[0, positions.ravel()] = src.area(*idx.valid).read().ravel()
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
