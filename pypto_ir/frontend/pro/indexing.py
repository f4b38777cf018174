"""The built-in that chooses between the two gathers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pypto_ir.diagnostics import warn
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.tile.indexing import EQUAL, GatherMatchesOp, GatherOp
from pypto_ir.frontend.binding import create_from
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Refusal, Value, constant

if TYPE_CHECKING:
    from pypto_ir.frontend.translator import Translator


@builtin("gather")
def gather(
    tr: Translator,
    out: Value,
    src: Value,
    indices_or_k_value: Value = None,
    tmp_or_cdst: Value = None,
    tmp: Value = None,
    *,
    cmp_mode: Value = None,
    offset: Value = 0,
    idx: Value = None,
) -> None:
    """Call `tile.gather` with three or four tiles, or `tile.gather_matches` with five and `cmp_mode`.

    `idx` is the older name of the third tile. Only `tile.gather_matches` uses `offset`.
    """
    if (idx is None) == (indices_or_k_value is None):
        raise Refusal("the indices are missing or given twice; pass them as the third tile")
    third = indices_or_k_value if idx is None else idx
    if tmp is not None and tmp_or_cdst is not None:
        tiles = {"out": out, "src": src, "thresholds": third, "counts": tmp_or_cdst, "tmp": tmp}
        create_from(tr.builder, GatherMatchesOp, **tiles, cmp_mode=cmp_mode, offset=offset)
        return
    # Older kernels pass 0 for no comparison.
    if constant(cmp_mode, "`cmp_mode`") not in (None, EQUAL):
        raise Refusal("a comparison takes five tiles; pass (out, src, thresholds, counts, tmp)")
    op = create_from(tr.builder, GatherOp, out=out, src=src, idx=third, tmp=tmp_or_cdst if tmp is None else tmp)
    if constant(offset, "`offset`") != 0:
        cause = "upstream's editions disagree on whether `offset` applies to a gather by index"
        warn("unsettled", f"{cause}; here it does not, as in the later one, so add it to the indices", source_of(op))
