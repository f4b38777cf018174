"""`maximum` and `minimum`, whose one signature serves an elementwise op and, with a `dim`, a reduction."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pypto_ir.dialects.tile.elementwise import BinaryOp, MaximumOp, MinimumOp
from pypto_ir.dialects.tile.reduction import ReduceMaxOp, ReduceMinOp, ReduceOp
from pypto_ir.frontend.binding import create_from
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Value

if TYPE_CHECKING:
    from pypto_ir.frontend.translator import Translator


def _extremum(
    pairwise: type[BinaryOp],
    fold: type[ReduceOp],
    tr: Translator,
    out: Value,
    lhs: Value,
    rhs: Value,
    dim: Value = None,
) -> None:
    """Compute elementwise if there is no `dim`. With one, reduce `lhs`, using `rhs` as the scratch tile."""
    if dim is None:
        create_from(tr.builder, pairwise, out=out, lhs=lhs, rhs=rhs)
    else:
        create_from(tr.builder, fold, out=out, src=lhs, tmp=rhs, dim=dim)


builtin("maximum")(partial(_extremum, MaximumOp, ReduceMaxOp))
builtin("minimum")(partial(_extremum, MinimumOp, ReduceMinOp))
