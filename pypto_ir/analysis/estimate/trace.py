"""Runs a kernel's scalars for a few trips of each loop, and lists the instructions that one block would issue."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.allocations import slot_count
from pypto_ir.analysis.effects import Effects
from pypto_ir.dialects.canonicalization.arithmetic import INTEGER_OPS, SIGNED_COMPARISONS, fold_binary
from pypto_ir.dialects.instruction import Effect, Instruction, Window
from pypto_ir.dialects.structure import Branch, Jump, Loop, as_branch, as_exit, as_loop, constant_of, count_trips
from pypto_ir.dialects.system import scalars
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, GroupAccessOp, NextOp, PreviousOp, SlotOp
from pypto_ir.target import Core, Space

_MOST_TRIPS, _FEWEST_TRIPS = 12, 3
_INSTRUCTIONS = 400
"""About how many instructions of one loop are listed."""
_CORE_IDS = {scalars.BlockNumOp: 1, scalars.SubblockNumOp: 1}


class Touch(NamedTuple):
    memory: Hashable
    """An allocation, or a window of a tensor."""
    turn: int
    """The slot of a group, or how often a tile has moved on to its next buffer."""
    writes: bool


class Task(NamedTuple):
    op: Instruction
    core: Core
    touches: tuple[Touch, ...]
    tick: float
    """In a loop that may be pipelined, the number of the trip. It lies between two for the code between trips."""


class _Slot(NamedTuple):
    allocation: AllocationOp
    number: int = 0


_Value = int | _Slot | None


class _Leaving(NamedTuple):
    jump: Jump
    destination: Operation | None
    values: Sequence[_Value]


def assumed_trips(kernel: KernelOp) -> dict[Block, int]:
    """Return the most trips to list for each loop's body. Inner loops get more, since they decide the time."""
    trips: dict[Block, int] = {}

    def size(block: Block) -> int:
        total = 0
        for op in block.ops:
            inner = [] if isinstance(op, Instruction) else [size(it) for region in op.regions for it in region.blocks]
            if (loop := as_loop(op)) is not None:
                fewest = _FEWEST_TRIPS if inner[0] < _INSTRUCTIONS // 2 else 2 if inner[0] < _INSTRUCTIONS else 1
                trips[loop.body] = min(max(_INSTRUCTIONS // max(inner[0], 1), fewest), _MOST_TRIPS)
                total += trips[loop.body] * inner[0]
            else:
                total += isinstance(op, Instruction) + sum(inner)
        return total

    size(kernel.body.block)
    return trips


class Trace:
    """The instructions of the only block of a launch, with its first vector core standing for both.

    Where a condition is not known, the arm with more instructions runs.
    """

    def __init__(
        self,
        kernel: KernelOp,
        trips: Mapping[Block, int],
        turns: Mapping[Block, Sequence[AllocationOp]] = {},
        pipelines: Mapping[Block, Operation] = {},
    ) -> None:
        """`turns` has the tiles that move on at the start of a block, and `pipelines` the loop around a staged one."""
        assert kernel.kind is not None
        self.target = kernel.target
        self.tasks: list[Task] = []
        self.runs: list[range] = []
        """The tasks of each run of one of the pipelines' loops."""
        self._trips, self._turns, self._pipelines, self._scopes = trips, turns, pipelines, set(pipelines.values())
        self._values: dict[SSAValue, _Value] = {}
        self._state: dict[tuple[Hashable, Core], _Value] = {}
        """The cursors and cells, of which each core has its own."""
        self._turn: Counter[AllocationOp] = Counter()
        self._tick = 0.5
        self._effects: dict[Instruction, Sequence[Effect]] = {}
        self._roles = Effects().roles
        self._sizes: dict[Block | None, int] = defaultdict(int)
        self._run(kernel.body.block, kernel.kind.cores)

    def _run(self, block: Block, cores: tuple[Core, ...]) -> _Leaving:
        self._turn.update(self._turns.get(block, ()))
        self._tick += 0.5 * (block in self._pipelines)
        leaving = self._run_ops(block, cores)
        self._tick += 0.5 * (block in self._pipelines)
        return leaving

    def _run_ops(self, block: Block, cores: tuple[Core, ...]) -> _Leaving:
        for op in block.ops:
            if isinstance(op, Instruction):
                touches = tuple(self._touches(op))
                self.tasks += (Task(op, core, touches, self._tick) for core in cores if core in op.cores())
            elif op.regions:
                first = len(self.tasks)
                leaving = self._enter(op, cores)
                if op in self._scopes:
                    self.runs.append(range(first, len(self.tasks)))
                self._values.update(zip(op.results, leaving.values, strict=False))
                if leaving.destination is not op:
                    return leaving
            elif op.next_op is None and (found := as_exit(op)) is not None:
                return _Leaving(found.jump, found.destination, [self._values.get(it) for it in found.values])
            elif isinstance(op, scalars.SetCellOp):
                self._state.update((((op.cells, self._get(op.position)), core), self._get(op.value)) for core in cores)
            elif op.results:
                self._values[op.results[0]] = self._evaluate(op, cores)
        return _Leaving(Jump.RETURN, None, ())

    def _enter(self, op: Operation, cores: tuple[Core, ...]) -> _Leaving:
        if (loop := as_loop(op)) is not None:
            return self._repeat(loop, cores)
        block: Block | None = op.regions[0].first_block
        if (branch := as_branch(op)) is not None:
            block = self._arm(branch)
        elif isinstance(op, SectionOp):
            block, cores = block if op.core in cores else None, (op.core,)
        return _Leaving(Jump.FALL, op, ()) if block is None else self._run(block, cores)

    def _arm(self, branch: Branch) -> Block | None:
        if isinstance(truth := self._get(branch.condition), int):
            return branch.then if truth else branch.otherwise
        for arm in (branch.then, branch.otherwise):
            if arm is not None and arm not in self._sizes:
                jumps = (leaving := as_exit(arm.last_op)) is not None and leaving.jump is not Jump.FALL
                self._sizes[arm] = sum(isinstance(op, Instruction) for op in arm.walk()) - jumps
        return max((branch.then, branch.otherwise), key=self._sizes.__getitem__)

    def _repeat(self, loop: Loop, cores: tuple[Core, ...]) -> _Leaving:
        start, stop, step = map(self._number, loop.bounds[1:]) if loop.bounds else (None, None, None)
        count = self._trips.get(loop.body, _MOST_TRIPS)
        if start is not None and stop is not None and step:
            count = min(count, count_trips(stop - start, step))
        values: Sequence[_Value] = [self._get(it) for it in loop.inits]
        for trip in range(count):
            self._values.update(zip(loop.carried, values, strict=True))
            if loop.bounds is not None:
                self._values[loop.bounds.counter] = (start or 0) + trip * (step or 1)
            leaving = self._run(loop.body, cores)
            if leaving.jump is not Jump.REPEAT or leaving.destination is not loop.op:
                return leaving
            values = leaving.values
        return _Leaving(Jump.OUT, loop.op, values)

    def _get(self, value: SSAValue | int) -> _Value:
        return value if isinstance(value, int) else self._values.get(value)

    def _number(self, value: SSAValue | int) -> int | None:
        return found if isinstance(found := self._get(value), int) else None

    def _evaluate(self, op: Operation, cores: tuple[Core, ...]) -> _Value:
        if isinstance(op, arith.ConstantOp):
            return constant_of(op.result)
        if type(op) in INTEGER_OPS or isinstance(op, arith.CmpiOp):
            lhs, rhs = map(self._number, op.operands)
            if lhs is None or rhs is None:
                return None
            if not isinstance(op, arith.CmpiOp):
                return found if isinstance(found := fold_binary(type(op), lhs, rhs), int) else None
            predicate = op.predicate.value.data
            return int(SIGNED_COMPARISONS[predicate](lhs, rhs)) if predicate < len(SIGNED_COMPARISONS) else None
        if isinstance(op, AllocationOp):
            return _Slot(op)
        if isinstance(op, GroupAccessOp):
            return self._slot(op, cores)
        if isinstance(op, DerivedTileOp):
            return self._get(op.source)
        if isinstance(op, arith.SelectOp):
            return self._get(op.rhs if self._get(op.cond) == 0 else op.lhs)
        if isinstance(op, scalars.ChooseOp | scalars.LookupOp):
            choices = op.values if isinstance(op, scalars.ChooseOp) else op.table
            return self._get(choices[(self._number(op.position) or 0) % len(choices)])
        if isinstance(op, scalars.GetCellOp):
            return self._state.get(((op.cells, self._get(op.position)), cores[0]))
        return _CORE_IDS.get(type(op), 0) if isinstance(op, scalars.CoreIdOp) else None

    def _slot(self, op: GroupAccessOp, cores: tuple[Core, ...]) -> _Slot | None:
        if not isinstance(group := self._get(op.group), _Slot):
            return None
        cursor = self._state.get((group, cores[0]), -1)
        assert isinstance(cursor, int)
        if isinstance(op, NextOp):
            cursor += 1
            self._state.update(((group, core), cursor) for core in cores)
        number = (self._number(op.position) or 0) if isinstance(op, SlotOp) else cursor - isinstance(op, PreviousOp)
        return _Slot(group.allocation, number % slot_count(group.allocation))

    def _touches(self, op: Instruction) -> Iterator[Touch]:
        if op not in self._effects:
            self._effects[op] = self._roles(op)
        for effect in self._effects[op]:
            if isinstance(effect.value, Space):
                continue
            if isinstance(slot := self._get(effect.value), _Slot):
                yield Touch(slot.allocation, slot.number + self._turn[slot.allocation], effect.writes)
            elif isinstance(effect.part, Window) and None not in (at := tuple(map(self._get, effect.part.offsets))):
                yield Touch((effect.value, at), 0, effect.writes and not effect.atomic)
