"""A static bound on the bytes that a vector function reads and writes through each of its pointers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.declaration import Index, Role
from pypto_ir.dialects.structure import Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.vf.intervals import (
    ANY,
    Interval,
    alternatives,
    branch_interval,
    counter_interval,
    exactly,
    result_interval,
    trip_limit,
)
from pypto_ir.dialects.vf.memory import AccessOp, AddPointerOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, MaskType, RegisterOp, UBPointerType, element_of, lane_bytes

Footprint: TypeAlias = dict[tuple[int, Role], Interval]
"""For each (argument position, READ or WRITE), the first and last byte from that pointer."""

_Offsets: TypeAlias = dict[SSAValue | None, Interval]
"""What a value can be: one of these origins plus an offset. The origin of a plain number or a mask's reach is None."""

_ZERO = exactly(0)
# Each level of loops doubles the work of finding strides, so deeper loops are given none.
_PROBED_DEPTH = 8


def footprint(body: Block, arguments: Sequence[Interval]) -> Footprint:
    """`arguments` bounds the function's arguments; the entries for pointers are ignored."""
    return _walked(body, arguments).touched


def unbounded_access(body: Block, arguments: Sequence[Interval]) -> AccessOp | None:
    """The first access whose bytes have no upper or no lower limit."""
    return _walked(body, arguments).unbounded


def _walked(body: Block, arguments: Sequence[Interval]) -> _Walk:
    walk = _Walk(body)
    for argument, interval in zip(body.args, arguments, strict=True):
        walk.values[argument] = {argument: _ZERO} if argument in walk.pointers else {None: interval}
    walk.block(body)
    return walk


def _merged(alternatives: Iterable[_Offsets]) -> _Offsets:
    merged: _Offsets = {}
    for offsets in alternatives:
        for origin, interval in offsets.items():
            merged[origin] = interval.hull(merged.get(origin, interval))
    return merged


def _shifted(offsets: _Offsets, by: Interval) -> _Offsets:
    return {origin: interval.plus(by).unless_wrapped() for origin, interval in offsets.items()}


class _Walk:
    def __init__(self, body: Block) -> None:
        self.pointers: dict[SSAValue | None, int] = {
            arg: arg.index for arg in body.args if isinstance(arg.type, UBPointerType)
        }
        self.values: dict[SSAValue, _Offsets] = {}
        self.touched: Footprint = {}
        self.unbounded: AccessOp | None = None
        self._passed: dict[tuple[Operation | None, bool], list[Sequence[SSAValue]]] = {}
        """The values that exits pass to an op, apart for its next trip (True) and for its results."""
        self._probing = False
        self._depth = 0

    def unknown(self, value: SSAValue) -> _Offsets:
        if isinstance(value.type, UBPointerType):
            return dict.fromkeys(self.pointers, ANY)
        return {None: Interval(0, REGISTER_BYTES) if isinstance(value.type, MaskType) else ANY}

    def offsets(self, value: SSAValue) -> _Offsets:
        return self.values[value] if value in self.values else self.unknown(value)

    def bound(self, value: Index) -> Interval:
        if isinstance(value, int):
            return exactly(value)
        offsets = self.offsets(value)
        return offsets[None] if offsets.keys() == {None} else self.unknown(value)[None]

    def block(self, block: Block) -> None:
        for op in block.ops:
            if leaving := as_exit(op):
                self._passed.setdefault((leaving.destination, leaving.jump is Jump.REPEAT), []).append(leaving.values)
            elif loop := as_loop(op):
                self._loop(loop)
            elif op.regions:
                for region in op.regions:
                    for inner in region.blocks:
                        self.block(inner)
                self.values.update(zip(op.results, self._received(op, repeat=False), strict=True))
                self._narrow_by_condition(op)
            elif isinstance(op, AccessOp):
                self._access(op)
            elif len(op.results) == 1:
                self.values[op.results[0]] = self._result(op, op.results[0])

    def _narrow_by_condition(self, op: Operation) -> None:
        for result in op.results if as_branch(op) else ():
            if isinstance(result.type, IndexType) and self.offsets(result).keys() == {None}:
                self.values[result] = {None: branch_interval(op, result.index, self.bound)}

    def _received(self, op: Operation, repeat: bool) -> list[_Offsets]:
        passed = self._passed.pop((op, repeat), [])
        return [_merged(self.offsets(values[place]) for values in passed) for place in range(len(op.results))]

    def _result(self, op: Operation, result: SSAValue) -> _Offsets:
        if isinstance(op, AddPointerOp):
            width = exactly(lane_bytes(element_of(op.tile)))
            return _shifted(self.offsets(op.tile), self.bound(op.offset).times(width))
        if isinstance(op, RegisterOp) and isinstance(result.type, MaskType):
            return {None: Interval(0, op.mask_reach(self.bound))}
        if choices := alternatives(op):
            merged = _merged(map(self.offsets, choices))
            is_number = isinstance(result.type, IndexType) and merged.keys() == {None}
            return {None: result_interval(op, self.bound)} if is_number else merged
        if not isinstance(result.type, IndexType):
            return self.unknown(result)
        if isinstance(op, arith.AddiOp):
            moving, step = (op.rhs, op.lhs) if self.offsets(op.lhs).keys() == {None} else (op.lhs, op.rhs)
            return _shifted(self.offsets(moving), self.bound(step))
        if isinstance(op, arith.SubiOp):
            return _shifted(self.offsets(op.lhs), _ZERO.minus(self.bound(op.rhs)))
        return {None: result_interval(op, self.bound)}

    def _access(self, op: AccessOp) -> None:
        if self._probing or (span := op.span(self.bound)) is None:
            return
        offsets = self.offsets(op.tile)
        if not offsets.keys() <= self.pointers.keys():
            offsets = self.unknown(op.tile)
        for origin, interval in _shifted(offsets, span).items():
            if self.unbounded is None and interval.high - interval.low == inf:
                self.unbounded = op
            key = (self.pointers[origin], op.ROLE)
            self.touched[key] = interval.hull(self.touched.get(key, interval))

    def _loop(self, loop: Loop) -> None:
        trips = ANY.high
        if loop.bounds is not None:
            limits = [self.bound(value) for value in loop.bounds[1:]]
            trips = trip_limit(*limits)
            self.values[loop.bounds.counter] = {None: counter_interval(*limits)}
        inits = [self.offsets(init) for init in loop.inits]
        if trips == 0:
            self.values.update(zip(loop.op.results, inits, strict=True))
            return
        self._depth += 1
        for carried, init, following in zip(loop.carried, inits, self._probe(loop), strict=True):
            step = following.pop(carried, _ZERO).hull(_ZERO)
            if any(origin is not None and origin not in self.pointers for origin in following):
                self.values[carried] = self.unknown(carried)
            else:
                self.values[carried] = _shifted(_merged([init, following]), step.times(Interval(0, trips - 1)))
        self.block(loop.body)
        self._depth -= 1
        ends = zip(inits, self._received(loop.op, repeat=True), self._received(loop.op, repeat=False), strict=True)
        self.values.update(zip(loop.op.results, map(_merged, ends), strict=True))

    def _probe(self, loop: Loop) -> list[_Offsets]:
        """What each carried value is on the next trip, in terms of the carried values of this one."""
        if not loop.carried or self._depth > _PROBED_DEPTH:
            return [self.unknown(carried) for carried in loop.carried]
        self.values.update((carried, {carried: _ZERO}) for carried in loop.carried)
        probing, self._probing = self._probing, True
        self.block(loop.body)
        self._probing = probing
        return self._received(loop.op, repeat=True)
