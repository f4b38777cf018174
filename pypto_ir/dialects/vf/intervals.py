"""Ranges of integers, and what scalar ops do to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import inf
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import as_exit, constant_of
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp
from pypto_ir.dialects.tile.descriptors import ValidDimOp
from pypto_ir.dialects.types import tile_spec


class Interval(NamedTuple):
    """Both ends are included. Each is an `int`, or infinite."""

    low: float = -inf
    high: float = inf

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def minus(self, other: Interval) -> Interval:
        return Interval(self.low - other.high, self.high - other.low)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Interval(min(corners), max(corners))

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def unless_wrapped(self) -> Interval:
        """An end that is known to pass 64 bits says nothing. An unknown value is taken not to overflow."""
        return self if all(abs(end) < 2**63 or abs(end) == inf for end in self) else ANY


ANY = Interval()


def exactly(value: int) -> Interval:
    return Interval(value, value)


def _quotient(a: Interval, b: Interval) -> Interval:
    """Holds for every direction of rounding."""
    if b.low < 1:
        return ANY
    if b.low != b.high:
        return a.hull(exactly(0))
    return Interval(a.low if a.low == -inf else a.low // b.low, a.high if a.high == inf else -(-a.high // b.low))


def _truncated_quotient(a: Interval, b: Interval) -> Interval:
    loose = _quotient(a, b)
    return Interval(loose.low, a.high // b.low) if b.low == b.high > 0 and 0 <= a.high < inf else loose


def _remainder(a: Interval, b: Interval) -> Interval:
    largest = inf if b.low <= 0 <= b.high else max(abs(b.low), abs(b.high)) - 1
    return Interval(max(min(a.low, 0), -largest), min(max(a.high, 0), largest))


def _bitwise_and(a: Interval, b: Interval) -> Interval:
    limits = [side.high for side in (a, b) if side.low >= 0]
    return Interval(0, min(limits)) if limits else ANY


def _power_of_two(shift: Interval) -> Interval:
    return Interval(2**shift.low, 2**shift.high) if 0 <= shift.low <= shift.high < 63 else ANY


_BINARY: dict[type[Operation], Callable[[Interval, Interval], Interval]] = {
    arith.AddiOp: Interval.plus,
    arith.SubiOp: Interval.minus,
    arith.MuliOp: Interval.times,
    arith.DivSIOp: _truncated_quotient,
    arith.FloorDivSIOp: _truncated_quotient,
    arith.CeilDivSIOp: _quotient,
    arith.RemSIOp: _remainder,
    arith.AndIOp: _bitwise_and,
    arith.ShLIOp: lambda a, b: a.times(_power_of_two(b)),
    arith.ShRSIOp: lambda a, b: _truncated_quotient(a, _power_of_two(b)),
    arith.MinSIOp: lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    arith.MaxSIOp: lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
}


def alternatives(op: Operation) -> list[SSAValue]:
    """The values that an op picks one of."""
    if isinstance(op, arith.SelectOp):
        return [op.lhs, op.rhs]
    return list(op.values) if isinstance(op, ChooseOp) else []


_IS_LESS = {"slt": True, "sle": True, "sgt": False, "sge": False}


def given(condition: SSAValue, holds: bool, value: SSAValue, bound: Callable[[Index], Interval]) -> Interval:
    """The range of `value` where a condition, which may compare it, is known to hold or to fail."""
    whole, test = bound(value), condition.owner
    if not isinstance(test, arith.CmpiOp) or not isinstance(value.type, IndexType):
        return whole
    relation = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
    if relation not in _IS_LESS:
        return whole
    smaller, larger = (test.lhs, test.rhs) if _IS_LESS[relation] == holds else (test.rhs, test.lhs)
    gap = int(relation.endswith("t") == holds)
    if _is_same(value, smaller):
        return Interval(whole.low, max(whole.low, min(whole.high, bound(larger).high - gap)))
    if _is_same(value, larger):
        return Interval(min(whole.high, max(whole.low, bound(smaller).low + gap)), whole.high)
    return whole


def _is_same(a: SSAValue, b: SSAValue, depth: int = 4) -> bool:
    """A kernel often writes an expression twice, as in `n - i if n - i < 64 else 64`."""
    if a is b or (constant_of(a) is not None and constant_of(a) == constant_of(b)):
        return True
    first, second = a.owner, b.owner
    if not depth or type(first) is not type(second) or type(first) not in _BINARY:
        return False
    assert isinstance(first, Operation) and isinstance(second, Operation)
    return all(_is_same(x, y, depth - 1) for x, y in zip(first.operands, second.operands, strict=True))


def result_interval(op: Operation, bound: Callable[[Index], Interval]) -> Interval:
    """The range of a scalar op's result, given that of its operands. Narrower types than `index` are not followed."""
    if len(op.results) != 1 or not isinstance(op.results[0].type, IndexType):
        return ANY
    if (constant := constant_of(op.results[0])) is not None:
        return exactly(constant)
    if isinstance(op, ValidDimOp):
        # A tail computed as `size - offset` can be negative.
        return Interval(high=tile_spec(op.tile).shape[op.axis])
    if rule := _BINARY.get(type(op)):
        return rule(*map(bound, op.operands)).unless_wrapped()
    if isinstance(op, arith.SelectOp):
        return given(op.cond, True, op.lhs, bound).hull(given(op.cond, False, op.rhs, bound))
    choices = op.table if isinstance(op, LookupOp) else alternatives(op)
    return reduce(Interval.hull, map(bound, choices)) if choices else ANY


def branch_interval(op: Operation, place: int, bound: Callable[[Index], Interval]) -> Interval:
    """The range of one result of an `if`."""
    sides = [
        given(op.operands[0], holds, leaving.values[place], bound)
        for holds, region in zip((True, False), op.regions, strict=True)
        if (leaving := as_exit(region.block.last_op)) and leaving.destination is op
    ]
    return reduce(Interval.hull, sides) if sides else ANY


def trip_limit(start: Interval, stop: Interval, step: Interval) -> float:
    if step.low > 0:
        distance, stride = stop.high - start.low, step.low
    elif step.high < 0:
        distance, stride = start.high - stop.low, -step.high
    else:
        return inf
    return distance if distance == inf else max(0, -(-distance // stride))


def counter_interval(start: Interval, stop: Interval, step: Interval) -> Interval:
    """The values that a loop's body can see."""
    stepped = start.plus(step.times(Interval(0, max(0, trip_limit(start, stop, step) - 1))))
    if step.low > 0:
        return Interval(start.low, max(start.low, min(stepped.high, stop.high - 1)))
    if step.high < 0:
        return Interval(min(start.high, max(stepped.low, stop.low + 1)), start.high)
    return start.hull(stop)
