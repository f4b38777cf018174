"""Spells out a lock's `barrier_on`, with a cell for each mutex that holds the mark of the last pipe to take it."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.canonicalization.arithmetic import integer_constant
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import BarrierOp, MutexLockOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.control import IfOp, YieldOp
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.system.scalars import CellsSpec, CellsType, GetCellOp, MakeCellsOp, SetCellOp
from pypto_ir.dialects.tile.descriptors import MutexIdOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.support.editing import insert_before, program_ops, substitute
from pypto_ir.target import Pipe


def expand_lock_barriers(core: CoreOp, id_count: int) -> None:
    locks = [op for op in program_ops(core) if isinstance(op, MutexLockOp)]
    if not (tested := [op.mutex_ids[op.barrier_on] for op in locks if op.barrier_on is not None]):
        return
    origins, first = Origins(core), core.body.block.first_op
    assert first is not None

    def possible(mutex: Index) -> set[int]:
        if isinstance(mutex, int) or not isinstance(op := mutex.owner, MutexIdOp):
            return set(range(-1, id_count)) if (number := constant_of(mutex)) is None else {number}
        lists = (ids for made in allocations_of(op.tile, origins) for ids in made.slot_mutex_ids())
        return {(*ids[op.position :], -1)[0] for ids in lists}

    def cell(mutex: Index, lock: MutexLockOp) -> Index:
        """An id of -1 stands for none, and has the last cell."""
        if -1 not in possible(mutex):
            return mutex
        if not isinstance(mutex, SSAValue):
            return id_count
        count = insert_before(lock, integer_constant(id_count + 1))
        return insert_before(lock, arith.RemSIOp(insert_before(lock, arith.AddiOp(mutex, count)), count)).result

    watched = set[int]().union(*map(possible, tested)) - {-1}
    holders, marks = (
        insert_before(first, MakeCellsOp(result_types=[CellsType(CellsSpec(length, INDEX))])).result
        for length in (id_count + 1, len(Pipe))
    )
    holders.name_hint, marks.name_hint = "holders", "marks"
    testing = {lock.pipe: list(Pipe).index(lock.pipe) for lock in locks if lock.barrier_on is not None}
    for place in testing.values():
        insert_before(first, SetCellOp(marks, place, _constant(1 + place, first)))

    def mark(lock: MutexLockOp) -> SSAValue:
        """Each pipe's mark changes at its barrier, which has finished all its earlier sections."""
        return (
            insert_before(lock, GetCellOp(marks, testing[lock.pipe])).result
            if lock.pipe in testing
            else _constant(0, lock)
        )

    for lock in locks:
        if lock.barrier_on is not None:
            last, own = insert_before(lock, GetCellOp(holders, cell(lock.mutex_ids[lock.barrier_on], lock))), mark(lock)
            renewed = arith.AddiOp(own, _constant(len(Pipe), lock))
            arm = BarrierOp(lock.pipe), renewed, SetCellOp(marks, testing[lock.pipe], renewed.result), YieldOp()
            is_own = insert_before(lock, arith.CmpiOp(last, own, "eq")).result
            insert_before(lock, IfOp(is_own, [], Region(Block([located(op, lock) for op in arm]))))
        for mutex in (it for it in lock.mutex_ids if possible(it) & watched):
            insert_before(lock, SetCellOp(holders, cell(mutex, lock), mark(lock)))
        if lock.barrier_on is not None:
            substitute(lock, lock.rebuilt(barrier_on=None))


def _constant(number: int, before: Operation) -> SSAValue:
    return insert_before(before, integer_constant(number)).result
