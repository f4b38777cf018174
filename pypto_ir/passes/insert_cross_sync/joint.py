"""A copy of a kernel for analysis, in which one path stands for a run of the cube core and a vector core together.

Sections are dissolved. What the two cores agree on appears once, and all else once for each: ids, cursors, cells, and
the loops and branches that depend on them. So the analyses of one core's program hold for it unchanged.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import integer_constant
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import SyncOp
from pypto_ir.dialects.structure import Jump, as_exit, as_loop
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import BlockIdxOp, BlockOp, SubblockIdxOp, SubblockNumOp, UndefinedOp
from pypto_ir.passes.insert_cross_sync.divergence import Divergence, is_block_number
from pypto_ir.passes.insert_cross_sync.given import Turn, joins_all_cores, joins_the_kinds, running_order
from pypto_ir.target import Core

BOTH = (Core.cube, Core.vector)
Cores = tuple[Core, ...]


class Joint:
    def __init__(self, kernel: KernelOp) -> None:
        self.kernel = kernel
        self.among_all, self.between_vectors = Divergence(kernel, False), Divergence(kernel, True)
        self.original: dict[Operation, Operation] = {}
        self.original_block: dict[Block, Block] = {}
        self.cores: dict[Operation | Block, Cores] = {}
        """Who runs each op and block of the copy."""
        self.twins: list[tuple[Operation, Operation]] = []
        """The two copies of each loop or branch that the cube core and the vector cores may take differently."""
        self._values: dict[Core, dict[SSAValue, SSAValue]] = {core: {} for core in BOTH}
        self._doubled: dict[Operation | None, list[int]] = {}
        self._subblocks = kernel.target.vector_cores_per_block
        self.program = kernel.clone_without_regions()
        body = self._new_block(kernel.body.block, BOTH, [])
        self.program.body.add_block(body)
        self._ids = self._define_ids(body)
        self.subblock = self._ids[SubblockIdxOp, Core.vector]
        self._copy_ops(kernel.body.block, body, BOTH)
        vector = self._values[Core.vector]
        self.private = {vector[value] for value in self.between_vectors.values if value in vector}
        """The values of the copy that may differ between the two vector cores."""

    def _define_ids(self, body: Block) -> dict[tuple[type[Operation], Core], SSAValue]:
        zero, one, count = (integer_constant(number) for number in (0, 1, self._subblocks))
        block, subblock = BlockOp(), SubblockIdxOp()
        first = arith.MuliOp(block, count)
        index = arith.AddiOp(first, subblock)
        body.add_ops([zero, one, count, block, subblock, first, index])
        ids: dict[type[Operation], tuple[Operation, Operation]] = {
            BlockOp: (block, block),
            BlockIdxOp: (block, index),
            SubblockIdxOp: (zero, subblock),
            SubblockNumOp: (one, count),
        }
        return {(kind, core): op.results[0] for kind, ops in ids.items() for core, op in zip(BOTH, ops, strict=True)}

    def _copy_ops(self, source: Block, target: Block, cores: Cores) -> None:
        outer = cores
        for op, section in running_order(source) or map(Turn, source.ops):
            cores = outer if section is None else (section.core,)
            if op is section:
                self._pass_results(section, target, outer)
            elif isinstance(op, SectionOp):
                if op.core in cores:
                    self._copy_ops(op.body.block, target, (op.core,))
                self._pass_results(op, target, cores)
                end = op.body.block.last_op
                if cores == (op.core,) and end and (leaving := as_exit(end)) and leaving.jump is not Jump.FALL:
                    self._add(end, target, cores, [], [], [])
                    return
            elif (leaving := as_exit(op)) is not None:
                if not isinstance(source.parent_op(), SectionOp):
                    doubled = [leaving.values[place] for place in self._doubled.get(leaving.destination, ())]
                    self._add(op, target, cores, doubled, [], [])
            elif op.regions and not isinstance(op, Instruction):
                if cores == BOTH and op in self.among_all.ops:
                    cube, vector = (self._copy_structure(op, target, (core,)) for core in BOTH)
                    self.twins.append((cube, vector))
                else:
                    self._copy_structure(op, target, cores)
            elif joins_all_cores(op) or joins_the_kinds(op):
                self._add(op, target, cores, [], [], [])
            elif not isinstance(op, SyncOp):
                self._copy_plain(op, target, cores)

    def _pass_results(self, section: SectionOp, target: Block, cores: Cores) -> None:
        for result in section.results:
            target.add_op(undefined := UndefinedOp(result_types=[result.type]))
            self._name([result], undefined.results, cores)
        leaving = as_exit(section.body.block.last_op)
        if section.core in cores and leaving is not None and leaving.jump is Jump.FALL:
            passed = [self._values[section.core][value] for value in leaving.values]
            self._name(section.results, passed, (section.core,))

    def _copy_plain(self, op: Operation, target: Block, cores: Cores) -> None:
        kind = BlockOp if is_block_number(op, self._subblocks if cores == (Core.vector,) else None) else type(op)
        if (kind, Core.cube) in self._ids:
            for core in cores:
                self._name(op.results, [self._ids[kind, core]], (core,))
            return
        differs = not self.among_all.values.isdisjoint((*op.operands, *op.results))
        for core in cores if differs or isinstance(op, Instruction) else cores[:1]:
            target.add_op(copy := op.clone(self._values[core]))
            self.original[copy], self.cores[copy] = op, (core,)
        if not differs:
            self._name(op.results, [self._values[cores[0]][result] for result in op.results], cores)

    def _copy_structure(self, op: Operation, target: Block, cores: Cores) -> Operation:
        """Where both cores run it, the vector core's own results and carried values come after the common list."""
        loop, varying = as_loop(op), self.among_all.values
        self._doubled[op] = places = [
            place
            for place, result in enumerate(op.results)
            if cores == BOTH and (result in varying or (loop is not None and loop.carried[place] in varying))
        ]
        regions = [Region() for _ in op.regions]
        for old, new in zip(op.regions, regions, strict=True):
            for block in old.blocks:
                new.add_block(self._new_block(block, cores, [loop.carried[place] for place in places] if loop else []))
                self._copy_ops(block, new.block, cores)
        inits = [loop.inits[place] for place in places] if loop else []
        return self._add(op, target, cores, inits, [op.results[place] for place in places], regions)

    def _new_block(self, block: Block, cores: Cores, doubled: list[SSAValue]) -> Block:
        copy = Block(arg_types=[value.type for value in (*block.args, *doubled)])
        self._name_doubled(block.args, doubled, copy.args, cores)
        self.original_block[copy], self.cores[copy] = block, cores
        return copy

    def _add(
        self,
        op: Operation,
        target: Block,
        cores: Cores,
        more_operands: list[SSAValue],
        more_results: list[SSAValue],
        regions: list[Region],
    ) -> Operation:
        first, last = self._values[cores[0]], self._values[cores[-1]]
        copy = type(op).create(
            operands=[*(first[value] for value in op.operands), *(last[value] for value in more_operands)],
            result_types=[value.type for value in (*op.results, *more_results)],
            properties=dict(op.properties),
            regions=regions,
        )
        target.add_op(located(copy, op))
        self._name_doubled(op.results, more_results, copy.results, cores)
        self.original[copy], self.cores[copy] = op, cores
        return copy

    def _name_doubled(
        self, values: Sequence[SSAValue], doubled: list[SSAValue], copies: Sequence[SSAValue], cores: Cores
    ) -> None:
        self._name(values, copies[: len(values)], cores)
        self._name(doubled, copies[len(values) :], (Core.vector,))

    def _name(self, values: Sequence[SSAValue], copies: Sequence[SSAValue], cores: Cores) -> None:
        for core in cores:
            self._values[core].update(zip(values, copies, strict=True))
