"""A finer unfolding, for loops such as `for slot in range(2): set(slot)`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.hazards import Hazards
from pypto_ir.analysis.integers.congruences import Congruence
from pypto_ir.analysis.tracking import MAX_PERIOD
from pypto_ir.analysis.unfolding import Unfolding
from pypto_ir.analysis.valuations import Valuation
from pypto_ir.dialects.structure import Loop, constant_of, constant_trips


class _CountingUnfolding(Unfolding):
    """Follows each trip of a short constant loop whose counter decides an id or a slot."""

    def _next_trip(
        self, step: Step, loop: Loop, valuation: Valuation, values: Iterable[SSAValue], is_first: bool
    ) -> Iterator[tuple[Step, list[Valuation]]]:
        ways = super()._next_trip(step, loop, valuation, values, is_first)
        trips, bounds = constant_trips(loop), loop.bounds
        if bounds is None or not trips or trips > MAX_PERIOD or bounds.counter not in self._tracking.needs:
            yield from ways
            return
        start, stop, stride = (constant_of(bound) or 0 for bound in bounds[1:])
        previous = start - stride if is_first else self.evaluator.integer(valuation, bounds.counter)
        for following, cases in ways:
            if previous is None:
                yield following, cases
            elif step.holds(following) == (previous + stride in range(start, stop, stride)):
                yield following, [{**case, bounds.counter: Congruence(previous + stride)} for case in cases]


class CountingHazards(Hazards):
    UNFOLDING = _CountingUnfolding
