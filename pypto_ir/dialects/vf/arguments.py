"""The range of a scalar that a kernel passes to a vector function, from its definition alone."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import inf

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.system.scalars import GetCellOp, MakeCellsOp, SetCellOp
from pypto_ir.dialects.vf.intervals import ANY, Interval, branch_interval, counter_interval, exactly, result_interval

_DEPTH = 32
_STEPS = 2000
"""The definitions that one search may look at. Each level of loops multiplies the work."""


def known_interval(value: SSAValue) -> Interval:
    return _Search().bound(value)


def _passed_to(op: Operation, place: int, repeat: bool) -> list[SSAValue]:
    """What exits pass to one result of `op`, or with `repeat` to one carried value."""
    exits = (as_exit(inner) for inner in op.walk() if inner.next_op is None)
    return [it.values[place] for it in exits if it and it.destination is op and (it.jump is Jump.REPEAT) == repeat]


class _Search:
    def __init__(self) -> None:
        self._known: dict[SSAValue, Interval] = {}
        self._depth, self._steps = 0, 0

    def bound(self, value: Index) -> Interval:
        if isinstance(value, int):
            return exactly(value)
        if value not in self._known:
            self._steps += 1
            if self._depth == _DEPTH or self._steps > _STEPS or not isinstance(value.type, IndexType):
                return ANY
            self._depth += 1
            self._known[value] = self._defined(value)
            self._depth -= 1
        return self._known[value]

    def _hull(self, values: Iterable[Index]) -> Interval:
        bounds = list(map(self.bound, values))
        return reduce(Interval.hull, bounds) if bounds else ANY

    def _defined(self, value: SSAValue) -> Interval:
        owner = value.owner
        if isinstance(owner, Block):
            loop = as_loop(owner.parent_op())
            if loop is None:
                return ANY
            if loop.bounds and loop.bounds.counter is value:
                return counter_interval(*map(self.bound, loop.bounds[1:]))
            return self._carried(loop, loop.carried.index(value))
        if isinstance(owner, GetCellOp):
            return self._cell(owner.cells)
        if isinstance(owner, arith.SubiOp) and self._counts_up_to(owner.rhs, owner.lhs):
            difference = result_interval(owner, self.bound)
            return Interval(max(1, difference.low), max(1, difference.high))
        if not owner.regions:
            return result_interval(owner, self.bound)
        place = owner.results.index(value)
        if as_branch(owner):
            return branch_interval(owner, place, self.bound)
        if loop := as_loop(owner):
            return self._hull([loop.carried[place], *_passed_to(owner, place, repeat=False)])
        return self._hull(_passed_to(owner, place, repeat=False))

    def _counts_up_to(self, counter: SSAValue, stop: SSAValue) -> bool:
        loop = as_loop(counter.owner.parent_op()) if isinstance(counter.owner, Block) else None
        if loop is None or loop.bounds is None:
            return False
        return loop.bounds.counter is counter and loop.bounds.stop is stop and self.bound(loop.bounds.step).low > 0

    def _carried(self, loop: Loop, place: int) -> Interval:
        following = _passed_to(loop.op, place, repeat=True)
        return self._invariant(loop.carried[place], self.bound(loop.inits[place]), following)

    def _cell(self, cells: SSAValue) -> Interval:
        """What any of the cells may hold, if every store to them can be seen."""
        if cells not in self._known:
            users = [use.operation for use in cells.uses]
            if not isinstance(cells.owner, MakeCellsOp) or not all(
                isinstance(it, GetCellOp | SetCellOp) for it in users
            ):
                return ANY
            stored = [user.value for user in users if isinstance(user, SetCellOp)]
            self._known[cells] = self._invariant(cells, exactly(0), stored)
        return self._known[cells]

    def _invariant(self, variable: SSAValue, first: Interval, updates: list[SSAValue]) -> Interval:
        """A range that holds `first`, and holds every update whenever it holds `variable`."""

        def after(assumed: Interval) -> Interval:
            outer, self._known = self._known, {**self._known, variable: assumed}
            reached = reduce(Interval.hull, map(self.bound, updates), first)
            self._known = outer
            return reached

        # Give up each end that an update passes, until none does. The last round takes back what a clamp limits.
        guess = first
        while (reached := after(guess)).hull(guess) != guess:
            guess = Interval(
                -inf if reached.low < guess.low else guess.low, inf if reached.high > guess.high else guess.high
            )
        return reached
