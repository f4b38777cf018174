"""Reductions, as trees of shuffles, so that the order of operations is the same on every host."""

from collections.abc import Callable
from math import inf

from pypto_ir.dialects.vf import reductions as vf
from pypto_ir.dialects.vf.memory import BLOCKS
from pypto_ir.dialects.vf.registers import element_of, lane_bytes, lane_count
from pypto_ir.sim.llvm.builder import I16, Value, constants
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.native.ops.arithmetic import add, maximum, minimum
from pypto_ir.target import DType


def _tree(e: Lowering, values: Value, results: int, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine neighbours, level by level, until `results` lanes are left."""
    while (count := values.type.count) > results:
        values = combine(e.shuffle(values, range(0, count, 2)), e.shuffle(values, range(1, count, 2)))
    return values


def _halved(e: Lowering, values: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """One lane. It is cheaper than `_tree`, where the order does not matter."""
    while (count := values.type.count) > 1:
        values = combine(e.shuffle(values, range(count // 2)), e.shuffle(values, range(count // 2, count)))
    return values


def _padded(e: Lowering, bits: Value, dtype: DType) -> Value:
    return e.shuffle(bits, (min(lane, bits.type.count) for lane in range(lane_count(dtype))))


def _check_surplus(e: Lowering, op: vf.ReductionOp) -> None:
    if not op.datablock:  # there, surplus blocks spoil only results of their own
        e.surplus.check_reduction(op.src, e.active(op.preg, lane_bytes(element_of(op.src))))


@lowers(vf.ReduceSumOp)
def reduce_sum(e: Lowering, op: vf.ReduceSumOp) -> Value:
    source = element_of(op.src)
    _check_surplus(e, op)
    dtype = vf.WIDER_SUMS.get(source, source)
    terms = e.decode(e.resize(e.masked(e[op.src], op.preg), dtype.width, source.is_signed()), dtype)
    sums = _tree(e, terms, BLOCKS if op.datablock else 1, lambda a, b: add(e, a, b, dtype))
    if dtype is DType.FP16:
        stepwise = _tree(e, terms, sums.type.count, lambda a, b: e.rounded(e.fadd(a, b), dtype))
        differs = e.and_(e.compare(stepwise, "!=", e.rounded(sums, dtype)), e.compare(sums, "==", sums))
        e.unsettled_if(
            differs, "sources disagree on whether fp16 is summed in fp32, and this sum depends on it; sum fp32"
        )
    return _padded(e, e.encode(sums, dtype), dtype)


@lowers(vf.PairReduceSumOp)
def pair_reduce_sum(e: Lowering, op: vf.PairReduceSumOp) -> Value:
    dtype = element_of(op.src)
    terms = e.decode(e.masked(e[op.src], op.preg), dtype)
    return _padded(e, e.encode(_tree(e, terms, terms.type.count // 2, lambda a, b: add(e, a, b, dtype)), dtype), dtype)


@lowers(vf.ReduceMaxOp, vf.ReduceMinOp)
def reduce_to_extreme(e: Lowering, op: vf.ReductionOp) -> Value:
    dtype = element_of(op.src)
    _check_surplus(e, op)
    lanes, active = lane_count(dtype), e.active(op.preg, lane_bytes(dtype))
    lowest = -inf if dtype.is_float() else -(2 ** (dtype.width - 1)) if dtype.is_signed() else 0
    highest = inf if dtype.is_float() else lowest + 2**dtype.width - 1
    better, neutral = (maximum, lowest) if isinstance(op, vf.ReduceMaxOp) else (minimum, highest)
    numbers = e.where(active, e.numbers(op.src, dtype), neutral)
    if op.datablock:
        return _padded(e, e.encode(_tree(e, numbers, BLOCKS, lambda a, b: better(e, a, b, dtype)), dtype), dtype)
    best = _halved(e, numbers, lambda a, b: better(e, a, b, dtype))
    bits = e.encode(best, dtype)
    matches = e.compare(e[op.src], "==", e.shuffle(bits, [0] * lanes))
    if dtype.is_float():
        matches = e.or_(matches, e.compare(numbers, "!=", numbers))
    found = e.and_(matches, active)
    # Counted from the end, so that the first match is the largest and no match gives zero.
    from_end = e.where(found, constants(I16, range(lanes, 0, -1)), 0)
    first = _halved(e, from_end, lambda a, b: e.intrinsic("umax", a, b))
    position = e.resize(e.op("and_", e.op("mul", first, -1), lanes - 1), dtype.width)
    return e.insert_element(_padded(e, bits, dtype), e.lane(position, 0), e[1])
