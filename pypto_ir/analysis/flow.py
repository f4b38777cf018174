"""The control-flow graph of one kind of core. It can be built before tiles have addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple, TypeVar

from xdsl.dialects import arith
from xdsl.ir import Block, SSAValue

from pypto_ir.analysis.control_tree import ControlTree, Step
from pypto_ir.dialects.structure import Jump, as_loop, constant_of, constant_trips
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.target import Core

_State = TypeVar("_State")
_MAX_PEELED = 3
"""The most nested loops whose first trip is peeled. Each doubles the nodes inside it."""


@dataclass(eq=False, slots=True)
class Node:
    """A step of the control-flow tree, together with the scalar ops just before it."""

    step: Step
    trips: tuple[tuple[Step, bool], ...]
    """Each enclosing loop that tests for its first trip, and whether this node is in that trip."""
    edges: list[Edge] = field(default_factory=list)
    predecessors: list[Node] = field(default_factory=list)


class Edge(NamedTuple):
    target: Node
    bindings: Sequence[tuple[SSAValue, SSAValue]] = ()
    """The values that merge at the target, each paired with the value that this edge passes to it."""
    repeats: bool = False
    skipped: Step | None = None
    """The loop that makes no trip on this edge."""


class Flow:
    def __init__(self, tree: ControlTree, core: Core) -> None:
        self._core = core
        self._tests = {step: test for step in tree.steps if (test := _first_trip_test(step, tree))}
        self._peeled = {loop for loop, _ in self._tests.values()}
        self._known: dict[tuple[Step, tuple[tuple[Step, bool], ...]], Node] = {}
        self.nodes: list[Node] = []
        self._node(tree.top.steps[0], ())
        for node in self.nodes:
            node.edges = list(self._edges(node))
            for edge in node.edges:
                edge.target.predecessors.append(node)
        self.nodes.sort(key=lambda node: node.step.number)

    def forward(
        self,
        initial: _State,
        transfer: Callable[[Node, _State], _State],
        join: Callable[[_State, _State], _State],
        cross: Callable[[Edge, _State], _State] = lambda _, state: state,
    ) -> dict[Node, _State]:
        """Return the state on arrival at each node."""
        order = {node: place for place, node in enumerate(self.nodes)}
        states, pending, queued = {self.nodes[0]: initial}, [0], {0}
        while pending:
            queued.remove(place := heappop(pending))
            node = self.nodes[place]
            after = transfer(node, states[node])
            for edge in node.edges:
                old, new = states.get(edge.target), cross(edge, after)
                states[edge.target] = new = new if old is None else join(old, new)
                if new != old and order[edge.target] not in queued:
                    queued.add(order[edge.target])
                    heappush(pending, order[edge.target])
        return states

    def _node(self, step: Step, trips: tuple[tuple[Step, bool], ...]) -> Node:
        key = step, tuple(entry for entry in trips if entry[0] in step.body.loops)
        if key not in self._known:
            self._known[key] = Node(*key)
            self.nodes.append(self._known[key])
        return self._known[key]

    def _edges(self, node: Node) -> Iterator[Edge]:
        step = node.step
        if step.loop is not None:
            yield from self._next_trip(node, step, step.loop.inits, is_first=True)
        elif step.branch is not None:
            taken = self._decision(node, step.branch.condition)
            for truth, body in zip((True, False), step.bodies, strict=True):
                if taken in (None, truth):
                    yield Edge(self._node(body.steps[0], node.trips))
        elif step.bodies and not (isinstance(step.op, SectionOp) and step.op.core is not self._core):
            yield Edge(self._node(step.bodies[0].steps[0], node.trips))
        elif step.exit is None:
            yield Edge(self._node(step.following, node.trips))
        elif step.destination is not None and step.exit.jump is Jump.REPEAT:
            yield from self._next_trip(node, step.destination, step.exit.values, is_first=False)
        elif step.destination is not None:
            yield self._leave(node, step.destination, step.exit.values)

    def _decision(self, node: Node, condition: SSAValue) -> bool | None:
        if node.step in self._tests:
            loop, holds_at_first = self._tests[node.step]
            return next((is_first == holds_at_first for each, is_first in node.trips if each is loop), None)
        return None if (known := constant_of(condition)) is None else bool(known)

    def _leave(self, node: Node, step: Step, values: Sequence[SSAValue]) -> Edge:
        assert step.op is not None
        return Edge(self._node(step.following, node.trips), list(zip(step.op.results, values, strict=True)))

    def _next_trip(self, node: Node, step: Step, values: Sequence[SSAValue], is_first: bool) -> Iterator[Edge]:
        assert step.loop is not None
        if step.loop.bounds is not None and not (is_first and constant_trips(step.loop)):
            yield self._leave(node, step, values)._replace(skipped=step if is_first else None)
        trips = tuple(entry for entry in node.trips if entry[0].number < step.number)
        if step in self._peeled and len(trips) < _MAX_PEELED:
            trips += ((step, is_first),)
        bindings = list(zip(step.loop.carried, values, strict=True))
        yield Edge(self._node(step.bodies[0].steps[0], trips), bindings, repeats=not is_first)


def _first_trip_test(step: Step, tree: ControlTree) -> tuple[Step, bool] | None:
    """For a branch like `if k == 0`, return the loop of `k` and the value that only its first trip gives the test."""
    test = step.branch.condition.owner if step.branch else None
    if not isinstance(test, arith.CmpiOp):
        return None
    predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
    for counter, other, beyond in ((test.lhs, test.rhs, "sgt"), (test.rhs, test.lhs, "slt")):
        loop = as_loop(counter.owner.parent_op()) if isinstance(counter.owner, Block) else None
        if loop is None or loop.bounds is None or counter is not loop.bounds.counter:
            continue
        start, rises = constant_of(loop.bounds.start), (constant_of(loop.bounds.step) or 0) > 0
        is_start = other is loop.bounds.start or (start is not None and start == constant_of(other))
        if is_start and (predicate in ("eq", "ne") or (predicate == beyond and rises)):
            return tree.step_at[loop.op], predicate == "eq"
    return None
