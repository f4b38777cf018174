"""Fold the 64-bit integer arithmetic that decides control flow. xDSL folds no division, extreme or comparison."""

import operator
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.types import INDEX

SIGNED_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
"""The comparison for each signed predicate of `arith.cmpi`, in the order of their numbers."""


def wrapped(value: int) -> int:
    """Return the signed 64-bit integer with the same low bits. xDSL does not bound an `index` constant."""
    return (value + 2**63) % 2**64 - 2**63


def truncating_division(lhs: int, rhs: int) -> int:
    return abs(lhs) // abs(rhs) * (1 if (lhs < 0) == (rhs < 0) else -1)


INTEGER_OPS: dict[type[Operation], Callable[[int, int], int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.DivSIOp: truncating_division,
    arith.RemSIOp: lambda left, right: left - right * truncating_division(left, right),
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
}
_RIGHT_UNITS = {arith.AddiOp: 0, arith.SubiOp: 0, arith.MuliOp: 1, arith.DivSIOp: 1, arith.OrIOp: 0, arith.XOrIOp: 0}
_LEFT_UNITS = {arith.AddiOp: 0, arith.MuliOp: 1, arith.OrIOp: 0, arith.XOrIOp: 0}
_LOGIC = (arith.AndIOp, arith.OrIOp, arith.XOrIOp)


def integer_constant(value: int, kind: Attribute = INDEX) -> arith.ConstantOp:
    attribute = IntegerAttr(value, kind)  # type: ignore[call-overload]
    return arith.ConstantOp.create(result_types=[kind], properties={"value": attribute})


def _signed(value: Index) -> int | None:
    return None if (constant := constant_of(value)) is None else wrapped(constant)


def fold_binary(kind: type[Operation], left: Index, right: Index) -> Index | None:
    """Return the result of a 64-bit arith op, if it needs no op at run time."""
    first, second = _signed(left), _signed(right)
    if second == 0 and kind in (arith.DivSIOp, arith.RemSIOp):
        return None
    if first is not None and second is not None:
        return wrapped(INTEGER_OPS[kind](first, second))
    if 0 in (first, second) and kind in (arith.MuliOp, arith.AndIOp):
        return 0
    if second is not None and _RIGHT_UNITS.get(kind) == second:
        return left
    return right if first is not None and _LEFT_UNITS.get(kind) == first else None


class FoldIntegers(RewritePattern):
    """Replace integer arithmetic and comparisons whose result is known."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        kind, value = type(op), None
        if kind in INTEGER_OPS:
            result_type = op.results[0].type
            if result_type in (INDEX, i64) or (result_type == i1 and kind in _LOGIC):
                value = fold_binary(kind, *op.operands)
        elif isinstance(op, arith.CmpiOp):
            left, right, predicate = _signed(op.lhs), _signed(op.rhs), op.predicate.value.data
            if left is not None and right is not None and predicate < len(SIGNED_COMPARISONS):
                value = int(SIGNED_COMPARISONS[predicate](left, right))
        if isinstance(value, SSAValue):
            rewriter.replace(op, (), [value])
        elif value is not None:
            rewriter.replace(op, integer_constant(value, op.results[0].type))
