"""Builds loops, branches, sections and scopes, and merges the environment where their paths meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.system import control
from pypto_ir.dialects.types import INDEX
from pypto_ir.frontend import merging, scalars
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.context import Context, Environment, Frame, name_value
from pypto_ir.frontend.values import UNBOUND, Conflict, Refusal, Value, on_core
from pypto_ir.target import Core

Body = Callable[[], bool]
"""Translates some code, and says whether control can reach its end."""
IsLive = Callable[[Hashable], bool]

IS_NONE = " is None"
"""The suffix for the key of a hidden flag, which says whether a variable is still None at run time."""

_MAX_ATTEMPTS = 16


class Edge(NamedTuple):
    """An exit whose operands are filled in once all the paths to its destination are known."""

    op: control.ExitOp
    env: Environment


class ControlFlow(Context):
    def __init__(self, builder: Builder, *, constants: Mapping[str, Any], cores: Sequence[Core] = ()) -> None:
        super().__init__(builder, constants=constants, cores=cores)
        self.jumps: list[Edge] = []
        """The breaks, continues and early returns whose destination is still being translated."""
        self.maybe_none: set[SSAValue] = set()
        """The merged values that were None on some path."""
        self.probed: Frame | None = None
        """The call that is being translated only to learn the types that it assigns. Refused statements are skipped."""

    def bind(self, key: Hashable, value: Value) -> None:
        super().bind(key, value)
        if key in self.frame.definition.optional_names:
            unknown = Conflict("None", "a value")
            super().bind(f"{key}{IS_NONE}", unknown if self.may_be_none(value) else value is None)

    def jump(self, exit_op: control.ExitOp) -> None:
        self.jumps.append(Edge(self.builder.emit(exit_op), dict(self.env)))

    def take_jumps(self, since: int, kind: type[control.ExitOp]) -> list[Edge]:
        recent = self.jumps[since:]
        self.jumps[since:] = [edge for edge in recent if not isinstance(edge.op, kind)]
        return [edge for edge in recent if isinstance(edge.op, kind)]

    @contextmanager
    def undone_on(self, *errors: type[Exception]) -> Iterator[None]:
        """Roll back the translation inside the `with` block if it raises one of `errors`."""
        mark, env, jumps = self.builder.mark(), dict(self.env), len(self.jumps)
        try:
            yield
        except errors:
            self.builder.roll_back(mark)
            self.env = env
            del self.jumps[jumps:]
            raise

    def _region(self, block: Block, env: Environment, body: Body) -> list[Edge]:
        """Translate `body` into `block`, and give the edge from its end, if that is reached."""
        location, self.env = self.builder.location, dict(env)
        try:
            with self.builder.inside(block):
                reaches_end = body()
                self.builder.location = location
                return [Edge(self.builder.emit(control.YieldOp()), self.env)] if reaches_end else []
        except Exception:
            block.drop_all_references()
            raise

    def _templates(self, before: Environment, edges: Sequence[Edge], is_live: IsLive) -> Environment:
        """Keep the variables that no edge changes, and return a merge template for each changed one that is live."""
        changed: dict[Hashable, None] = {}
        for edge in edges:
            changed.update((key, None) for key, value in edge.env.items() if value is not before.get(key, UNBOUND))
        self.env = self._without(before, changed)
        return {
            key: merging.join(self.builder, [edge.env.get(key, UNBOUND) for edge in edges])
            for key in changed
            if is_live(key)
        }

    def _without(self, env: Environment, keys: Collection[Hashable]) -> Environment:
        """Forget the running cores' values of `keys`. In a section, the other kind of core still needs its own."""
        kept = {key: value for key, value in env.items() if key not in keys}
        if self.core is not None and self.frame.shared:
            kept.update((key, self.for_this_core(UNBOUND, env[key])) for key in keys if key in env)
        return kept

    def _passed(self, templates: Environment, env: Environment) -> list[SSAValue]:
        flat = (merging.flatten(self.builder, template, env.get(key, UNBOUND)) for key, template in templates.items())
        return [ssa for part in flat for ssa in part]

    def _connect(self, templates: Environment, edges: Sequence[Edge]) -> None:
        for op, env in edges if merging.slot_types(tuple(templates.values())) else ():
            block = op.parent
            assert block is not None
            block.detach_op(op)
            with self.builder.inside(block):
                op.operands = self._passed(templates, env)
            block.add_op(op)

    def _receive(self, templates: Environment, values: Sequence[SSAValue], sources: Sequence[Environment]) -> None:
        remaining, place = iter(values), 0
        for key, template in templates.items():
            value = self.env[key] = merging.instantiate(template, remaining)
            if isinstance(key, str):
                name_value(value, key)
            for source in sources:
                for offset, (_, part) in enumerate(merging.pairs(template, source.get(key, UNBOUND))):
                    if part is None or self.may_be_none(part):
                        self.maybe_none.add(values[place + offset])
            place += len(merging.slot_types(template))

    def may_be_none(self, value: Value) -> bool:
        ssa = getattr(value, "ssa", value)
        return isinstance(ssa, SSAValue) and ssa in self.maybe_none

    def _close(
        self, before: Environment, edges: Sequence[Edge], is_live: IsLive, make: Callable[[list[Attribute]], Operation]
    ) -> None:
        templates = self._templates(before, edges, is_live)
        self._connect(templates, edges)
        op = self.builder.emit(make(merging.slot_types(tuple(templates.values()))))
        self._receive(templates, op.results, [edge.env for edge in edges])

    def branch(self, condition: SSAValue, then: Body, otherwise: Body, is_live: IsLive) -> bool:
        before, first, second = self.env, Block(), Block()
        edges = self._region(first, before, then) + self._region(second, before, otherwise)
        if edges:
            self._close(before, edges, is_live, lambda it: control.IfOp(condition, it, Region(first), Region(second)))
            return True
        # Both arms exit. A block has to end in an exit itself, so the second arm follows the branch.
        self.builder.emit(control.IfOp(condition, (), Region(first)))
        for op in list(second.ops):
            self.builder.block.add_op(second.detach_op(op))
        return False

    def section(self, core: Core, body: Body, is_live: IsLive) -> None:
        before, block, self.core = self.env, Block(), core
        try:
            edges = self._region(block, before, body)
        finally:
            self.core = None
        self._close(before, edges, is_live, lambda types: control.SectionOp(core, types, Region(block)))

    def scope(self, mark: Operation | None, before: Environment, leaves: list[Edge], reaches_end: bool) -> None:
        """Put the ops since `mark` in a scope that `leaves` end early."""
        edges = [*leaves, Edge(self.builder.emit(control.YieldOp()), self.env)] if reaches_end else leaves
        block = Block(self.builder.detach_since(mark))
        self._close(before, edges, lambda _: True, lambda types: control.ScopeOp(types, Region(block)))

    def loop(
        self,
        bounds: Sequence[SSAValue] | None,
        body: Callable[[Value], bool],
        assigned: Collection[str],
        is_live: IsLive,
        escapes: IsLive,
    ) -> None:
        """Build a counted loop, whose `body` takes the counter, or without `bounds` a loop that only an exit ends.

        What a loop carries has to be known before its body is translated. The guess is the bound names that it
        assigns, with their present types; if the body shows that to be too little, it is translated again.
        """
        carried = {key: value for key, value in self.env.items() if key in assigned and is_live(key)}
        before = self._without(self.env, sorted(set(assigned) - carried.keys()))
        templates: Environment = {key: self._widened(value) for key, value in carried.items()}
        location, jumps = self.builder.location, len(self.jumps)

        def is_carried(key: Hashable) -> bool:
            return is_live(key) if key in before else escapes(key)

        attempt = partial(self._loop_body, bounds is not None, body, before, templates, location)
        for _ in range(_MAX_ATTEMPTS):
            try:
                block, edges, head = attempt()
            except KernelError:
                del self.jumps[jumps:]
                if not (seeded := self._probe(attempt, templates)):
                    raise
                templates |= seeded
                continue
            edges += self.take_jumps(jumps, control.LoopExitOp)
            wider = self._wider(templates, before, head, edges, is_carried)
            if not wider:
                break
            templates |= wider
            block.drop_all_references()
            del self.jumps[jumps:]
        else:
            raise Refusal("the types of the variables that this loop assigns do not settle; give each one type")
        self._connect(templates, edges)
        inits, region = self._passed(templates, before), Region(block)
        op = control.ForOp(bounds[0], bounds[1], bounds[2], inits, region) if bounds else control.LoopOp(inits, region)
        self.env = before
        self._receive(templates, self.builder.emit(op).results, [before, *(edge.env for edge in edges)])

    def _probe(
        self, attempt: Callable[[], tuple[Block, list[Edge], Environment]], templates: Environment
    ) -> Environment:
        """Find the types of variables that enter a loop as None. The body may use one before it assigns it."""
        seeds = {key for key, template in templates.items() if merging.holds_none(template)}
        if not seeds:
            return {}
        outer, self.probed, jumps = self.probed, self.frame, len(self.jumps)
        try:
            block, edges, head = attempt()
        finally:
            self.probed = outer
        edges += self.take_jumps(jumps, control.LoopExitOp)
        seeded = self._wider(templates, {}, head, edges, seeds.__contains__)
        block.drop_all_references()
        del self.jumps[jumps:]
        return seeded

    def _widened(self, value: Value) -> Value:
        return self.for_this_core(merging.widen(value if self.core is None else on_core(value, self.core)), value)

    def _loop_body(
        self,
        counted: bool,
        body: Callable[[Value], bool],
        before: Environment,
        templates: Environment,
        location: LocationAttr,
    ) -> tuple[Block, list[Edge], Environment]:
        block = Block(arg_types=[INDEX] * counted + merging.slot_types(tuple(templates.values())))
        self.builder.location, self.env = location, dict(before)
        self._receive(templates, block.args[counted:], [before])
        head, counter = self.env, scalars.wrap_result(block.args[0]) if counted else None
        return block, self._region(block, head, lambda: body(counter)), head

    def _wider(
        self, templates: Environment, before: Environment, head: Environment, edges: Sequence[Edge], is_live: IsLive
    ) -> Environment:
        """Return the templates that must widen for the loop to carry the values on its edges."""
        changed = {
            key: None for edge in edges for key, value in edge.env.items() if value is not head.get(key, UNBOUND)
        }
        wider: Environment = {}
        for key in filter(is_live, changed):
            assumed = templates.get(key, before.get(key, UNBOUND))
            needed = merging.join(self.builder, [assumed, *(edge.env.get(key, UNBOUND) for edge in edges)])
            if not merging.same(assumed, needed):
                wider[key] = needed
        return wider
