"""Follows the stages of a loop that its author has pipelined, such as `if i < n` and `if i > 0`.

Each stage goes round its own slots. They stay in step only if it is known which stages run in the first and last trips.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.analysis.integers.congruences import Congruence
from pypto_ir.analysis.unfolding import Unfolding
from pypto_ir.analysis.valuations import Valuation
from pypto_ir.dialects.canonicalization.arithmetic import SIGNED_COMPARISONS, integer_constant
from pypto_ir.dialects.structure import Loop, ancestors, as_branch, as_loop, constant_of
from pypto_ir.dialects.system.scalars import SetCellOp, UndefinedOp
from pypto_ir.dialects.tile.descriptors import NextOp, SlotOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.support.editing import insert_before

_MAX_DELAY = 4
_STAGED_EFFORT = 4
"""Telling the first and last trips apart multiplies the visits."""


@dataclass
class _Count:
    """The trips before the present one, or after it, counted up to `most`."""

    value: SSAValue
    most: int = 1


class StagedUnfolding(Unfolding):
    """It rewrites the comparisons that it follows, so `root` must be a copy."""

    def __init__(self, root: Operation, effort: int = 1) -> None:
        self._counts: dict[Operation, tuple[_Count, _Count]] = {}
        self._integers = IntegerAnalysis()
        self._restated: dict[Operation, bool] = {}
        branches = [branch for op in root.walk() if (branch := as_branch(op)) and _advances(op)]
        staged = [branch for branch in branches if self._restate(branch.condition)]
        super().__init__(root, effort * _STAGED_EFFORT if staged else effort)
        for branch in staged:
            self.demand([branch.condition], self.tree.step_at[branch.op])

    def _restate(self, condition: SSAValue) -> bool:
        op = condition.owner
        if isinstance(op, arith.AndIOp | arith.OrIOp | arith.XOrIOp):
            return sum(map(self._restate, op.operands)) > 0
        if not isinstance(op, arith.CmpiOp) or op.predicate.value.data >= len(SIGNED_COMPARISONS):
            return False
        if op not in self._restated:
            self._restated[op] = any(self._restate_in(loop, op) for loop in map(as_loop, ancestors(op)) if loop)
        return self._restated[op]

    def _restate_in(self, loop: Loop, comparison: arith.CmpiOp) -> bool:
        if loop.bounds is None or constant_of(loop.bounds.step) != 1:
            return False
        counter, start, stop, _ = map(self._integers.form, loop.bounds)
        difference = self._integers.form(comparison.lhs) - self._integers.form(comparison.rhs)
        for end, trips in enumerate((counter - start, stop - counter - 1)):
            for sign in (1, -1):
                if (offset := (difference - trips * sign).constant) is not None and abs(offset) <= _MAX_DELAY:
                    count = self._counts_of(loop.op)[end]
                    count.most = max(count.most, abs(offset) + 1)
                    bound = insert_before(comparison, integer_constant(-offset * sign)).result
                    comparison.operands = [count.value, bound][::sign]
                    return True
        return False

    def _counts_of(self, loop: Operation) -> tuple[_Count, _Count]:
        if loop not in self._counts:
            done, left = (_Count(insert_before(loop, UndefinedOp(result_types=[INDEX])).result) for _ in range(2))
            self._counts[loop] = done, left
        return self._counts[loop]

    def _next_trip(
        self, step: Step, loop: Loop, valuation: Valuation, values: Iterable[SSAValue], is_first: bool
    ) -> Iterator[tuple[Step, list[Valuation]]]:
        continuations = super()._next_trip(step, loop, valuation, values, is_first)
        if loop.op not in self._counts:
            yield from continuations
            return
        done, left = self._counts[loop.op]
        were_done, were_left = (self.evaluator.integer(valuation, count.value) for count in (done, left))
        dones = [0] if is_first else range(1, done.most + 1) if were_done is None else [min(were_done + 1, done.most)]
        lefts = range(left.most + 1)
        if not is_first and were_left is not None:
            lefts = range(max(were_left - 1, 0), were_left + (were_left == left.most))
        bindings = [
            [(done.value, Congruence(before)), (left.value, Congruence(after))] for before in dones for after in lefts
        ]
        for following, cases in continuations:
            if following is not step.following:
                yield following, [new for case in cases for each in bindings for new in self.evaluator.bind(case, each)]
            elif is_first or not were_left:
                yield following, cases


def _advances(branch: Operation) -> bool:
    return bool(branch.results) or any(
        isinstance(op, NextOp | SetCellOp) or (isinstance(op, SlotOp) and not isinstance(op.position, int))
        for op in branch.walk()
    )
