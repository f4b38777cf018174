"""Runs the scalar code of a core on made-up inputs, which gives a path that a launch can really take."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from random import Random
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, i1
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.integers.congruences import FOLDABLE, Congruence, fold
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import Element, Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import Jump, constant_of, constant_trips
from pypto_ir.dialects.system import scalars
from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.dialects.tile.descriptors import DimOp
from pypto_ir.dialects.types import INDEX, tensor_spec

_NUMBERS = (0, 1, 2, 3, 4, 7)
_SIZES = (64, 128, 256, 384, 512, 1024)
_CHOICES_TOLD = 6
_CASTS = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp)


def constant_arguments(kernel: EntryOp) -> set[SSAValue]:
    """The arguments whose memory the kernel cannot change."""
    arguments: Sequence[SSAValue] = kernel.body.block.args

    def only_reads(op: Operation, argument: SSAValue) -> bool:
        if isinstance(op, Instruction):
            return not any(effect.writes and effect.value is argument for effect in op.effects())
        return isinstance(op, DimOp)

    shared = {arguments[position] for group in kernel.setting("overlapping") for position in group}
    return {each for each in arguments if all(only_reads(use.operation, each) for use in each.uses)} - shared


def element_read(op: Operation, constants: set[SSAValue]) -> tuple[SSAValue, Index] | None:
    """The tensor and the offset, if the op only fetches one element of a constant argument."""
    effects = op.effects() if isinstance(op, Instruction) and len(op.results) == 1 else ()
    if len(effects) == 1 and isinstance(tensor := effects[0].value, SSAValue) and tensor in constants:
        return (tensor, effects[0].part.offset) if isinstance(effects[0].part, Element) else None
    return None


class Run:
    """One run of block 0. The first seeds give all inputs one small value, and later ones mix them."""

    def __init__(self, kernel: EntryOp, unfolding: Unfolding, constants: set[SSAValue], seed: int) -> None:
        self._unfolding, self._constants = unfolding, constants
        self._seed, self._random = seed, Random(seed)
        self.inputs: dict[Hashable, int] = {}
        self._values: dict[SSAValue, Any] = {}
        """An integer, a list for cells, or None for what this run does not model."""
        self._choices: dict[Step, int] = {}
        """The trips of each loop and the outcome of each branch when it last ran, latest last."""
        for argument in kernel.body.block.args:
            if argument.type == INDEX or isinstance(argument.type, IntegerType):
                self._values[argument] = self._input(argument, (0, 1) if argument.type == i1 else _NUMBERS)

    def value(self, value: Index) -> Any:
        return value if isinstance(value, int) else self._values.get(value)

    def visits(self) -> Iterator[Visit]:
        """Stops early where the way on depends on something that is not modelled."""
        step: Step | None = self._unfolding.tree.top.steps[0]
        candidates = self._unfolding.entries
        while step is not None:
            for op in step.scalars:
                self._compute(op)
            matching = [visit for visit in candidates if visit.step is step and self._agrees(visit)]
            if len(matching) != 1:
                return
            yield matching[0]
            step, candidates = self._after(step), matching[0].successors

    def path(self, last: Step) -> str:
        """The latest choices on the way to a step, as a clause."""
        told = []
        for step, outcome in self._choices.items():
            assert step.op is not None
            line = source_of(step.op).line
            if step.loop is None:
                told.append(f"the branch at line {line} is {'taken' if outcome else 'not taken'}")
            elif step.holds(last):
                told.append(f"the loop at line {line} is in trip {outcome}")
            elif constant_trips(step.loop) is None:
                told.append(f"the loop at line {line} runs {outcome} trip{'s' * (outcome != 1)}")
        return f", when {', '.join(told[-_CHOICES_TOLD:])}" if told else ""

    def _input(self, key: Hashable, options: tuple[int, ...]) -> int:
        if key not in self.inputs:
            leaning = options[: 2 + self._seed % len(options)]
            self.inputs[key] = options[self._seed] if self._seed < len(options) else self._random.choice(leaning)
        return self.inputs[key]

    def _agrees(self, visit: Visit) -> bool:
        for name, known in visit.valuation.items():
            if isinstance(known, Congruence) and isinstance(value := self._values.get(name), int):
                gap = value - known.value
                if gap % known.modulus if known.modulus else gap:
                    return False
        return True

    def _bind(self, names: Iterable[SSAValue], values: Iterable[SSAValue]) -> None:
        self._values.update(zip(names, [self.value(value) for value in values], strict=True))

    def _choose(self, step: Step, outcome: int) -> None:
        self._choices.pop(step, None)
        self._choices[step] = outcome

    def _after(self, step: Step) -> Step | None:
        if step.loop is not None:
            self._choose(step, 0)
            return self._next_trip(step, step.loop.inits)
        if step.branch is not None:
            if (taken := self.value(step.branch.condition)) is None:
                return None
            self._choose(step, taken)
            return step.bodies[not taken].steps[0]
        if step.bodies:
            return step.bodies[0].steps[0]
        if step.exit is None:
            if step.op is not None and step.op.results:
                self._compute(step.op)
            return step.following
        if step.destination is None or step.destination.op is None:
            return None
        if step.exit.jump is Jump.REPEAT:
            return self._next_trip(step.destination, step.exit.values)
        self._bind(step.destination.op.results, step.exit.values)
        return step.destination.following

    def _next_trip(self, step: Step, values: Iterable[SSAValue]) -> Step | None:
        loop, trips = step.loop, self._choices[step]
        assert loop is not None
        if loop.bounds is not None:
            start, stop, stride = map(self.value, loop.bounds[1:])
            if start is None or stop is None or not stride:
                return None
            if (start + trips * stride - stop) * stride >= 0:
                self._bind(loop.op.results, values)
                return step.following
        self._bind(loop.carried, values)
        if loop.bounds is not None:
            self._values[loop.bounds.counter] = start + trips * stride
        self._choose(step, trips + 1)
        return step.bodies[0].steps[0]

    def _compute(self, op: Operation) -> None:
        if isinstance(op, scalars.SetCellOp):
            cells, position = self.value(op.cells) or [], self.value(op.position)
            if position in range(len(cells)):
                cells[position] = self.value(op.value)
            else:
                cells[:] = [None] * len(cells)
        elif len(op.results) == 1:
            result, value = op.results[0], self._result(op)
            if isinstance(value, int) and result.type == i1:
                value &= 1
            elif isinstance(value, int) and value.bit_length() >= getattr(result.type, "bitwidth", 64):
                value = None  # it wraps
            self._values[result] = value

    def _result(self, op: Operation) -> Any:
        operands = [self.value(operand) for operand in op.operands]
        if isinstance(op, FOLDABLE) and None not in operands:
            known = fold(op, Congruence(operands[0]), Congruence(operands[1]), natural=False)[0]
            return None if known.modulus else known.value
        if isinstance(op, _CASTS):
            return operands[0] if operands[0] is not None and operands[0] >= 0 else None
        if isinstance(op, arith.SelectOp):
            return None if operands[0] is None else operands[1 if operands[0] else 2]
        if isinstance(op, scalars.MakeCellsOp):
            return [0] * scalars.cells_spec(op.result).length
        if isinstance(op, scalars.GetCellOp):
            cells, position = operands[0] or [], self.value(op.position)
            return cells[position] if position in range(len(cells)) else None
        if isinstance(op, scalars.LookupOp | scalars.ChooseOp):
            table, position = op.table if isinstance(op, scalars.LookupOp) else op.values, self.value(op.position)
            return self.value(table[position]) if position in range(len(table)) else None
        return self._from_outside(op)

    def _from_outside(self, op: Operation) -> int | None:
        if isinstance(op, scalars.BlockOp | scalars.BlockNumOp):
            return int(isinstance(op, scalars.BlockNumOp))
        if isinstance(op, scalars.SubblockIdxOp):
            return self._input(type(op), (0, 1))
        if isinstance(op, DimOp) and not isinstance(op.tensor.owner, Operation):
            # Equal sizes keep the relations that a kernel may take for granted between its tensors.
            return tensor_spec(op.tensor).shape[op.axis] or self._input(DimOp, _SIZES)
        if (read := element_read(op, self._constants)) is not None and (offset := self.value(read[1])) is not None:
            is_integer = op.results[0].type == INDEX or isinstance(op.results[0].type, IntegerType)
            return self._input((read[0], offset), _NUMBERS) if is_integer else None
        return constant_of(op.results[0])
