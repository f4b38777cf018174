"""The ops that gather, scatter and sort."""

from __future__ import annotations

from pypto_ir.dialects.tile.indexing import PATTERNS
from pypto_ir.dialects.tile.selection import CompareMode
from pypto_ir.dialects.value import compute
from pypto_ir.dialects.value.types import flat_shape, is_value, value_spec
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.terms import MaskPattern
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Value, describe
from pypto_ir.target import DType


def _pattern(value: Value) -> int:
    number = value.value if isinstance(value, MaskPattern) else value
    if type(number) is not int or number not in PATTERNS:
        raise Refusal(f"`mask_pattern` is {describe(value)}; pass one such as pl.tile.MaskPattern.P0101")
    return number


@INCORE("gather", "gather_mask")
def gather(
    tr: InCoreTranslator,
    input: Value,
    dim: Value = None,
    index: Value = None,
    *,
    mask_pattern: Value = None,
    output_dtype: Value = None,
) -> Value:
    """Gather along `dim`, by a pattern of columns, or by the flat offsets of `gather(tile, offsets, tmp)`."""
    source = tr.as_tile(input)
    if mask_pattern is not None or isinstance(dim, MaskPattern):
        taken = tr.tile(compute.GatherColumnsOp, source=source, pattern=_pattern(mask_pattern or dim))
        return taken if output_dtype is None else tr.apply("reinterpret_view", taken, output_dtype)
    if is_value(dim) or dim is None:
        return tr.tile(compute.GatherOp, source=source, positions=tr.as_tile(index if dim is None else dim))
    rank = len(value_spec(source).shape)
    if dim not in (-1, rank - 1) and (rank != 2 or dim not in (0, -2)):
        raise Refusal(f"`dim` is {describe(dim)}; gather along the last axis, or along either axis of a matrix")
    return tr.tile(compute.GatherOp, source=source, positions=tr.as_tile(index), axis=int(dim in (-1, rank - 1)))


@INCORE("scatter", "scatter_mask")
def scatter(
    tr: InCoreTranslator, input: Value, *others: Value, mask_pattern: Value = None, dst: Value = None, **more: Value
) -> Value:
    """Spread a tile over every second or fourth column of `dst`."""
    if mask_pattern is None or dst is None or others or more:
        raise Refusal("only the form with mask_pattern= and dst= is supported; use that, or pl.write")
    (first, step), source, target = PATTERNS[_pattern(mask_pattern)], tr.as_tile(input), tr.as_tile(dst)
    rows, cols = flat_shape(target)
    if flat_shape(source) != (rows, cols // step):
        raise Refusal(f"`dst` is {[rows, cols]}; give the source the shape {[rows, cols // step]}")
    columns = tr.apply(
        "col_expand", tr.apply("create_tile", (rows, cols), DType.INT32), tr.apply("arange", 0, (1, cols))
    )
    origins = tr.apply("shr", columns, step.bit_length() - 1)
    phases = tr.apply("sub", columns, tr.apply("mul", origins, step))
    spread = tr.tile(compute.GatherOp, source=source, positions=origins, axis=1)
    return tr.tile(compute.SelectOp, mode=CompareMode.EQ, lhs=phases, rhs=first, chosen=spread, otherwise=target)


@INCORE("sort32")
def sort32(tr: InCoreTranslator, src: Value, idx: Value) -> Value:
    return tr.tile(compute.Sort32Op, source=tr.as_tile(src), positions=tr.as_tile(idx))


@INCORE("mrgsort")
def mrgsort(tr: InCoreTranslator, *lists: Value, block_len: Value = None, tmp: Value = None) -> Value:
    return tr.tile(compute.MergeOp, lists=tuple(map(tr.as_tile, lists)), block_len=block_len)
