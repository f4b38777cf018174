"""Interprets `@pl.jit.host` and `@pl.jit` bodies at compile time, running each loop and recording the tasks."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc

from pypto_ir.diagnostics import Finding, KernelError, invalid
from pypto_ir.dialects.system.ranks import AllReduceOp, CollectiveOp
from pypto_ir.frontend.liveness import names_in
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.value.arrays import Array
from pypto_ir.frontend.value.base import ValueTranslator
from pypto_ir.frontend.value.incore import InCoreTranslator, Operand
from pypto_ir.frontend.value.ordering import Access, TaskId, TaskOrder
from pypto_ir.frontend.value.outlining import Body, Outlined, Signature, outline
from pypto_ir.frontend.value.plan import Collective, Memory, Plan, Task, View, admitted, overlapping
from pypto_ir.frontend.value.terms import Dynamic, Function, Index, Plane, Scalar, Tensor
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE, Unrolled, spelled
from pypto_ir.frontend.values import UNBOUND, Call, Range, Refusal, Value, constant, describe, is_constant
from pypto_ir.target import DType

MAX_TRIPS = 1 << 16
_RETURNED = "return"
_Kind = DType | Index


class Scope(NamedTuple):
    """The value of a `pl.at(...)` call, which a `with` turns into a task."""

    name: str
    deps: Sequence[TaskId] = ()


@dataclass(frozen=True)
class Expired:
    description = "a value that ended with its pl.at scope"


class _Jump(Exception):
    """Raised to carry out a `break` or a `continue`."""


class Orchestrator(ValueTranslator):
    def __init__(self, plan: Plan, *, only_lowers: bool = False) -> None:
        super().__init__({})
        self.plan, self.plane, self.rank, self.loops = plan, Plane.host, 0, 0
        self.only_lowers = only_lowers
        """Whether to pass over a misplaced op, which only generating code for the device rejects."""
        self._varying: dict[str, _Kind] = {}
        """The scalars that a `pl.at` takes as arguments, so that all the trips of a loop share one kernel."""
        self.stated_kinds: dict[ast.expr, _Kind] = {}
        """The type that each `pl.cast` call last named, since its result is a plain Python number."""
        self._trips = 0
        self._order, self._last_task = TaskOrder(), TaskId(0)
        self._write_only: dict[str, View] = {}
        """The `Out` parameters of the running function and its callers, whose contents on entry are undefined."""
        self._dispatch: KernelError | None = None

    def run(self, entry: Function, arguments: Mapping[str, Value]) -> None:
        try:
            self.plan.result = self._enter(entry, dict(arguments))
        except Refusal as refusal:
            raise invalid(str(refusal), entry.line_of()) from None
        busy = {step.rank for step in self.plan.steps if isinstance(step, Task)}
        if self._dispatch is not None and len(busy) < self.plan.rank_count:
            raise self._dispatch

    # Calls

    def call(self, callee: Value, call: Call) -> Value:
        if not isinstance(callee, Function | FunctionType):
            return super().call(callee, call)
        # The callee has its own names, so one of them varies only if the call passes it a varying scalar.
        outer, passed = self._varying, names_in(call.node)[0]
        self._varying = {name: kind for name, kind in outer.items() if name in passed}
        try:
            return super().call(callee, call)
        finally:
            self._varying = outer

    def call_named(self, name: str, call: Call) -> Value:
        on_host = HOST.get(name) if self.plane is Plane.host else None
        if (builtin := on_host or CONTROL.get(name) or ANYWHERE.get(name)) is not None:
            return self.call_builtin(builtin, call)
        if name in HOST and name not in INCORE:
            raise Refusal(f"`{name}` runs only on the host; call it in a @pl.jit.host function, and pass it in")
        return self.misplaced(f"`{spelled(name)}`", call.args)

    def misplaced(self, what: str, operands: Iterable[Value]) -> Value:
        if self.only_lowers:
            return next((operand for operand in operands if isinstance(operand, View)), Expired())
        scope = " or under `with pl.at(level=pl.Level.CORE_GROUP):`" * (self.plane is Plane.device)
        raise Refusal(
            f"Misplaced tensor op: {what} in a {self.plane.value} body should be inside InCore block; "
            f"put it in a @pl.jit.incore function{scope}"
        )

    def call_function(self, function: Function, call: Call) -> Value:
        if function.plane is Plane.inline:
            return self.inline(function.function, call.args, call.kwargs)
        if function.plane is not (Plane.device if self.plane is Plane.host else Plane.incore):
            fix = "dispatch a @pl.jit function" if self.plane is Plane.host else "call a @pl.jit.incore function"
            raise Refusal(f"a {self.plane.value} function cannot call {function.description}; {fix} instead")
        keywords = dict(call.kwargs)
        if self.plane is Plane.host:
            self._dispatch_to(function, keywords.pop("device", None))
        try:
            given = function.signature.bind(*call.args, **keywords)
        except TypeError as error:
            names = ", ".join(function.signature.parameters)
            raise Refusal(f"`{function.name}` is called wrongly: {error}; pass ({names})") from None
        given.apply_defaults()
        return self._enter(function, given.arguments)

    def _dispatch_to(self, function: Function, device: Value) -> None:
        ranks = self.plan.rank_count
        if device is None and ranks > 1:
            raise Refusal(f"this does not say which rank runs `{function.name}`; pass device=r")
        if device is not None and (type(device) is not int or not 0 <= device < ranks):
            fix = f"use 0 to {ranks - 1}, or list more in DistributedConfig(device_ids=...)"
            raise Refusal(f"device={describe(device)} is not a rank; {fix}")
        self.rank, scalar = device or 0, None
        if self.loops and self._dispatch is None:
            cause = f"this loop leaves some of the {ranks} ranks without work, which is undefined"
            self._dispatch = self.error(f"{cause}; loop over pl.range(pld.world_size())")
        for name, annotation in function.annotations.items():
            if isinstance(annotation, Tensor) and scalar is not None:
                cause = f"TaskArgs: cannot add tensor after scalar: `{scalar}` comes before `{name}`"
                raise invalid(f"{cause}; put every tensor before every scalar", function.line_of(scalar))
            scalar = scalar or (name if isinstance(annotation, Scalar) else None)

    def _enter(self, function: Function, given: dict[str, Value]) -> Value:
        dimensions: dict[Dynamic, int] = {}
        notes = function.annotations
        arguments = {name: admitted(name, notes[name], value, dimensions) for name, value in given.items()}
        kinds = {name: it.dtype or _kind_of(arguments[name]) for name, it in notes.items() if isinstance(it, Scalar)}
        outputs = {name: arguments[name] for name, it in notes.items() if isinstance(it, Tensor) and it.is_output}
        saved = self.plane, self.dimensions, self.outputs, self._varying
        self.dimensions, self.outputs, self._varying = self.dimensions | dimensions, outputs, kinds
        outer, tensors = self._write_only, {name: it for name, it in notes.items() if isinstance(it, Tensor)}
        inputs = [
            it for name, it in arguments.items() if isinstance(it, View) and getattr(notes[name], "is_input", True)
        ]
        self._write_only = outer | {name: it for name, it in outputs.items() if not any(map(it.overlaps, inputs))}
        try:
            if function.plane is Plane.incore:
                return self._call_kernel(function, arguments, tensors)
            self._order = TaskOrder()
            self.plane, self.builder.location, caller = function.plane, UnknownLoc(), self.builder.location
            result = self.inline(function.function, (), arguments)
            self.builder.location = caller
            for output in outputs.values():
                if output in self.rebound and not output.memory.is_written and not self.only_lowers:
                    raise self.rebound[output]
            return result
        finally:
            self.plane, self.dimensions, self.outputs, self._varying = saved
            self._write_only = outer

    def collective(self, op: type[CollectiveOp], arguments: Mapping[str, Value]) -> None:
        if arguments["signal"] is None and (self.loops or op is not AllReduceOp):
            raise Refusal("only an allreduce outside all loops may omit its signal; pass an INT32 window as `signal`")
        if type(root := arguments.get("root", 0)) is not int or not 0 <= root < self.plan.rank_count:
            raise Refusal(f"root={describe(root)} is not a rank; use 0 to {self.plan.rank_count - 1}")
        if "target" in arguments:
            arguments["target"].memory.is_written = True
        stated = {name: value for name, value in arguments.items() if value is not None}
        self.plan.steps.append(Collective(op, self.builder.location, stated))

    # Kernels

    def _call_kernel(self, function: Function, arguments: Mapping[str, Value], notes: Mapping[str, Tensor]) -> Value:
        def body(tr: InCoreTranslator, values: dict[str, Value]) -> Value:
            tr.builder.location = UnknownLoc()
            return tr.inline(function.function, (), values)

        location = definition_of(function.function).location
        return self._launch(function, Scope(function.name), location, arguments, body, notes)

    def statement_With(self, node: ast.With) -> bool:
        scope = self.evaluate(node.items[0].context_expr)
        self.at(node)
        if not isinstance(scope, Scope) or len(node.items) > 1:
            raise Refusal("`with` opens one scope here; write `with pl.at(level=pl.Level.CORE_GROUP):`")
        read, assigned = names_in(node.body)
        frame, live = self.frame, assigned & self.frame.definition.liveness.after[node]
        used = read | live | assigned.intersection(self.outputs)
        captured = {name: value for name, value in self.env.items() if isinstance(name, str) and name in used}

        def body(tr: InCoreTranslator, values: dict[str, Value]) -> Value:
            tr.frame, tr.env = replace(frame, locations={}), dict(values.items())
            names = sorted(live) if tr.statements(node.body) else [_RETURNED]
            if tr.jumps:
                raise Refusal(
                    "a `break`, a `continue` or a conditional `return` cannot leave a pl.at scope; "
                    "decide that outside the scope"
                )
            return tuple((name, tr.env.get(name, UNBOUND)) for name in names)

        site = self._calling[-1], node
        scope = scope._replace(name=scope.name or frame.definition.node.name)
        results = dict(self._launch(site, scope, self.builder.location, captured, body, {}))
        if node.items[0].optional_vars is not None:
            self.assign(node.items[0].optional_vars, self._last_task)
        self.env.update(results)
        self._returned = _RETURNED in results
        return not self._returned

    def _launch(
        self,
        site: Hashable,
        scope: Scope,
        location: LocationAttr,
        values: Mapping[str, Value],
        body: Body,
        notes: Mapping[str, Tensor],
    ) -> Value:
        """Add a task that runs `body`. `notes` has the directions that the author declared; the rest are inferred."""
        passed: dict[str, Value] = {}
        parameters: list[tuple[str, Array | _Kind]] = []

        def parameter(key: str, value: Value) -> Value:
            """Make each tensor in `value` a parameter of the kernel, and replace it by that parameter's name."""
            if type(value) is tuple:
                return tuple(parameter(f"{key}.{place}", part) for place, part in enumerate(value))
            if isinstance(value, View):
                parameters.append((key, Array(value.shape, value.dtype, value.is_window, value.strides)))
            elif key in self._varying and isinstance(value, int | float):
                parameters.append((key, self._varying[key]))
            else:
                return value
            passed[key] = value
            return _Parameter(key)

        template = {key: parameter(key, value) for key, value in values.items()}
        arguments, plan = list(passed.values()), self.plan
        outputs = tuple(key for key, output in self.outputs.items() if passed.get(key) is output)
        facts = overlapping(arguments), plan.arch, plan.rank_count, tuple(self.dimensions.items())
        signature = Signature(tuple(parameters), outputs, *facts)

        def with_arguments(tr: InCoreTranslator, made: dict[str, Value]) -> Value:
            return body(tr, {key: _substituted(value, made) for key, value in template.items()})

        if (key := (site, signature, repr(template))) not in plan.kernels:
            plan.kernels[key] = outline(scope.name, location, signature, with_arguments)
        kernel = plan.kernels[key]
        warnings = self._check_directions(kernel, passed, notes, scope.deps)
        for position in kernel.written:
            arguments[position].memory.is_written = True
        for position, error in kernel.rebound.items():
            if not arguments[position].memory.is_written:
                raise error
        scratch = [self.allocate("handover", spec.shape, spec.dtype) for spec in kernel.scratch]
        plan.steps.append(Task(self.rank, kernel, [*arguments, *scratch], warnings))
        return _outside(kernel.result, arguments)

    def _check_directions(
        self, kernel: Outlined, passed: Mapping[str, Value], notes: Mapping[str, Tensor], deps: Sequence[TaskId]
    ) -> list[Finding]:
        accesses, warnings = [], []
        for position, (name, view) in enumerate(passed.items()):
            if not isinstance(view, View):
                continue
            note, writes, read = notes.get(name), position in kernel.written, kernel.loaded.get(position)
            is_output = writes if note is None else note.is_output or (writes and view.is_window)
            accesses.append(Access(name, view, read is not None, writes, is_output))
            if read is None or view.is_window:
                continue
            outputs = [name] if note is not None and not note.is_input else []
            if not view.memory.is_written:
                outputs += [key for key, it in self._write_only.items() if it.is_dense and it.overlaps(view)]
            for output in outputs[:1]:
                cause = f"this reads `{output}` before anything writes it, and a pl.Out tensor starts undefined"
                warnings.append(Finding("uninitialised", "warning", f"{cause}; annotate it pl.InOut", (read,)))
        self._last_task, races = self._order.add(accesses, deps, self.here())
        return warnings + races

    def allocate(self, name: str, shape: Any, dtype: DType) -> View:
        nbytes = dtype.nbytes(int(np.prod(shape, dtype=object)))
        try:
            self.plan.created.append(data := np.zeros(nbytes, np.uint8))
            return View.of(Memory(name, nbytes, data), shape, dtype)
        except (MemoryError, ValueError):
            raise Refusal(f"this machine cannot allocate {nbytes} bytes; make the tensor smaller") from None

    # Statements

    def _assignment(self, target: ast.expr, value: ast.expr) -> bool:
        varies = not names_in(value)[0].isdisjoint(self._varying)
        super()._assignment(target, value)
        for name in names_in(target)[1]:
            self._varying.pop(name, None)
            if isinstance(result := self.env[name], Memory) and not result.name:
                result.name = name
            elif varies and isinstance(result, int | float):
                self._varying[name] = self.stated_kinds.get(value) or _kind_of(result)
        return True

    def statement_AugAssign(self, node: ast.AugAssign) -> bool:
        super().statement_AugAssign(node)
        if isinstance(node.target, ast.Name) and (name := node.target.id) in self._varying:
            kind, result = self._varying[name], self.env[name]
            is_float = isinstance(kind, DType) and kind.is_float()
            if kind is DType.BOOL or is_float != isinstance(result, float):
                self._varying[name] = _kind_of(result)
        return True

    def statement_For(self, node: ast.For) -> bool:
        counted = self.evaluate(node.iter)
        self.at(node)
        if not isinstance(counted, Range) or not isinstance(node.target, ast.Name):
            raise Refusal(f"a function cannot loop over {describe(counted)} like this; write `for i in pl.range(n)`")
        if isinstance(counted, Unrolled):
            self._varying.pop(node.target.id, None)
        else:
            self._varying[node.target.id] = Index.INDEX
        return self._repeat(node, map(partial(self.assign, node.target), range(*constant(counted.parts))))

    def statement_While(self, node: ast.While) -> bool:
        return self._repeat(node, takewhile(lambda _: self.test(node.test), count()))

    def _repeat(self, node: ast.For | ast.While, trips: Iterator[object]) -> bool:
        if node.orelse:
            raise Refusal("a loop's `else` is not supported; set a flag before the `break`, and test it")
        with self._in_loop():
            for _ in trips:
                self._trips, self.steps = self._trips + 1, 0  # trips have a limit of their own
                if self._trips > MAX_TRIPS:
                    self.at(node)
                    raise Refusal(f"the loops around kernels make over {MAX_TRIPS} trips; move this one into a kernel")
                try:
                    if not self.statements(node.body):
                        return False
                except _Jump as jump:
                    if isinstance(jump.args[0], ast.Break):
                        break
        return True

    @contextmanager
    def _in_loop(self) -> Iterator[None]:
        self.loops += 1
        try:
            yield
        finally:
            self.loops -= 1

    def statement_Break(self, node: ast.stmt) -> bool:
        raise _Jump(node)

    statement_Continue = statement_Break

    # Operators and subscripts

    def binary(self, kind: object, left: Value, right: Value) -> Value:
        if isinstance(left, View) or isinstance(right, View):
            return self.misplaced("this operator", (left, right))
        if self.plane is Plane.device and kind in (ast.FloorDiv, ast.Mod) and type(left) is type(right) is int:
            is_negative = left < 0 if kind is ast.Mod else (left < 0) != (right < 0)  # a device truncates, as C does
            return super().binary(kind, abs(left), abs(right)) * (-1 if is_negative else 1)
        return super().binary(kind, left, right)

    def unary(self, kind: type[ast.unaryop], value: Value) -> Value:
        if isinstance(value, View) and kind is not ast.Not:
            return self.misplaced("this operator", (value,))
        return super().unary(kind, value)

    def subscript(self, value: Value, index: Value) -> Value:
        if not isinstance(value, View):
            return super().subscript(value, index)
        parts = index if isinstance(index, tuple) else (index,)
        if self.plane is Plane.host and type(parts[0]) is int and value.shape[0] <= parts[0] < self.plan.rank_count:
            raise Refusal(
                f"Shape mismatch: this tensor has {value.shape[0]} rows for {self.plan.rank_count} ranks; "
                'give it one for each rank, and declare that dimension pl.dynamic("NR")'
            )
        part = self.apply("slice", value, *self.region(index, value.shape))
        kept = [axis for axis in range(len(value.shape)) if axis >= len(parts) or isinstance(parts[axis], slice)]
        if not kept:
            raise Refusal("reading an element outside a kernel is not supported; read it there, or pass a scalar")
        return replace(part, shape=tuple(part.shape[it] for it in kept), strides=tuple(part.strides[it] for it in kept))

    def store_subscript(self, container: Value, index: Value, value: Value) -> None:
        if not isinstance(container, View):
            super().store_subscript(container, index, value)
        self.misplaced("this assignment to a tensor", ())


class _Parameter(NamedTuple):
    name: str


def _substituted(value: Value, made: Mapping[str, Value]) -> Value:
    if isinstance(value, _Parameter):
        return made[value.name]
    return tuple(_substituted(part, made) for part in value) if type(value) is tuple else value


def _outside(value: Value, arguments: list[Value]) -> Value:
    """Translate a value that a kernel returns into the caller's terms."""
    if type(value) is tuple:
        return tuple(_outside(part, arguments) for part in value)
    if isinstance(value, Operand):
        return arguments[value.position]
    return constant(value) if is_constant(value) else Expired()


def _kind_of(number: float) -> _Kind:
    return DType.BOOL if isinstance(number, bool) else DType.FP32 if isinstance(number, float) else Index.INDEX
