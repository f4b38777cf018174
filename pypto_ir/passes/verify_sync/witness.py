"""Looks for a run that shows a fault. Only such a run makes a kernel faulty."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.accesses import Access
from pypto_ir.analysis.hazards import Hazards, bits_of
from pypto_ir.analysis.places import Place
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.analysis.windows import Patch
from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.instruction import Element, Instruction, Window
from pypto_ir.dialects.pipe import FlagOp, SetCrossCoreOp, SignalOp, SyncDstOp, SyncSrcOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp
from pypto_ir.dialects.tile.descriptors import SetStrideOp, SetValidShapeOp
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.passes.verify_sync.ordering import Rules, State
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.passes.verify_sync.runs import Run, constant_arguments

_RUNS = 48
_VISITS_PER_RUN = 20_000
_VISITS = 60_000
_OTHER_CORES = "other cores"


class _Touch(NamedTuple):
    visit: Visit
    access: Access
    box: list[range] | None
    """The bytes of a tile or the indices of a tensor, if they are certain."""


class Search:
    def __init__(self, hazards: Hazards, kernel: KernelOp, core: CoreOp, matters: Callable[[Problem], bool]) -> None:
        self._hazards, self._kernel, self._matters = hazards, kernel, matters
        self._problems: list[Problem] = []
        self._rules = Rules(hazards, kernel.target, core.core, self._problems.append)
        self._narrows = any(isinstance(op, SetValidShapeOp | SetStrideOp) for op in core.walk())
        self._budget = _VISITS
        self._exact: dict[tuple[Visit, Access], bool] = {}

    def fault(self) -> Finding | None:
        constants = constant_arguments(self._kernel)
        for seed in range(_RUNS):
            run = Run(self._kernel, self._hazards.unfolding, constants, seed)
            if (found := self._walk(run)) or not run.inputs:
                return found
        return None

    def _walk(self, run: Run) -> Finding | None:
        state, visits = self._rules.start(), self._metered(run)
        latest: dict[Access, _Touch] = {}
        for visit in visits:
            self._problems.clear()
            self._rules.run(visit, state)
            self._credit_signal(visit, state)
            touches = [_Touch(visit, each, self._box(visit, each, run)) for each in self._hazards.made[visit.number]]
            for problem in self._problems:
                if problem.unordered:
                    if (certain := self._certain_hazard(problem, touches, latest)) is not None:
                        return certain.error(run.path(visit.step))
                elif problem.kind is not None and self._matters(problem):
                    error = problem.error(run.path(visit.step))
                    is_early = problem.kind == "deadlock" and isinstance(problem.op, SyncDstOp)
                    return None if is_early and self._may_be_set_later(visit, visits) else error
                elif problem.kind != "event-reuse":
                    return None  # what is ordered from here on is anyone's guess
            latest.update((touch.access, touch) for touch in touches)
        return None

    def _metered(self, run: Run) -> Iterator[Visit]:
        for visit in islice(run.visits(), min(self._budget, _VISITS_PER_RUN)):
            self._budget -= 1
            yield visit

    def _credit_signal(self, visit: Visit, state: State) -> None:
        """Take it that each cross-core wait answers all earlier sets, so that no round trip is called a fault."""
        op = visit.step.op
        if not isinstance(op, SignalOp) or op.pipe not in state.pipes:
            return
        if isinstance(op, SetCrossCoreOp):
            for key in ((_OTHER_CORES, pipe) for pipe in state.pipes):
                state.messages[key] = state.messages.get(key, -1) & self._rules.released(op.pipe, state)
        else:
            state.learn(op.pipe, state.messages.get((_OTHER_CORES, op.pipe), -1))

    def _may_be_set_later(self, wait: Visit, rest: Iterator[Visit]) -> bool:
        """A wait stalls only its own pipe, so it hangs for certain only if the run ends with too few sets."""
        assert isinstance(wait.step.op, FlagOp)
        flag, owed = self._rules.flag_at(wait, wait.step.op), 1
        for visit in rest:
            if isinstance(op := visit.step.op, FlagOp):
                other = self._rules.flag_at(visit, op)
                if isinstance(other, Problem):
                    break
                owed += (other == flag) * (-1 if isinstance(op, SyncSrcOp) else 1)
            elif visit.step.exit is not None and visit.step.destination is None:
                return owed <= 0
        return True

    def _certain_hazard(self, problem: Problem, touches: list[_Touch], latest: dict[Access, _Touch]) -> Problem | None:
        for later in touches:
            for bit in bits_of(problem.unordered & self._hazards.conflicts_of(later.access)):
                earlier = latest[self._hazards.access_of[bit]]
                if self._must_overlap(earlier, later):
                    hazard = self._rules.hazard(problem.op, later.access.pipe, 1 << bit)
                    return hazard._replace(earlier=earlier.visit.step.op)
        return None

    def _must_overlap(self, earlier: _Touch, later: _Touch) -> bool:
        one, other = earlier.access.where, later.access.where
        if earlier.box is None or later.box is None:
            return False
        if len({(each.tensor, type(each.part)) for each in (one, other) if isinstance(each, Patch)}) > 1:
            return False
        # Whatever its valid shape and its steps, an access keeps its first element.
        return all(
            a.start == b.start or (not self._narrows and a.start < b.stop and b.start < a.stop)
            for a, b in zip(earlier.box, later.box, strict=True)
        )

    def _box(self, visit: Visit, access: Access, run: Run) -> list[range] | None:
        where = access.where
        if isinstance(where, range):
            if (visit, access) not in self._exact:
                self._exact[visit, access] = self._is_exact(visit, where)
            return [where] if self._exact[visit, access] else None
        if where.part is None or isinstance(where.tensor.owner, Operation):
            return None
        window = Window((where.part.offset,), (1,), (1,)) if isinstance(where.part, Element) else where.part
        axes = [(run.value(offset), scale, extent) for offset, scale, extent in zip(*window, strict=True)]
        if any(offset is None for offset, _, _ in axes):
            return None
        return [range(offset * scale, offset * scale + extent) for offset, scale, extent in axes]

    def _is_exact(self, visit: Visit, where: range) -> bool:
        """Whether these bytes are what the instruction accesses, and not just a bound on that."""
        op, value = visit.step.op, self._hazards.unfolding.evaluator.value
        assert isinstance(op, Instruction)
        tiles = [
            (e.value, e.part)
            for e in op.effects()
            if isinstance(e.value, SSAValue) and isinstance(e.value.type, TileType)
        ]
        sizes = {tile: prod(tile_spec(tile).shape) for tile, _ in tiles}
        for tile, part in tiles:
            place = value(visit.valuation, tile)
            if not isinstance(place, Place) or place.slack:
                continue
            if isinstance(part, Element):
                return len(where) <= tile_spec(tile).dtype.nbytes(1)
            # A copy between tiles of two sizes takes only a part of the larger.
            is_whole = op.route() is None or sizes[tile] == min(sizes.values())
            if part is None and is_whole and where == range(place.address, place.stop):
                return True
        return False
