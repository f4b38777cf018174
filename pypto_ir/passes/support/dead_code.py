"""Remove whatever no instruction or synchronisation depends on.

Unlike xDSL's `dce`, this sees through loops with exits, carried values, and state that is written but never read.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect

from pypto_ir.analysis.origins import merges
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.structure import Exit, Jump, as_branch, as_exit, as_loop
from pypto_ir.dialects.system.control import RegionOp
from pypto_ir.passes.support.editing import bodies, discard, program_ops
from pypto_ir.passes.support.families import MUTATORS, REFERENCE_TYPES, Families


def only_computes(op: Operation) -> bool:
    """Whether nothing but its results shows that an op ran."""
    return _class_only_computes(type(op))


@cache
def _class_only_computes(kind: type[Operation]) -> bool:
    if issubclass(kind, Instruction) or kind.has_trait(MemoryWriteEffect):
        return False
    # xDSL leaves a few arith ops without traits.
    harmless = (NoMemoryEffect, MemoryAllocEffect, MemoryReadEffect)
    return kind.dialect_name() in ("arith", "math") or any(kind.has_trait(trait) for trait in harmless)


def is_structure(op: Operation) -> bool:
    return bool(op.regions) and bool(isinstance(op, RegionOp) or as_loop(op) or as_branch(op))


def unbounded_loops(root: Operation) -> list[Operation]:
    """Those that may never end, which shows even if they do nothing else."""
    return [op for op in root.walk() if op.regions and (loop := as_loop(op)) and loop.bounds is None]


def remove_dead_code(root: Operation, keep: Collection[Operation] = ()) -> None:
    liveness = _Liveness(root, keep)
    for block in bodies(root):
        liveness.sweep(block)


class _Liveness:
    def __init__(self, root: Operation, keep: Collection[Operation]) -> None:
        self._root = root
        ops, flows = program_ops(root), list(merges(root))
        self._families = Families(ops, flows)
        self._exits: dict[Operation, Exit] = {}
        self._needs: defaultdict[Operation | SSAValue, list[Operation | SSAValue]] = defaultdict(list)
        self._writers: defaultdict[SSAValue, list[Operation]] = defaultdict(list)
        self._live: set[Operation | SSAValue] = {root}
        for source, merged in flows:
            self._needs[merged].append(source)
        self._mark([op for op in ops if self._note(op) or op in keep])

    def _note(self, op: Operation) -> bool:
        """Record what makes `op` live, and tell whether it always is."""
        if op.next_op is None and (leaving := as_exit(op)):
            self._exits[op] = leaving
            if leaving.destination is not None:
                self._needs[leaving.destination].append(op)
            return leaving.jump is Jump.RETURN
        if isinstance(op, MUTATORS):
            self._writers[self._families.head(op.operands[0])].append(op)
            return False
        if op.regions and (loop := as_loop(op)):
            # A carried value and its result can only go together.
            for carried, result in zip(loop.carried, op.results, strict=True):
                self._needs[carried].append(result)
                self._needs[result].append(carried)
        return not (only_computes(op) or is_structure(op))

    def _inputs(self, op: Operation) -> Sequence[SSAValue]:
        if not op.regions:
            return () if op in self._exits else op.operands
        if loop := as_loop(op):
            return loop.bounds[1:] if loop.bounds else ()
        return op.operands if bodies(op) else [value for inner in op.walk() for value in inner.operands]

    def _mark(self, pending: list[Operation | SSAValue]) -> None:
        while pending:
            item = pending.pop()
            if item in self._live:
                continue
            self._live.add(item)
            pending.extend(self._needs.get(item, ()))
            if isinstance(item, Operation):
                pending.extend(self._inputs(item))
                if (parent := item.parent_op()) is not None:
                    pending.append(parent)
                continue
            if isinstance(item.type, REFERENCE_TYPES):
                pending.extend(self._writers.pop(self._families.head(item), ()))
            owner = item.op if isinstance(item, OpResult) else item.owner.parent_op()
            if owner is not None and owner is not self._root.parent_op():
                pending.append(owner)

    def sweep(self, block: Block) -> None:
        for op in list(block.ops):
            if op not in self._live:
                discard(op)
            elif (leaving := self._exits.get(op)) and leaving.destination is not None and leaving.values:
                op.operands = self._passed(leaving.values, leaving.destination)
            elif is_structure(op):
                for body in bodies(op):
                    self.sweep(body)
                if any(result not in self._live for result in op.results):
                    self._prune_results(op)

    def _passed(self, values: Sequence[SSAValue], destination: Operation) -> list[SSAValue]:
        return [value for value, result in zip(values, destination.results, strict=True) if result in self._live]

    def _prune_results(self, op: Operation) -> None:
        if loop := as_loop(op):
            op.operands = [*self._inputs(op), *self._passed(loop.inits, op)]
            for carried in loop.body.args[len(loop.body.args) - len(op.results) :]:
                if carried not in self._live:
                    loop.body.erase_arg(carried, safe_erase=False)
        op.results = SSAValues(result for result in op.results if result in self._live)
        for place, result in enumerate(op.results):
            result.index = place
