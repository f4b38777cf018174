"""Semantics of `dialects.tile.sorting`. A record is held as one uint64, with its index in the upper half."""

from itertools import pairwise

import numpy as np

from pypto_ir.dialects.tile import sorting as ops
from pypto_ir.sim.numerics import Array, numpy_dtype
from pypto_ir.sim.ops.arithmetic import holds_nan
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType
from pypto_ir.target.layouts import round_up


def _order(records: Array, dtype: DType) -> Array:
    """What sorts the last axis. NaN comes last."""
    values = records.view(numpy_dtype(dtype))[..., :: ops.record_cols(dtype)]
    return np.lexsort((records >> 32, -values.astype(np.float32)))


def _merge_order(records: Array, ends: list[int], dtype: DType) -> Array:
    """What merges the lists that lie along the last axis up to each of `ends`.

    A merge takes no record before those ahead of it in its list, so unsorted input stays unsorted, as on the device.
    """
    turns = _order(records, dtype).argsort()
    for start, stop in pairwise([0, *ends]):
        turns[..., start:stop] = np.maximum.accumulate(turns[..., start:stop], axis=-1)
    return turns.argsort(kind="stable")


def _warn_of_nan(machine: Machine, source: TileView, step: int) -> None:
    """Warn if the values, which lie in every `step`-th column, include a NaN."""
    if holds_nan(source, slice(None, None, step)):
        cause = f"{source.name} holds a NaN, whose place in the device's order is not defined"
        machine.warn("unsettled", f"{cause}; here it sorts last, so replace it with -inf first")


@implements(ops.Sort32Op)
def sort32(
    machine: Machine, op: ops.Sort32Op, dst: TileView, src: TileView, idx: TileView, tmp: TileView | None
) -> None:
    rows, cols = min(src.valid_rows, dst.valid_rows), src.valid_cols
    if 0 in (rows, cols):
        return
    kind, width = numpy_dtype(src.dtype), ops.record_cols(src.dtype)
    if cols % ops.GROUP and tmp is None:
        raise Fault("invalid", f"{cols} valid columns are not a multiple of {ops.GROUP}; pass `tmp`")
    if cols * width > dst.spec.cols:
        message = f"{cols} records do not fit the {dst.spec.cols} columns of {dst.name}; give it {width} for each"
        raise Fault("out-of-bounds", message)
    indices = idx.area(rows if idx.valid_rows > 1 else 1, cols)
    records = np.zeros((rows, round_up(cols, ops.GROUP)), np.uint64)
    value_field, index_field = records.view(kind)[:, ::width], records.view(np.uint32)[:, 1::2]
    value_field[:, :cols], index_field[:, :cols] = src.area(rows, cols).read(), indices.read()
    _warn_of_nan(machine, src, 1)
    # The filling goes behind the last run once that is sorted, so that it never displaces a NaN.
    value_field[:, cols:], index_field[:, cols:] = np.nan, np.iinfo(np.uint32).max
    runs = records.reshape(-1, ops.GROUP)
    runs[...] = np.take_along_axis(runs, _order(runs, src.dtype), -1)
    value_field[:, cols:] = -np.inf
    result = records.view(kind)
    clobber(machine, op, tmp, src)
    # Filling that passes the columns of `dst` is overwritten by the next row, so only the last row's stays.
    dst.write(result[:, : dst.spec.cols])
    if (beyond := result[-1:, dst.spec.cols :]).size:
        dst.flat(rows * dst.spec.cols, beyond.size).write(beyond)


@implements(ops.MergeBlocksOp)
def merge_blocks(machine: Machine, op: ops.MergeBlocksOp, dst: TileView, src: TileView) -> None:
    if 0 in src.valid:
        return
    merges, rest = divmod(src.valid_cols, ops.WAYS * op.block_len)
    if rest or merges > ops.MOST_MERGES:
        raise Fault(
            "invalid",
            f"the {src.valid_cols} valid columns of {src.name} are not 1 to {ops.MOST_MERGES} times "
            f"{ops.WAYS} blocks of {op.block_len}; change the valid shape or block_len",
        )
    records = src.read().view(np.uint64).reshape(merges, -1)
    _warn_of_nan(machine, src, ops.record_cols(src.dtype))
    length = records.shape[1] // ops.WAYS
    order = _merge_order(records, [length * (way + 1) for way in range(ops.WAYS)], src.dtype)
    dst.write(np.take_along_axis(records, order, -1).reshape(1, -1).view(numpy_dtype(dst.dtype)))


def _records(source: TileView) -> Array:
    width = ops.record_cols(source.dtype)
    if source.valid_cols % width or source.valid_cols > width * ops.LONGEST_LIST:
        raise Fault(
            "invalid",
            f"the {source.valid_cols} valid columns of {source.name} are not up to {ops.LONGEST_LIST} whole records; "
            f"use a multiple of {width}",
        )
    return source.read().ravel().view(np.uint64)


@implements(ops.MergeListsOp)
def merge_lists(
    machine: Machine,
    op: ops.MergeListsOp,
    src0: TileView,
    src1: TileView,
    dst: TileView,
    tmp: TileView,
    *others: TileView | None,
) -> None:
    sources = [source for source in (src0, src1, *others) if source is not None and 0 not in source.valid]
    if not sources or 0 in dst.valid:
        return
    lists = [_records(source) for source in sources]
    for source in sources:
        _warn_of_nan(machine, source, ops.record_cols(source.dtype))
    records, ends = np.concatenate(lists), np.cumsum([len(items) for items in lists])
    order = _merge_order(records, ends.tolist(), dst.dtype)
    if op.exhausted:
        order = order[: np.isin(order, ends - 1).argmax() + 1]
    merged = records[order].view(numpy_dtype(dst.dtype))[None]
    area = tmp.flat(0, merged.size)
    if merged.size > tmp.valid_cols and any(area.overlaps(source.valid_area) for source in sources):
        cause = f"the merge has {merged.size} columns, so it runs past {tmp.name} into a list that it reads"
        machine.report("invalid", f"{cause}; make `tmp` as long as all the lists together")
    area.write(merged)
    dst.write(tmp.flat(0, dst.valid_cols).peek().copy())
