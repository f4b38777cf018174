"""Translates the body of a `@pl.jit` or `@pl.jit.host` function, outlining each scope in it as a kernel."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import SSAValue

from pypto_ir.diagnostics import KernelError, invalid
from pypto_ir.dialects.system.control import LeaveOp
from pypto_ir.dialects.system.ranks import AllReduceOp, CollectiveOp
from pypto_ir.dialects.value import tasks
from pypto_ir.dialects.value.types import ArrayType, ViewSpec, ViewType, view_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.liveness import names_in
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.value.base import Kind, ValueTranslator, kept_axes
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.outlining import Body, Expired, Outlined, Returned, Signature, outline
from pypto_ir.frontend.value.parameters import admitted
from pypto_ir.frontend.value.terms import Function, Plane, SplitMode, Tensor
from pypto_ir.frontend.value.terms import Scalar as ScalarNote
from pypto_ir.frontend.value.vocabulary import ANYWHERE, CONTROL, HOST, INCORE, scalar_dtype, spelled
from pypto_ir.frontend.values import (
    UNBOUND,
    Call,
    Compound,
    Range,
    Refusal,
    Scalar,
    Value,
    constant,
    describe,
    has_type,
    is_constant,
)

_RETURNED = "return"


class Scope(NamedTuple):
    """The value of `pl.at(...)` or `pl.spmd(...)`, which a `with` or a `for` turns into a task."""

    name: str = ""
    deps: tuple[SSAValue, ...] = ()
    blocks: Value = None
    untracked: tuple[Value, ...] = ()
    predicate: Value = True
    split: SplitMode = SplitMode.NONE


class Grouping(NamedTuple):
    """The value of a call that opens a `with` around several tasks."""

    is_manual: bool | None = None


class Untracked(NamedTuple):
    """The value of `pl.no_dep(tensor)`."""

    tensor: Value


class Parameter(NamedTuple):
    """Stands for an argument, among the constants that a kernel or a graph is specialised for."""

    name: str


@dataclass
class Unit:
    """What the translation of one entry shares."""

    arch: str
    rank_count: int
    kernels: dict[Hashable, Outlined]
    """The cache of translated kernels, which outlives the unit."""
    only_lowers: bool = False
    """Whether to pass over a misplaced op, which only generating code for the device rejects."""
    callbacks: dict[str, Function] = field(default_factory=dict)


Dispatch = Callable[["Orchestrator", Function, Mapping[str, Value], Value], Value]
"""Has a rank run a device's function, and gives its result."""


class Orchestrator(ValueTranslator):
    def __init__(self, unit: Unit, plane: Plane, dispatch: Dispatch) -> None:
        super().__init__({})
        self.unit, self.plane, self._dispatch = unit, plane, dispatch
        self.loops, self.is_manual = 0, False
        self.busy_ranks: set[int] = set()
        self.idle_ranks: KernelError | None = None
        """The error to raise if some rank gets no work."""

    def extent(self, tensor: Value, axis: int) -> Value:
        self.indices.add(size := self.builder.optional(self.emit(tasks.ExtentOp, source=tensor, axis=axis)))
        return scalars.wrap_result(size)

    def viewed(self, kind: type[tasks.NewViewOp], like: ViewSpec, shape: Value, /, **arguments: Value) -> SSAValue:
        """Emit an op that gives a tensor of this shape, and otherwise `like` another."""
        if not isinstance(shape, tuple) or not shape or not all(scalars.is_number(it) for it in shape):
            raise Refusal(f"the shape is {describe(shape)}; pass a list of positive integers")
        static = tuple(constant(size) if is_constant(size) else None for size in shape)
        if not all(size is None or (type(size) is int and size > 0) for size in static):
            raise Refusal(f"the shape is {list(static)}; pass a list of positive integers")
        return self.emit(kind, ViewType(like._replace(shape=static)), shape=shape, **arguments).result

    # Calls

    def call_named(self, name: str, call: Call) -> Value:
        on_host = HOST.get(name) if self.plane is Plane.host else None
        if (builtin := on_host or CONTROL.get(name) or ANYWHERE.get(name)) is not None:
            return self.call_builtin(builtin, call)
        if name in HOST and name not in INCORE:
            raise Refusal(f"`{name}` runs only on the host; call it in a @pl.jit.host function, and pass it in")
        return self.misplaced(f"`{spelled(name)}`", call.args)

    def misplaced(self, what: str, operands: Iterable[Value]) -> Value:
        if self.unit.only_lowers:
            return next((operand for operand in operands if has_type(operand, ViewType)), Expired())
        scope = " or under `with pl.at(level=pl.Level.CORE_GROUP):`" * (self.plane is Plane.device)
        raise Refusal(
            f"Misplaced tensor op: {what} in a {self.plane.value} body should be inside InCore block; "
            f"put it in a @pl.jit.incore function{scope}"
        )

    def call_function(self, function: Function, call: Call) -> Value:
        if function.plane is Plane.inline:
            return self.paste(function, function.bound(call))
        if self.plane is Plane.device:
            return self.call_kernel(function, call, Scope())[0]
        if function.plane is Plane.callback:
            self.unit.callbacks[function.name] = function
            self.emit(tasks.CallbackOp, callee=function.name, inputs=tuple(function.bound(call).values()))
            return None
        if function.plane is not Plane.device:
            raise Refusal(
                f"a {self.plane.value} function cannot call {function.description}; dispatch a @pl.jit function"
            )
        keywords = dict(call.kwargs)
        rank = self._rank_for(function, keywords.pop("device", None))
        return self._dispatch(self, function, _admitted(function, call._replace(kwargs=keywords)), rank)

    def _rank_for(self, function: Function, device: Value) -> Value:
        ranks = self.unit.rank_count
        if device is None and ranks > 1:
            raise Refusal(f"this does not say which rank runs `{function.name}`; pass device=r")
        if not is_constant(device):
            self.busy_ranks.update(range(ranks))
        elif type(device := constant(0 if device is None else device)) is not int or not 0 <= device < ranks:
            fix = f"use 0 to {ranks - 1}, or list more in DistributedConfig(device_ids=...)"
            raise Refusal(f"device={describe(device)} is not a rank; {fix}")
        else:
            self.busy_ranks.add(device)
        if self.loops and self.idle_ranks is None:
            cause = f"this loop leaves some of the {ranks} ranks without work, which is undefined"
            self.idle_ranks = self.error(f"{cause}; loop over pl.range(pld.world_size())")
        scalar = None
        for name, annotation in function.annotations.items():
            if isinstance(annotation, Tensor) and scalar is not None:
                cause = f"TaskArgs: cannot add tensor after scalar: `{scalar}` comes before `{name}`"
                raise invalid(f"{cause}; put every tensor before every scalar", function.line_of(scalar))
            scalar = scalar or (name if isinstance(annotation, ScalarNote) else None)
        return device

    def collective(self, op: type[CollectiveOp], arguments: Mapping[str, Value]) -> None:
        if arguments["signal"] is None and (self.loops or op is not AllReduceOp):
            raise Refusal("only an allreduce outside all loops may omit its signal; pass an INT32 window as `signal`")
        if type(root := arguments.get("root", 0)) is not int or not 0 <= root < self.unit.rank_count:
            raise Refusal(f"root={describe(root)} is not a rank; use 0 to {self.unit.rank_count - 1}")
        self.emit(tasks.CollectiveOp, None, kind=op.name, **arguments)

    def parameters(
        self, values: Mapping[str, Value], notes: Mapping[str, object]
    ) -> tuple[dict[str, Value], dict[str, ViewSpec | Kind], dict[str, Value]]:
        """Split what a callee gets into a template of constants, the types of its parameters, and their arguments."""
        kinds: dict[str, ViewSpec | Kind] = {}
        passed: dict[str, Value] = {}

        def parameter(key: str, value: Value) -> Value:
            if type(value) is tuple:
                return tuple(parameter(f"{key}.{place}", part) for place, part in enumerate(value))
            if has_type(value, ViewType):
                kinds[key], passed[key] = view_spec(value), value
            elif isinstance(note := notes.get(key), ScalarNote) or (isinstance(value, Scalar) and value.known is None):
                kind = kinds[key] = getattr(note, "dtype", None) or self.kind_of(value)
                passed[key] = scalars.convert(self.builder, value, scalar_dtype(kind))
            else:
                return Expired() if isinstance(value, SSAValue | Compound) else constant(value)
            return Parameter(key)

        return {key: parameter(key, value) for key, value in values.items()}, kinds, passed

    # Tasks

    def call_kernel(self, function: Function, call: Call, scope: Scope) -> tuple[Value, Value]:
        """Start an InCore function as a task, and return its result and the task's id."""
        if not isinstance(function, Function) or function.plane is not Plane.incore:
            cause = f"a {self.plane.value} function cannot call {describe(function)}"
            raise Refusal(f"{cause}; call a @pl.jit.incore function instead")
        marked = tuple(it.tensor for it in (*call.args, *call.kwargs.values()) if isinstance(it, Untracked))
        args, keywords = tuple(map(_unmarked, call.args)), {key: _unmarked(it) for key, it in call.kwargs.items()}

        def body(tr: InCoreTranslator, values: dict[str, Value]) -> Value:
            tr.builder.location = UnknownLoc()
            return tr.paste(function, values)

        scope = scope._replace(name=function.name, untracked=(*scope.untracked, *marked))
        arguments = _admitted(function, Call(call.node, args, keywords))
        return self._launch(
            function, scope, definition_of(function.function).location, arguments, body, function.annotations
        )

    def _kernel_call(self, node: ast.With, scope: Scope) -> bool:
        """Translate a `pl.spmd` whose body only calls an InCore function, and tell whether this is one."""
        (only, *others), call = node.body, getattr(node.body[0], "value", None)
        if scope.blocks is None or others or not isinstance(only, ast.Expr | ast.Assign | ast.AnnAssign):
            return False
        if not isinstance(call, ast.Call) or "get_block_" in ast.unparse(call):
            return False
        if getattr(callee := self.evaluate(call.func), "plane", None) is not Plane.incore:
            return False
        result, task = self.call_kernel(callee, self.arguments(call), scope)
        for target in getattr(only, "targets", [only.target] if isinstance(only, ast.AnnAssign) else []):
            self.assign(target, result)
        if node.items[0].optional_vars is not None:
            self.assign(node.items[0].optional_vars, task)
        return True

    def _scope(self, node: ast.With | ast.For, scope: Scope) -> bool:
        read, assigned = names_in(node.body)
        frame, live = self.frame, assigned & self.frame.definition.liveness.after[node]
        used = read | live | assigned.intersection(self.outputs)
        captured = {name: value for name, value in self.env.items() if isinstance(name, str) and name in used}
        captured = {name: it for name, it in captured.items() if not (isinstance(it, Expired) and name in assigned)}

        def body(tr: InCoreTranslator, values: dict[str, Value]) -> Value:
            tr.frame, tr.env = replace(frame, locations={}), dict(values.items())
            if isinstance(node, ast.For):
                tr.assign(node.target, tr.apply("get_block_idx"))
            names = sorted(live) if tr.statements(node.body) else [_RETURNED]
            if tr.jumps:
                raise Refusal(
                    "a `break`, a `continue` or a conditional `return` cannot leave a pl.at scope; "
                    "decide that outside the scope"
                )
            changed = (name for name in names if tr.env.get(name, UNBOUND) is not values.get(name, UNBOUND))
            return tuple((name, tr.env.get(name, UNBOUND)) for name in changed)

        scope = scope._replace(name=scope.name or frame.definition.node.name)
        results, task = self._launch((self._calling[-1], node), scope, self.builder.location, captured, body, {})
        self.env.update(results)
        if isinstance(node, ast.With) and node.items[0].optional_vars is not None:
            self.assign(node.items[0].optional_vars, task)
        if _RETURNED not in dict(results):
            return True
        if self.builder.block is self._frame_block:
            self._returned = True
        else:
            self.jump(LeaveOp())
        return False

    def _launch(
        self,
        site: Hashable,
        scope: Scope,
        location: LocationAttr,
        values: Mapping[str, Value],
        body: Body,
        notes: Mapping[str, object],
    ) -> tuple[Value, Value]:
        """Emit a task that runs `body`. `notes` has the directions that the author declared; the rest are inferred."""
        template, kinds, passed = self.parameters(values, notes)
        tensors = {key: it for key, it in notes.items() if isinstance(it, Tensor)}
        declared = [key for key, it in tensors.items() if it.is_output]
        signature = Signature(
            tuple(kinds.items()),
            tuple(declared or (key for key, output in self.outputs.items() if passed.get(key) is output)),
            tuple(key for key, value in passed.items() if self._is_fresh(value)),
            self.unit.arch,
            self.unit.rank_count,
            tuple((size, given) for size, given in self.dimensions.items() if type(given) is int),
            scope.blocks is not None,
            scope.split,
        )

        def with_arguments(tr: InCoreTranslator, made: dict[str, Value]) -> Value:
            return body(tr, {key: substituted(value, made) for key, value in template.items()})

        kernels = self.unit.kernels
        if (key := (site, signature, repr(template))) not in kernels:
            taken = {it.kernel.sym_name.data for it in kernels.values()}
            names = (f"{scope.name}_{number}" if number else scope.name for number in range(len(taken) + 1))
            kernels[key] = outline(next(it for it in names if it not in taken), location, signature, with_arguments)
        kernel = kernels[key]
        passed |= {name: self.viewed(tasks.CreateOp, spec, spec.shape) for name, spec in kernel.spills.items()}
        self.rebound |= {passed[name]: error for name, error in kernel.rebound.items()}

        def positions(test: Callable[[str], object]) -> tuple[int, ...]:
            return tuple(at for at, name in enumerate(kernel.names) if has_type(passed[name], ViewType) and test(name))

        def is_output(name: str) -> bool:
            return name in declared or (name in kernel.written and (name not in tensors or tensors[name].IS_WINDOW))

        blocks, runs = 1 if scope.blocks is None else scope.blocks, self.truth(scope.predicate)
        task = self.emit(
            tasks.LaunchOp,
            kernel=kernel.kernel.sym_name.data,
            inputs=tuple(passed[name] for name in kernel.names),
            blocks=blocks if runs is True else self.binary(ast.Mult, blocks, runs),
            deps=scope.deps,
            outputs=positions(is_output),
            write_only=positions(lambda name: name in tensors and not tensors[name].is_input),
            untracked=positions(lambda name: passed[name] in scope.untracked),
            manual=self.is_manual,
        )
        return self._outside(kernel.result, passed), task.result

    def _is_fresh(self, value: Value) -> bool:
        made = value.owner if isinstance(value, SSAValue) else None
        is_here = isinstance(made, tasks.CreateOp) and made.fill is None and made.parent is self.builder.block
        return is_here and value.first_use is None

    def _outside(self, value: Value, passed: Mapping[str, Value]) -> Value:
        """Translate a value that a kernel returns into the caller's terms."""
        if type(value) is tuple:
            return tuple(self._outside(part, passed) for part in value)
        if not isinstance(value, Returned):
            return value
        tensor = passed[value.name]
        if value.scalar is not None:
            element = self.builder.optional(self.emit(tasks.GetOp, source=tensor, position=(0,)))
            return scalars.convert(self.builder, Scalar(element, value.spec.dtype), value.scalar)
        return tensor if view_spec(tensor) == value.spec else self.apply("reshape", tensor, value.spec.shape)

    # Statements

    def statement_With(self, node: ast.With) -> bool:
        opened = self.evaluate(node.items[0].context_expr)
        self.at(node)
        if not isinstance(opened, Scope | Grouping) or len(node.items) > 1:
            raise Refusal("`with` opens one scope here; write `with pl.at(level=pl.Level.CORE_GROUP):`")
        if isinstance(opened, Scope):
            return self._kernel_call(node, opened) or self._scope(node, opened)
        outer = self.is_manual
        self.is_manual = outer if opened.is_manual is None else opened.is_manual
        try:
            return self.statements(node.body)
        finally:
            self.is_manual = outer

    def statement_For(self, node: ast.For) -> bool:
        counted = self.evaluate(node.iter)
        self.at(node)
        if isinstance(counted, Scope) and counted.blocks is not None:
            return self._scope(node, counted)
        self.loops += 1
        try:  # the host's loops over ranks are unrolled, so that each rank's arguments are checked now
            is_known = self.plane is Plane.host and isinstance(counted, Range) and is_constant(counted.parts)
            return self.counted_loop(node, counted, unrolls=is_known)
        finally:
            self.loops -= 1

    def statement_While(self, node: ast.While) -> bool:
        self.loops += 1
        try:
            return super().statement_While(node)
        finally:
            self.loops -= 1

    # Operators and subscripts

    def truth(self, value: Value) -> bool | Scalar:
        return has_type(value, ViewType) or super().truth(value)

    def binary(self, kind: object, left: Value, right: Value) -> Value:
        if has_type(left, ViewType) or has_type(right, ViewType):
            return self.misplaced("this operator", (left, right))
        if self.plane is Plane.device and kind in (ast.FloorDiv, ast.Mod) and type(left) is type(right) is int:
            is_negative = left < 0 if kind is ast.Mod else (left < 0) != (right < 0)  # a device truncates, as C does
            return super().binary(kind, abs(left), abs(right)) * (-1 if is_negative else 1)
        return super().binary(kind, left, right)

    def unary(self, kind: type[ast.unaryop], value: Value) -> Value:
        return self.misplaced("this operator", (value,)) if has_type(value, ViewType) else super().unary(kind, value)

    def subscript(self, value: Value, index: Value) -> Value:
        if has_type(value, ArrayType):
            return self.apply("array.get_element", value, index)
        if not has_type(value, ViewType):
            return super().subscript(value, index)
        shape, first = self.shape_of(value), index[0] if isinstance(index, tuple) else index
        if (
            self.plane is Plane.host
            and type(first) is type(shape[0]) is int
            and shape[0] <= first < self.unit.rank_count
        ):
            raise Refusal(
                f"Shape mismatch: this tensor has {shape[0]} rows for {self.unit.rank_count} ranks; "
                'give it one for each rank, and declare that dimension pl.dynamic("NR")'
            )
        if not (kept := kept_axes(index, len(shape))):
            return self.apply("read", value, index)
        extents, offsets = self.region(index, shape)
        part = self.apply("slice", value, extents, offsets)
        if len(kept) == len(shape):
            return part
        spec = view_spec(part)
        strides = spec.strides and tuple(spec.strides[axis] for axis in kept)
        return self.viewed(
            tasks.ViewAsOp, spec._replace(strides=strides), tuple(extents[it] for it in kept), source=part
        )

    def store_subscript(self, container: Value, index: Value, value: Value) -> None:
        if has_type(container, ArrayType):
            self.apply("array.update_element", container, index, value)
        elif not has_type(container, ViewType):
            super().store_subscript(container, index, value)
        elif scalars.is_number(value):
            self.apply("write", container, index, value)
        elif not self.unit.only_lowers:
            self.apply("assemble", container, value, self.region(index, self.shape_of(container))[1])


def _unmarked(value: Value) -> Value:
    return value.tensor if isinstance(value, Untracked) else value


def _admitted(function: Function, call: Call) -> dict[str, Value]:
    notes, dimensions = function.annotations, {}  # type: ignore[var-annotated]
    return {name: admitted(name, notes[name], value, dimensions) for name, value in function.bound(call).items()}


def substituted(value: Value, made: Mapping[str, Value]) -> Value:
    """Fill a template with the arguments that its parameters stand for."""
    if isinstance(value, Parameter):
        return made[value.name]
    return tuple(substituted(part, made) for part in value) if type(value) is tuple else value
