"""Builds the `value.graph` of an entry, and one for each function that it dispatches."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Block, Region, SSAValue

from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import invalid
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.structure import value_flows
from pypto_ir.dialects.value import tasks
from pypto_ir.dialects.value.types import ViewSpec, ViewType
from pypto_ir.frontend.context import name_value
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.value import scopes, tensors  # noqa: F401  (they fill the tables)
from pypto_ir.frontend.value.base import Kind
from pypto_ir.frontend.value.orchestration import Orchestrator, Parameter, Scope, Unit, substituted
from pypto_ir.frontend.value.outlining import Expired, Outlined
from pypto_ir.frontend.value.terms import Function, Plane, Tensor
from pypto_ir.frontend.values import Call, Refusal, Scalar, Value, constant, has_type, is_constant


@dataclass
class Graph:
    op: tasks.GraphOp
    result: Value
    """What the function returns. A `Parameter` in it stands for an argument, or for an operand of `value.results`."""
    written: set[str]
    write_only: list[str]
    """The `Out` parameters, whose contents on entry are undefined."""

    @property
    def names(self) -> list[str]:
        return [name.data for name in self.op.arg_names]


class Translation:
    """The graphs of one entry for one set of argument types, and the kernels that they start."""

    def __init__(
        self, unit: Unit, entry: Function, template: Mapping[str, Value], kinds: Mapping[str, ViewSpec | Kind]
    ):
        self.unit = unit
        self.graphs: dict[str, Graph] = {}
        self._made: dict[Hashable, Graph] = {}
        try:
            with collector_paused():
                self.entry = self._graph(entry, template, kinds)
        except Refusal as refusal:
            raise invalid(str(refusal), entry.line_of()) from None
        launches = (op for it in self.graphs.values() for op in it.op.walk() if isinstance(op, tasks.LaunchOp))
        known = self._kernels_by_name()
        self.kernels = {op.kernel: known[op.kernel] for op in launches}

    def _kernels_by_name(self) -> dict[str, Outlined]:
        return {it.kernel.sym_name.data: it for it in self.unit.kernels.values()}

    def _graph(self, function: Function, template: Mapping[str, Value], kinds: Mapping[str, ViewSpec | Kind]) -> Graph:
        if (key := (function, repr(template), tuple(kinds.items()))) in self._made:
            return self._made[key]
        tr, location = (
            Orchestrator(self.unit, function.plane, self._dispatch),
            definition_of(function.function).location,
        )
        entry, tr.builder.location = tr.builder.entry, location
        made = {name: _argument(tr, name, kind) for name, kind in kinds.items()}
        arguments = {name: substituted(value, made) for name, value in template.items()}
        notes = {name: it for name, it in function.annotations.items() if isinstance(it, Tensor) and it.is_output}
        tr.outputs, tr.builder.location = {name: arguments[name] for name in notes}, UnknownLoc()
        if function.plane is Plane.incore:  # a kernel is shown as the only task of a graph
            result = tr.call_kernel(function, Call(ast.Call(ast.Name(""), [], []), (), arguments), Scope())[0]
        else:
            result = tr.paste(function, arguments)
        tr.builder.location = location
        origins, names = _Origins(entry), dict[SSAValue, str](zip(entry.args, kinds, strict=True))
        returned: list[Value] = []

        def exported(value: Value) -> Value:
            if type(value) is tuple:
                return tuple(map(exported, value))
            if has_type(value, ViewType) and len(same := origins.of(value, views=False)) == 1 and same[0] in names:
                return Parameter(names[same[0]])
            if not has_type(value, ViewType) and not (isinstance(value, Scalar) and value.known is None):
                return constant(value) if is_constant(value) else Expired()
            returned.append(value)
            return Parameter(str(len(returned) - 1))

        result = exported(result)
        tr.emit(tasks.ResultsOp, values=tuple(returned))
        tr.builder.finish()
        written = {origin for value in self._written(entry) for origin in origins.of(value)}
        for output, error in tr.rebound.items():
            if written.isdisjoint(origins.of(output)) and not self.unit.only_lowers:
                raise error
        if tr.idle_ranks is not None and len(tr.busy_ranks) < self.unit.rank_count:
            raise tr.idle_ranks
        name = f"{function.name}.graph{len(self.graphs) or ''}"
        op = located(tasks.GraphOp(name, list(kinds), Region(entry), arch=self.unit.arch), location)
        write_only = [name for name, note in notes.items() if not note.is_input]
        self._made[key] = self.graphs[name] = Graph(
            op, result, {names[it] for it in written if it in names}, write_only
        )
        return self._made[key]

    def _dispatch(self, tr: Orchestrator, function: Function, arguments: Mapping[str, Value], rank: Value) -> Value:
        assert function.plane is Plane.device
        template, kinds, passed = tr.parameters(arguments, function.annotations)
        graph = self._graph(function, template, kinds)
        tr.emit(tasks.DispatchOp, graph=graph.op.sym_name.data, inputs=tuple(passed.values()), rank=rank)
        return substituted(graph.result, defaultdict(lambda: Expired("a value that stays on its device"), passed))

    def _written(self, entry: Block) -> Iterator[SSAValue]:
        kernels = self._kernels_by_name()
        for op in entry.walk():
            if isinstance(op, tasks.LaunchOp | tasks.DispatchOp):
                callee = kernels[op.kernel] if isinstance(op, tasks.LaunchOp) else self.graphs[op.graph]
                yield from (it for name, it in zip(callee.names, op.inputs, strict=True) if name in callee.written)
            elif isinstance(op, tasks.SetOp | tasks.CopyOp | tasks.CollectiveOp) and op.target is not None:
                yield op.target


def _argument(tr: Orchestrator, name: str, kind: ViewSpec | Kind) -> Value:
    if not isinstance(kind, ViewSpec):
        return tr.scalar_argument(name, kind)
    name_value(tensor := tr.builder.entry.insert_arg(ViewType(kind), len(tr.builder.entry.args)), name)
    return tensor


class _Origins:
    """Finds the tensors that a value may be, through control flow and, if asked, through views."""

    def __init__(self, entry: Block) -> None:
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for source, merged in (flow for op in entry.ops for flow in value_flows(op)):
            self._sources[merged].append(source)

    def of(self, value: SSAValue, *, views: bool = True) -> list[SSAValue]:
        reached, found = [value], []
        for each in reached:
            is_view = views and isinstance(each.owner, tasks.SubviewOp | tasks.ViewAsOp)
            earlier = [each.owner.operands[0]] if is_view else self._sources[each]  # type: ignore[union-attr]
            reached += [it for it in dict.fromkeys(earlier) if it not in reached]
            found += [each] * (not earlier)
        return found
