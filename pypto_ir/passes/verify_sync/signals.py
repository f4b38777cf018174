"""Proves that the signals between the cores of a block balance, and that no wait for one hangs.

Both programs must make the same choices around their signals, on values that all cores of a block share. They are then
run in step, with each wait blocking its whole core. If even that never sticks, the real pipes cannot. Each mode has a
run of its own, which is enough because the two vector cores are shown to issue the same signals in the same order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.effects import is_arith
from pypto_ir.dialects.pipe import CrossCoreSyncMode, SetCrossCoreOp, SignalOp, SyncAllOp
from pypto_ir.dialects.structure import Jump
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import BlockNumOp, BlockOp, LookupOp
from pypto_ir.dialects.tile.descriptors import DimOp
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.passes.verify_sync.runs import constant_arguments, element_read
from pypto_ir.target import Core

_MAX_STATES = 50_000
_MAX_DEPTH = 100
_ENDS = {
    CrossCoreSyncMode.INTRA_BLOCK: (Core.cube, Core.vector),
    CrossCoreSyncMode.INTER_SUBBLOCK: (Core.vector, Core.vector),
}

_Counts = frozenset[tuple[tuple[int, int], int]]
"""The signals that are set and not yet waited for, by setting side and id."""
_Position = tuple[tuple[Visit, ...], _Counts]


class _UnprovedError(Exception):
    def __init__(self, cause: str, op: Operation) -> None:
        self.problem = Problem(None, cause, "", op)


def unproved_signal(kernel: KernelOp, unfoldings: Sequence[Unfolding]) -> Problem | None:
    """`unfoldings` has one for each of the kernel's cores."""
    by_core = {core.core: unfolding for core, unfolding in zip(kernel.cores(), unfoldings, strict=True)}
    modes: dict[CrossCoreSyncMode, None] = {}
    for core, unfolding in by_core.items():
        for op in (step.op for step in unfolding.tree.steps if isinstance(step.op, SignalOp | SyncAllOp)):
            if not isinstance(op, SignalOp) or core not in _ENDS.get(op.sync_mode, ()) or len(by_core) < 2:
                cause = "of the sync between cores, only the signals within a block of a hybrid kernel are followed"
                return Problem(None, cause, "", op)
            if op.pipe not in kernel.target.pipes(core):
                return Problem(None, f"a {core} core has no {op.pipe} pipe for this signal", "", op)
            modes[op.sync_mode] = None
    try:
        for mode in modes:
            constants, names = constant_arguments(kernel), dict[Hashable, int]()
            _run_in_step(kernel, [_Side(by_core[core], mode, constants, names) for core in _ENDS[mode]])
    except _UnprovedError as error:
        return error.problem
    return None


class _Side:
    """One core's program, reduced to its signals and the choices that decide which of them run."""

    def __init__(
        self, unfolding: Unfolding, mode: CrossCoreSyncMode, constants: set[SSAValue], names: dict[Hashable, int]
    ) -> None:
        self._mode = mode
        self.unfolding, self._constants, self._names = unfolding, constants, names
        self._named: dict[SSAValue, int] = {}
        self._next: dict[Visit, list[Visit]] = {}
        steps = unfolding.tree.steps
        signals = [step for step in steps if self.signal_at(step)]
        if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
            signals = [step for step in steps if isinstance(step.op, SignalOp)]
        around = {owner for step in signals for owner in _owners(step)}
        last = max(((*step.body.loops, step)[0].last for step in signals), default=0)
        for step in steps[:last]:
            if step.exit and step.exit.jump is not Jump.FALL and (step.destination in around or not step.destination):
                around.update(_owners(step))
        self.choices = {
            step: place for place, step in enumerate(s for s in steps if s in around and (s.branch or s.loop))
        }
        """The loops and branches that matter, numbered in the order of the text."""

    def signal_at(self, step: Step) -> SignalOp | None:
        return step.op if isinstance(step.op, SignalOp) and step.op.sync_mode is self._mode else None

    def choice_at(self, step: Step) -> Step | None:
        chooser = step.destination if step.exit and step.exit.jump is Jump.REPEAT else step
        return chooser if chooser in self.choices else None

    def question(self, step: Step) -> Hashable:
        """Equal on both sides only if, after the same choices so far, the next one is the same too."""
        chooser = self.choice_at(step)
        if chooser is None:
            return None
        bounds = chooser.loop.bounds if chooser.loop else None
        asked = [chooser.branch.condition] if chooser.branch else bounds[1:] if bounds else []
        return self.choices[chooser], chooser is step, *(self._name(value, 0) for value in asked)

    def stops(self, starts: Iterable[Visit]) -> Iterator[Visit]:
        """The first signals, choices and ends from these visits on."""
        for start in starts:
            if start not in self._next:
                found, seen, pending = self._next.setdefault(start, []), {start}, [start]
                while pending:
                    visit = pending.pop()
                    if self.signal_at(visit.step) or self.choice_at(visit.step) or not visit.successors:
                        found.append(visit)
                    else:
                        pending += [each for each in visit.successors if each not in seen]
                        seen.update(visit.successors)
            yield from self._next[start]

    def outcome(self, visit: Visit, enters: bool) -> list[Visit]:
        chooser = self.choice_at(visit.step)
        assert chooser is not None
        first = chooser.bodies[0].steps[0]
        return list(self.stops(each for each in visit.successors if (each.step is first) == enters))

    def _name(self, value: Index, depth: int) -> int:
        """A number that stands for how a value is computed. One that cores may disagree on gets its own."""
        if isinstance(value, int):
            return self._names.setdefault(("integer", value), len(self._names))
        if value not in self._named:
            # A value that depends on itself meets this placeholder.
            self._named[value] = self._names.setdefault(self._slot(value) or (self, value), len(self._names))
            form = self._form(value, depth + 1) if depth < _MAX_DEPTH else (self, value)
            self._named[value] = self._names.setdefault(form, len(self._names))
        return self._named[value]

    def _merger(self, value: SSAValue) -> Step | None:
        owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        step = None if owner is None else self.unfolding.tree.step_at.get(owner)
        return step if step in self.choices and step is not None and step.op is owner else None

    def _slot(self, value: SSAValue) -> Hashable:
        """Names a carried value by its loop and its position."""
        step = self._merger(value)
        if step is None or step.loop is None or value not in step.loop.carried:
            return None
        return "carried", self.choices[step], step.loop.carried.index(value)

    def _form(self, value: SSAValue, depth: int) -> Hashable:
        op, step = value.owner, self._merger(value)
        if step is not None and step.loop is not None:
            if step.loop.bounds is not None and value is step.loop.bounds.counter:
                return "counter", self.choices[step]
            if slot := self._slot(value):
                position = step.loop.carried.index(value)
                inside = self.unfolding.tree.steps[step.number : step.last + 1]
                passed = [s.exit.values[position] for s in inside if s.exit and self.choice_at(s) is step]
                return slot, *(self._name(each, depth) for each in (step.loop.inits[position], *passed))
        if not isinstance(op, Operation):
            return value if isinstance(op.parent_op(), KernelOp) else (self, value)
        if (read := element_read(op, self._constants)) is not None:
            return read[0], self._name(read[1], depth)
        if is_arith(op) or isinstance(op, BlockOp | BlockNumOp | DimOp | LookupOp):
            operands = (self._name(operand, depth) for operand in op.operands)
            return type(op), op.results.index(value), value.type, tuple(op.properties.items()), *operands
        return self, value


def _owners(step: Step) -> Iterator[Step]:
    while step.body.owner is not None:
        step = step.body.owner
        yield step


def _run_in_step(kernel: KernelOp, sides: Sequence[_Side]) -> None:
    first, second = (list(side.stops(side.unfolding.entries)) for side in sides)
    pending: list[_Position] = [((one, other), frozenset()) for one in first for other in second]
    seen = set(pending)
    while pending:
        for position in _moves(kernel, sides, *pending.pop()):
            if position not in seen:
                seen.add(position)
                pending.append(position)
        if len(seen) > _MAX_STATES:
            raise _UnprovedError("the cross-core signals have too many states to follow", kernel)


def _moves(kernel: KernelOp, sides: Sequence[_Side], at: tuple[Visit, ...], open_: _Counts) -> list[_Position]:
    counts, target = Counter(dict(open_)), kernel.target
    for index, (side, visit) in enumerate(zip(sides, at, strict=True)):
        if op := side.signal_at(visit.step):
            number = side.unfolding.evaluator.integer(visit.valuation, op.event_id)
            if number is None or number not in range(target.signal_ids):
                raise _UnprovedError(f"this cross-core id is not known to be in 0..{target.signal_ids - 1}", op)
            sets = isinstance(op, SetCrossCoreOp)
            key = (index if sets else 1 - index, number)
            if counts[key] != (target.signal_count_limit if sets else 0):
                counts[key] += 1 if sets else -1
                after = frozenset((+counts).items())
                return [((*at[:index], stop, *at[index + 1 :]), after) for stop in side.stops(visit.successors)]
    for side, visit in zip(sides, at, strict=True):
        if op := side.signal_at(visit.step):
            raise _UnprovedError("this cross-core signal could not be matched with one of the other side", op)
    asked, other_asked = (side.question(visit.step) for side, visit in zip(sides, at, strict=True))
    if asked != other_asked:
        chooser = sides[0].choice_at(at[0].step) or sides[1].choice_at(at[1].step)
        cause = "the cores of a block may not go the same way here, and their signals depend on it"
        raise _UnprovedError(cause, (chooser and chooser.op) or kernel)
    if asked is None:
        if open_:
            raise _UnprovedError(f"cross-core event {min(open_)[0][1]} may still be set when the kernel ends", kernel)
        return []
    return [
        ((one, other), open_)
        for enters in (True, False)
        for one in sides[0].outcome(at[0], enters)
        for other in sides[1].outcome(at[1], enters)
    ]
