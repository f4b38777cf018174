"""insert-mutex: the language's `auto_mutex`."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.declaration import Index, OperandParam
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp, MutexUnlockOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.tile.descriptors import DerivedTileOp, GroupAccessOp, MakeGroupOp, MutexIdOp, SlotOp
from pypto_ir.dialects.types import TileType
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.support.editing import block_of, insert_before, program_ops, split_cores
from pypto_ir.target import Pipe, Target

_NO_ID = -1


@dataclass(frozen=True)
class InsertMutexPass(ModulePass):
    """Lock the mutex ids of an instruction's group tiles before it, on its pipe, and unlock them after it."""

    name = "insert-mutex"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            if kernel.setting("auto_mutex"):
                for core in split_cores(kernel, self.name):
                    _protect(core, kernel.target)
                kernel.configure(auto_mutex=False)


class _Lock(NamedTuple):
    """One of a tile's mutex ids, and the numbers that it may be."""

    tile: SSAValue
    position: int
    candidates: frozenset[int]


class _SlotIds:
    """Finds the mutex ids of the slots that a tile may be."""

    def __init__(self, core: CoreOp) -> None:
        self._origins = Origins(core)
        self._known: dict[SSAValue, list[_Lock]] = {}

    def locks(self, tile: SSAValue) -> list[_Lock]:
        if tile not in self._known:
            lists = self._id_lists(tile)
            self._known[tile] = [
                _Lock(tile, place, frozenset(ids[place] if place < len(ids) else _NO_ID for ids in lists))
                for place in range(max(map(len, lists), default=0))
            ]
        return self._known[tile]

    def _id_lists(self, tile: SSAValue) -> set[tuple[int, ...]]:
        lists: set[tuple[int, ...]] = set()
        seen, pending = {tile}, [tile]
        while pending:
            for origin in self._origins.of(pending.pop()):
                op = origin.owner
                if isinstance(op, GroupAccessOp):
                    lists.update(self._accessed(op))
                elif not isinstance(op, DerivedTileOp):
                    lists.add(())
                elif op.source not in seen:
                    seen.add(op.source)
                    pending.append(op.source)
        return lists

    def _accessed(self, access: GroupAccessOp) -> list[tuple[int, ...]]:
        position = constant_of(access.position) if isinstance(access, SlotOp) else None
        lists: list[tuple[int, ...]] = []
        for group in self._origins.of(access.group):
            slots = group.owner.mutex_ids if isinstance(group.owner, MakeGroupOp) else ()
            lists.extend([slots[position]] if position is not None and 0 <= position < len(slots) else slots or [()])
        return lists


def _locked_tiles(op: Instruction) -> list[SSAValue]:
    """Return an instruction's positional tiles, except an Acc tile that the phase handshake guards."""
    values: list[SSAValue] = []
    for param in op.PARAMS:
        if (
            isinstance(param, OperandParam)
            and not param.keyword_only
            and (given := getattr(op, param.name)) is not None
        ):
            values.extend(given if param.variadic else (given,))
    phased = flag.tile if (flag := op.unit_flag()) else None
    # An accumulating matmul may name the same Acc slot through two values.
    return [
        value
        for value in dict.fromkeys(values)
        if isinstance(value.type, TileType) and (phased is None or value.type != phased.type)
    ]


def _protect(core: CoreOp, target: Target) -> None:
    slot_ids = _SlotIds(core)
    wanted: list[tuple[Instruction, list[_Lock]]] = []
    # V runs in order, so an id matters only if another pipe takes it too.
    contended: set[int] = set()
    for op in program_ops(core):
        if isinstance(op, Instruction):
            locks = [lock for tile in _locked_tiles(op) for lock in slot_ids.locks(tile)]
            wanted.append((op, locks))
            if op.pipe() is not Pipe.V or Pipe.V not in target.in_order_pipes:
                contended.update(*(lock.candidates for lock in locks))
        elif isinstance(op, MutexOp) and op.pipe is not Pipe.V:
            for known in map(constant_of, op.mutex_ids):
                contended.update(range(target.mutex_ids) if known is None else (known,))
    contended.discard(_NO_ID)
    for op, locks in wanted:
        if ids := list(dict.fromkeys(_mutex_id(op, lock) for lock in locks if lock.candidates & contended)):
            insert_before(op, MutexLockOp(pipe=op.pipe(), mutex_ids=ids, automatic=True))
            block_of(op).insert_op_after(located(MutexUnlockOp(pipe=op.pipe(), mutex_ids=ids, automatic=True), op), op)


def _mutex_id(op: Instruction, lock: _Lock) -> Index:
    if len(lock.candidates) == 1:
        return next(iter(lock.candidates))
    return insert_before(op, MutexIdOp(lock.tile, position=lock.position)).result
