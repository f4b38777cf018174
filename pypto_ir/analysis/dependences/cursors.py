"""Where the cursor of each group stands at each `next`, `current` and `previous`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Body, Step
from pypto_ir.analysis.dependences.graph import Edge
from pypto_ir.analysis.dependences.residues import Residue, Residues
from pypto_ir.analysis.integers import Polynomial
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.structure import Jump, constant_of
from pypto_ir.dialects.tile.descriptors import GroupAccessOp, MakeGroupOp, NextOp, group_depth

_Cursors = dict[SSAValue, Residue]


class _Stage(NamedTuple):
    """The arm of a branch such as `if i < n` or `if i > 0`, which runs on consecutive trips of its loop."""

    arm: Body
    first: int
    """The number of its first trip."""
    trips: Polynomial
    """How many trips it runs on, unless this is negative."""


class Cursors:
    """Turns the cursors into values, with an atom wherever paths merge."""

    def __init__(self, residues: Residues, origins: Origins) -> None:
        self._residues, self._graph = residues, residues.graph
        self.after: dict[Operation, Residue] = {}
        """For each access to a group whose every `next` can be seen, the cursor just after it."""
        self._advances: dict[Step, dict[SSAValue, list[Step]]] = defaultdict(lambda: defaultdict(list))
        """For each loop and group, the steps of the `next` ops."""
        self._hidden: set[SSAValue] = set()
        for step in self._graph.steps:
            for op in step.scalars:
                if isinstance(op, NextOp) and isinstance(op.group.owner, MakeGroupOp):
                    for loop in step.body.loops:
                        self._advances[loop][op.group].append(step)
                elif isinstance(op, NextOp):
                    self._hidden |= origins.of(op.group)
        self._leaving: dict[Step, _Cursors] = {}
        self._stages: dict[Step, dict[SSAValue, _Stage]] = {}
        for step in filter(self._graph.is_reached, self._graph.steps):
            self._leaving[step] = self._run(step, self._arrive(step))
            if step.loop:
                self._stages[step] = self._find_stages(step)

    def _arrive(self, step: Step) -> _Cursors:
        edges = self._graph.arriving[step.number]
        forward = [self._along(edge) for edge in edges if not edge.repeats]
        first, *others = forward or [{}]
        merged = [it for other in others if other is not first for it in first if other.get(it, first[it]) != first[it]]
        if len(forward) < len(edges) and step.body.owner is not None:
            merged += [group for group in self._advances[step.body.owner] if group in first]
        return first | {group: self._merged(step, group) for group in merged} if merged else first

    def _merged(self, step: Step, group: SSAValue) -> Residue:
        return self._residues.merged((step, group), step, group_depth(group), partial(self._incoming, step, group))

    def _incoming(self, step: Step, group: SSAValue) -> Iterator[tuple[Edge, Residue]]:
        for edge in self._graph.arriving[step.number]:
            yield edge, self._along(edge).get(group) or Residue(group_depth(group))

    def _run(self, step: Step, cursors: _Cursors) -> _Cursors:
        for op in step.scalars:
            if isinstance(op, MakeGroupOp) and op.result not in self._hidden:
                cursors = cursors | {op.result: Residue(group_depth(op.result)).shifted(-1)}
            elif isinstance(op, GroupAccessOp) and op.group in cursors:
                if isinstance(op, NextOp):
                    cursors = cursors | {op.group: cursors[op.group].shifted(1)}
                self.after[op] = cursors[op.group]
        return cursors

    def _along(self, edge: Edge) -> _Cursors:
        """Return the cursors on an edge. One that only a stage advances follows from the loop's counter."""
        cursors, body, residues = self._leaving[edge.source], edge.target.body, self._residues
        if edge.target.index:
            loop, arm = body.steps[edge.target.index - 1], None
        elif body.loops:
            loop, arm = body.loops[-1], body
        else:
            return cursors
        for group, stage in self._stages.get(loop, {}).items():
            assert loop.loop is not None and loop.loop.bounds is not None
            depth, bounds = group_depth(group), loop.loop.bounds
            if arm is None:
                runs = residues.unknown((_Stage, stage.trips), loop, depth)
            elif arm is stage.arm:
                runs = residues.of(bounds.counter, depth).plus(residues.of(bounds.start, depth), -1)
                runs = runs.shifted(-stage.first)
            else:
                continue
            cursors = cursors | {group: self._leaving[loop][group].plus(runs, len(self._advances[loop][group]))}
        return cursors

    def _find_stages(self, loop: Step) -> dict[SSAValue, _Stage]:
        """Only groups over the same memory need this: each stage turns its own cursor, and they stay in step."""
        assert loop.loop is not None
        bounds, advances = loop.loop.bounds, self._advances[loop]
        if bounds is None or constant_of(bounds.step) != 1 or any(step.escapes for step in loop.bodies[0].steps):
            return {}
        if (end := loop.bodies[0].steps[-1].exit) is None or end.jump is not Jump.REPEAT:
            return {}
        arms: dict[tuple[int, ...] | None, dict[SSAValue, Body]] = defaultdict(dict)
        for group, steps in advances.items():
            bodies = {step.body for step in steps}
            if group in self._leaving[loop] and isinstance(group.owner, MakeGroupOp) and len(bodies) == 1:
                arms[group.owner.addrs][group] = bodies.pop()
        twins = [pair for same in arms.values() if len(set(same.values())) > 1 for pair in same.items()]
        return {group: stage for group, arm in twins if (stage := self._stage(loop, arm)) is not None}

    def _stage(self, loop: Step, arm: Body) -> _Stage | None:
        assert loop.loop is not None and loop.loop.bounds is not None
        integers, bounds = self._residues.integers, loop.loop.bounds
        first, stop, body = 0, integers.form(bounds.stop) - integers.form(bounds.start), arm
        conditions: list[SSAValue] = []
        while (owner := body.owner) is not loop:
            if owner is None or owner.branch is None or body is not owner.bodies[0]:
                return None
            conditions, body = [*conditions, owner.branch.condition], owner.body
        while conditions:
            op = conditions.pop().owner
            if isinstance(op, arith.AndIOp):
                conditions += op.operands
                continue
            if not isinstance(op, arith.CmpiOp) or (limit := self._limit(loop, op)) is None:
                return None
            is_upper, bound = limit
            if (distance := (bound - (stop if is_upper else first)).constant) is None:
                return None
            first, stop = (first, stop + min(distance, 0)) if is_upper else (first + max(distance, 0), stop)
        return _Stage(arm, first, stop - first)

    def _limit(self, loop: Step, op: arith.CmpiOp) -> tuple[bool, Polynomial] | None:
        """Read a comparison as `trip < bound` (True) or `trip >= bound` (False), where no trip changes the bound."""
        relation = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        if loop.loop is None or not relation.startswith("s"):
            return None
        lesser, greater = (op.lhs, op.rhs) if relation.startswith("sl") else (op.rhs, op.lhs)
        views = self._residues.integers, self._residues.earlier(loop)
        for sign in (1, -1):
            rests = {view.form(greater) - view.form(lesser) + view.trip(loop.loop) * sign for view in views}
            if len(rests) == 1:
                slack = rests.pop() - int(relation.endswith("t"))
                return (True, slack + 1) if sign == 1 else (False, slack * -1)
        return None
