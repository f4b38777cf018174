"""Loop fusion: groups steps into phases, each of which is one loop nest over one domain.

Within a phase, values pass in registers. Between phases they pass through their tiles, behind a barrier.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import NamedTuple

from pypto_ir.dialects.tile.streaming import is_column
from pypto_ir.dialects.vf.arithmetic import ExpOp, ExpSubOp, NegOp, SubOp
from pypto_ir.passes.fuse_vector.expressions import (
    Access,
    Compute,
    Expression,
    Load,
    Pattern,
    Reduce,
    Scalar,
    Step,
    loads_of,
    walk,
)
from pypto_ir.passes.fuse_vector.tiles import Shape, Tile, Unfusable
from pypto_ir.target import DType

_FORWARDED = (Pattern.ELEMENT, Pattern.PER_ROW, Pattern.BIT)


class Residency(IntEnum):
    """How much of the work on a row happens while the row stays in registers."""

    SWEEP = auto()
    """A row's reduction ends its phase."""
    ROW = auto()
    """Ops that broadcast the reduction follow in the same phase."""
    STATISTICS = auto()
    """So do the ops on columns in between, one row at a time."""


class Store(NamedTuple):
    access: Access
    value: Expression
    step: Step
    is_partial: bool = False
    """Whether the phase computes it only for the rows that the phase itself needs."""


@dataclass
class Phase:
    domain: Shape
    of_columns: bool
    """Whether its tiles are `[n, 1]` columns, whose rows lie side by side."""
    loads: list[Load] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    dim: int | None = None
    """The `dim` of its reductions, which decides the order of its loops."""

    def expressions(self) -> list[Expression]:
        return list(walk(store.value for store in self.stores))

    def must_precede(self, step: Step) -> bool:
        touched = [step.out, *(load.access for load in loads_of(step.value))]
        is_read = any(load.access.overlaps(step.out) for load in self.loads)
        return is_read or any(store.access.overlaps(access) for store in self.stores for access in touched)

    def joined(self, step: Step, residency: Residency) -> Phase | None:
        """Return this phase with the step added, if that keeps every dependence."""
        of_columns = _of_columns(step)
        by_row = of_columns and not self.of_columns
        if by_row:
            if residency < Residency.STATISTICS or self.dim != 0 or not step.domain.rows.covers(self.domain.rows):
                return None
        elif (step.domain, of_columns) != (self.domain, self.of_columns):
            return None
        dims = {self.dim, *(it.dim for it in walk([step.value]) if isinstance(it, Reduce))} - {None}
        phase = Phase(self.domain, self.of_columns, [*self.loads], [*self.stores], next(iter(dims), None))
        value = phase._substituted(step.value, by_row, residency)
        if len(dims) > 1 or value is None or (by_row and not value.sweep):
            return None
        out = step.out._replace(pattern=Pattern.PER_ROW) if by_row else step.out
        # Only a store of a value that comes from a load is ordered after that load.
        sources = loads_of(value)
        for load in phase.loads:
            if load.access.overlaps(out) and not (load in sources and _in_step(load.access, out)):
                return None
        if any(store.access.overlaps(out) and not store.access.matches(out) for store in phase.stores):
            return None
        is_partial = by_row and (step.domain.rows != self.domain.rows or not self.domain.cols.least)
        kept = [store for store in phase.stores if not store.access.matches(out)]
        phase.stores = [*kept, Store(out, value, step, is_partial)]
        return phase

    def _substituted(self, value: Expression, by_row: bool, residency: Residency) -> Expression | None:
        """Return `value` with each load replaced by what this phase has stored there, or has loaded from there."""
        if not isinstance(value, Load):
            inputs = [self._substituted(it, by_row, residency) for it in value.inputs]
            return None if None in inputs else _simplified(replace(value, inputs=tuple(filter(None, inputs))))
        access = value.access._replace(pattern=Pattern.PER_ROW) if by_row else value.access
        for store in self.stores:
            if store.access.overlaps(access):
                is_ready = not store.value.sweep or residency > Residency.SWEEP
                return store.value if is_ready and store.access.matches(access) and access[1] in _FORWARDED else None
        for load in self.loads:
            if load.access.matches(access) and access.pattern is not Pattern.PADDED:
                return load
        self.loads.append(replace(value, access=access))
        return self.loads[-1]


def _of_columns(step: Step) -> bool:
    return step.out.pattern is Pattern.ELEMENT and is_column(step.out.tile.spec)


def _in_step(read: Access, written: Access) -> bool:
    """Tell whether each element is read in the very trip that overwrites it."""
    return written.matches(read._replace(pattern=Pattern.ELEMENT) if read.pattern is Pattern.PADDED else read)


def _simplified(value: Expression) -> Expression:
    """Use `exp_sub`, which in fp32 rounds as its two steps do."""
    if isinstance(value, Compute) and value.kind is ExpOp and value.dtype is DType.FP32:
        (power,) = value.inputs
        if isinstance(power, Compute) and power.kind is SubOp:
            return replace(value, kind=ExpSubOp, inputs=power.inputs)
        if isinstance(power, Compute) and power.kind is NegOp:
            return replace(value, kind=ExpSubOp, inputs=(Scalar(power.source, value.dtype, (), 0), *power.inputs))
    return value


def schedule(steps: Iterable[Step], residency: Residency, is_live: Callable[[Tile], bool]) -> list[Phase]:
    """Put each step in the latest phase that can take it. `is_live` says which tiles later ops may read."""
    phases: list[Phase] = []
    for step in steps:
        first = max((place for place, phase in enumerate(phases) if phase.must_precede(step)), default=0)
        for place in reversed(range(first, len(phases))):
            if joined := phases[place].joined(step, residency):
                phases[place] = joined
                break
        else:
            if (alone := Phase(step.domain, _of_columns(step)).joined(step, residency)) is None:
                raise Unfusable(step.op)
            phases.append(alone)
    for place, phase in reversed(list(enumerate(phases))):
        phase.stores = [store for store in phase.stores if _is_needed(store.access, phases[place + 1 :], is_live)]
        _check_needs(phase)
    return [phase for phase in phases if phase.stores]


def writes_all(phase: Phase, store: Store) -> bool:
    """Tell whether the store fills its shape. A reduction of nothing leaves its result as it was."""
    return (
        not store.value.sweep or store.access.pattern is Pattern.ELEMENT or phase.domain[1 - (phase.dim or 0)].least > 0
    )


def _is_needed(access: Access, later: Sequence[Phase], is_live: Callable[[Tile], bool]) -> bool:
    for phase in later:
        if any(load.access.overlaps(access) for load in phase.loads):
            return True
        for store in phase.stores:
            is_same_tile = store.access.tile.place == access.tile.place
            if is_same_tile and store.access.shape.covers(access.shape) and writes_all(phase, store):
                return False
    return is_live(access.tile)


def _check_needs(phase: Phase) -> None:
    for store in phase.stores:
        if store.is_partial or store.access.pattern is Pattern.BIT:
            raise Unfusable(store.step.op)
    # An op whose result nothing uses stays a tile op, so that its reads are still checked.
    used = set(phase.expressions())
    for load in phase.loads:
        if load not in used:
            raise Unfusable(load.source)
