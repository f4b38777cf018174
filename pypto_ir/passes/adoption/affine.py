"""Lower scalar `affine` ops to `arith` and `scf`.

xDSL's `lower-affine` covers neither min, max and if nor bounds with operands, and its `mod` can be negative.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import affine, arith, scf
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from pypto_ir.dialects.affine import IfOp, MaxOp
from pypto_ir.dialects.locations import refuse
from pypto_ir.passes.adoption.scalars import ScalarBuilder
from pypto_ir.passes.support.editing import replace, substitute, take_body

_PREDICATES = {">=": "sge", "<=": "sle", "==": "eq"}


def lower_affine(ops: Sequence[Operation]) -> None:
    for op in ops:
        if isinstance(op, affine.ApplyOp | affine.MinOp | MaxOp):
            replace(op, [_extreme(op, op.map.data, op.operands, greatest=isinstance(op, MaxOp))])
        elif isinstance(op, affine.ForOp):
            _lower_for(op)
        elif isinstance(op, affine.IfOp | IfOp):
            _lower_if(op)


def _extreme(op: Operation, mapping: AffineMap, operands: Sequence[SSAValue], *, greatest: bool) -> SSAValue:
    if not mapping.results:
        raise refuse(op, f"the map of this {op.name} has no result; give it one")
    emit, pick = ScalarBuilder(op), arith.MaxSIOp if greatest else arith.MinSIOp
    values = [_expand(emit, it, operands[: mapping.num_dims], operands[mapping.num_dims :]) for it in mapping.results]
    return reduce(lambda left, right: emit(pick(left, right)), values)


def _expand(emit: ScalarBuilder, term: AffineExpr, dims: Sequence[SSAValue], symbols: Sequence[SSAValue]) -> SSAValue:
    if isinstance(term, AffineConstantExpr):
        return emit.integer(term.value)
    if isinstance(term, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(term, AffineDimExpr) else symbols)[term.position]
    assert isinstance(term, AffineBinaryOpExpr)
    left, right = (_expand(emit, side, dims, symbols) for side in (term.lhs, term.rhs))
    # An affine divisor is positive.
    match term.kind:
        case AffineBinaryOpKind.Add:
            return emit(arith.AddiOp(left, right))
        case AffineBinaryOpKind.Mul:
            return emit(arith.MuliOp(left, right))
        case AffineBinaryOpKind.Mod:
            return emit(arith.RemSIOp(emit(arith.AddiOp(emit(arith.RemSIOp(left, right)), right)), right))
        case AffineBinaryOpKind.CeilDiv:
            left = emit(arith.AddiOp(left, emit(arith.SubiOp(right, emit.integer(1)))))
    return emit(arith.FloorDivSIOp(left, right))


def _replace_yields(op: Operation) -> None:
    """Replace `affine.yield` by `scf.yield`, and check the regions, which xDSL's verifier does not."""
    for region in op.regions:
        for block in region.blocks:
            last = block.last_op
            if len(region.blocks) > 1 or not isinstance(last, affine.YieldOp) or last.operand_types != op.result_types:
                raise refuse(op, f"a region of this {op.name} is malformed; use one block that yields its results")
            substitute(last, scf.YieldOp(*last.operands))


def _lower_for(op: affine.ForOp) -> None:
    if op.step.value.data < 1:
        raise refuse(op, f"affine.for cannot step by {op.step.value.data}; use a positive step")
    _replace_yields(op)
    start = _extreme(op, op.lowerBoundMap.data, op.lowerBoundOperands, greatest=True)
    stop = _extreme(op, op.upperBoundMap.data, op.upperBoundOperands, greatest=False)
    substitute(op, scf.ForOp(start, stop, ScalarBuilder(op).integer(op.step.value.data), op.inits, take_body(op)))


def _lower_if(op: affine.IfOp | IfOp) -> None:
    emit, condition = ScalarBuilder(op), op.condition.data
    if len(op.args) != (count := condition.num_dims + condition.num_symbols):
        raise refuse(op, f"this affine.if has {len(op.args)} operands; give one for each of its set's {count} inputs")
    if op.results and not op.else_region.blocks:
        raise refuse(op, "this affine.if has results but no else region; add one")
    _replace_yields(op)
    dims, symbols = op.args[: condition.num_dims], op.args[condition.num_dims :]
    tests = [
        emit.compare(_expand(emit, it.lhs - it.rhs, dims, symbols), _PREDICATES[it.kind.value], 0)
        for it in condition.constraints
    ] or [emit.compare(emit.integer(0), "eq", 0)]
    holds = reduce(lambda left, right: emit(arith.AndIOp(left, right)), tests)
    then, otherwise = (op.detach_region(region) for region in tuple(op.regions))
    substitute(op, scf.IfOp(holds, op.result_types, then, otherwise))
