"""Index values as polynomials in loop counters and other unknowns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from xdsl.dialects import arith
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from pypto_ir.analysis.polynomials import Limits, Polynomial, Symbols
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import Bounds, Jump, Loop, as_exit, as_loop, constant_of, count_trips
from pypto_ir.dialects.system.scalars import BlockIdxOp, BlockNumOp, BlockOp, SubblockIdxOp, SubblockNumOp
from pypto_ir.dialects.tile.descriptors import DimOp, MakeTensorOp
from pypto_ir.dialects.types import tensor_spec

_ZERO, _ONE = Polynomial.of(0), Polynomial.of(1)
_MAX_DEPTH = 40
_MAX_TERMS = 24

DIVISIONS = (arith.DivSIOp, arith.DivUIOp)
REMAINDERS = (arith.RemSIOp, arith.RemUIOp)


class IndexForms:
    """The forms of values at one moment of a run.

    With `trips_back`, that moment is one or more trips of that loop before the present one, so whatever the loop
    defines has a form of its own. `known` gives values that the moment fixes.
    """

    def __init__(
        self, symbols: Symbols, trips_back: Loop | None = None, known: Mapping[SSAValue, int] | None = None
    ) -> None:
        self.symbols = symbols
        self._loop = trips_back
        self._present = self if trips_back is None else IndexForms(symbols)
        self._forms = {value: Polynomial.of(number) for value, number in (known or {}).items()}
        self._depth = 0

    def of(self, value: Index) -> Polynomial:
        if isinstance(value, int):
            return Polynomial.of(value)
        if value not in self._forms:
            self._depth += 1
            # Constants are shared, so one that is first met too deep must not stay unknown to all its other users.
            form = self._derive(value) if self._depth < _MAX_DEPTH or constant_of(value) is not None else None
            self._depth -= 1
            self._forms[value] = self._unknown(value) if form is None or len(form.terms) > _MAX_TERMS else form
        return self._forms[value]

    def size(self, tensor: SSAValue, axis: int) -> Polynomial:
        """The size of one axis of a tensor."""
        if (static := tensor_spec(tensor).shape[axis]) is not None:
            return Polynomial.of(static)
        if isinstance(made := tensor.owner, MakeTensorOp):
            return self.of(made.shape[axis])
        return self.symbols.symbol((DimOp, self._key(tensor), axis), lambda: ([_ZERO], []))

    def differs_from_present(self, value: SSAValue) -> bool:
        return self._loop is not None and self._loop.op.is_ancestor(value.owner) and value.owner is not self._loop.op

    def _key(self, value: SSAValue) -> Hashable:
        return (value, "earlier") if self.differs_from_present(value) else value

    def _unknown(self, value: SSAValue) -> Polynomial:
        return self.symbols.symbol(self._key(value))

    def _derive(self, value: SSAValue) -> Polynomial | None:
        if (constant := constant_of(value)) is not None:
            return Polynomial.of(constant)
        if isinstance(value.owner, Block):
            loop = as_loop(value.owner.parent_op())
            return None if loop is None else self._loop_value(loop, value)
        return self._result(value.owner)

    def _result(self, op: Operation) -> Polynomial | None:
        if isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
            lhs, rhs = self.of(op.lhs), self.of(op.rhs)
            return (
                lhs + rhs if isinstance(op, arith.AddiOp) else lhs - rhs if isinstance(op, arith.SubiOp) else lhs * rhs
            )
        if isinstance(op, (*DIVISIONS, *REMAINDERS, arith.MinSIOp, arith.MaxSIOp)):
            lhs, rhs = self.of(op.lhs), self.of(op.rhs)
            return self.symbols.symbol((type(op), lhs, rhs), lambda: self._limits(op, lhs, rhs))
        if isinstance(op, DimOp):
            return self.size(op.tensor, op.axis)
        if isinstance(op, BlockNumOp | SubblockNumOp):
            return self.symbols.symbol(type(op), lambda: ([_ONE], []))
        if isinstance(op, BlockOp | BlockIdxOp | SubblockIdxOp):
            return self.symbols.symbol(type(op), lambda: ([_ZERO], [_ONE] if isinstance(op, SubblockIdxOp) else []))
        return None

    def _limits(self, op: Operation, lhs: Polynomial, rhs: Polynomial) -> Limits:
        if isinstance(op, arith.MaxSIOp):
            return [lhs, rhs], []
        natural = self.symbols.proves_nonnegative(lhs) and self.symbols.proves_nonnegative(rhs)
        if isinstance(op, arith.MinSIOp):
            return [_ZERO] if natural else [], [lhs, rhs]
        if not natural:
            return [], []
        return [_ZERO], [rhs - 1] if isinstance(op, REMAINDERS) else [lhs]

    def _loop_value(self, loop: Loop, value: SSAValue) -> Polynomial | None:
        is_counter = loop.bounds is not None and value is loop.bounds.counter
        if self._loop is not None and loop.op is self._loop.op:
            step = self._present.of(loop.bounds.step) if loop.bounds and is_counter else self._increment(loop, value)
            if step is None:
                return None
            trips = self.symbols.symbol((loop.op, "trips back"), lambda: ([_ONE], []))
            return self._present.of(value) - step * trips
        if loop.bounds is None or not is_counter:
            return None
        bounds = loop.bounds
        return self.symbols.symbol(self._key(value), lambda: self._counter_limits(bounds))

    def _counter_limits(self, bounds: Bounds) -> Limits:
        start, stop, step = self.of(bounds.start), self.of(bounds.stop), self.of(bounds.step)
        if step.constant and (span := (stop - start).constant) is not None:
            last = start + (count_trips(span, step.constant) - 1) * step.constant
            return ([start], [last]) if step.constant > 0 else ([last], [start])
        if self.symbols.proves_nonnegative(step):
            return [start], [stop - 1]
        return ([stop + 1], [start]) if self.symbols.proves_nonnegative(step * -1) else ([], [])

    def _increment(self, loop: Loop, carried: SSAValue) -> Polynomial | None:
        """What every trip adds to a carried value, if that is the same for all trips."""
        assert isinstance(carried, BlockArgument)
        place = list(loop.carried).index(carried)
        exits = (leaving for op in loop.op.walk() if (leaving := as_exit(op)) and leaving.destination is loop.op)
        updates = [leaving.values[place] for leaving in exits if leaving.jump is Jump.REPEAT]
        increments = {self._present.of(update) - self._present.of(carried) for update in updates}
        if len(increments) != 1:
            return None
        # Seen from an earlier trip, with the carried value unknown, an invariant increment has the same form.
        probe = IndexForms(self.symbols, loop)
        probe._forms.update((value, probe._unknown(value)) for value in loop.body.args)
        return next(iter(increments)) if probe.of(updates[0]) - probe.of(carried) in increments else None
