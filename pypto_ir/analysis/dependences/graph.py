"""The control-flow graph of a control-flow tree. Each step is one node, however many slots its loops go round."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.dialects.structure import Jump, constant_of, constant_trips


@dataclass(eq=False, frozen=True, slots=True)
class Edge:
    source: Step
    target: Step
    bindings: Sequence[tuple[SSAValue, SSAValue]] = ()
    """Each merged value, with the value that it takes."""
    loop: Step | None = None
    """The loop that starts a trip on this edge."""

    @property
    def repeats(self) -> bool:
        return self.loop is not None and self.loop is not self.source


class Graph:
    """Only an edge that repeats a loop leads to an earlier step, or to the same one."""

    def __init__(self, tree: ControlTree) -> None:
        self.steps = tree.steps
        self.leaving: list[list[Edge]] = [[] for _ in self.steps]
        """The edges from each step, by its number. A step that no path reaches has none."""
        self.arriving: list[list[Edge]] = [[] for _ in self.steps]
        for step in self.steps:
            if self.is_reached(step):
                self.leaving[step.number] = list(_edges(step))
                for edge in self.leaving[step.number]:
                    self.arriving[edge.target.number].append(edge)

    def is_reached(self, step: Step) -> bool:
        return not step.number or bool(self.arriving[step.number])

    def inside(self, step: Step) -> Sequence[Step]:
        """Return a step and all that it holds."""
        return self.steps[step.number : step.last + 1]


def _edges(step: Step) -> Iterator[Edge]:
    if step.loop is not None:
        yield from _next_trip(step, step, step.loop.inits)
    elif step.bodies:
        known = constant_of(step.branch.condition) if step.branch else None
        for arm, body in enumerate(step.bodies):
            if known is None or bool(known) != bool(arm):
                yield Edge(step, body.steps[0])
    elif step.exit is None:
        yield Edge(step, step.following)
    elif step.destination is not None and step.exit.jump is Jump.REPEAT:
        yield from _next_trip(step, step.destination, step.exit.values)
    elif step.destination is not None:
        yield _leave(step, step.destination, step.exit.values)


def _leave(source: Step, left: Step, values: Sequence[SSAValue]) -> Edge:
    assert left.op is not None
    return Edge(source, left.following, list(zip(left.op.results, values, strict=True)))


def _next_trip(source: Step, step: Step, values: Sequence[SSAValue]) -> Iterator[Edge]:
    assert step.loop is not None
    trips, is_first = constant_trips(step.loop), source is step
    if trips is None or trips >= (1 if is_first else 2):
        yield Edge(source, step.bodies[0].steps[0], list(zip(step.loop.carried, values, strict=True)), step)
    if step.loop.bounds is not None and not (is_first and trips):
        yield _leave(source, step, values)
