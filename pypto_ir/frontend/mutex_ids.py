"""Chooses the mutex ids of groups that say "auto", and checks the others, once the whole kernel is known."""

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.pipe import MutexOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.descriptors import MakeGroupOp
from pypto_ir.dialects.types import tile_spec
from pypto_ir.target import Space

UNDECIDED = (-1,)
"""The placeholder for a slot's ids until `choose_mutex_ids` has run."""

_Slot = tuple[Space, range] | tuple[Operation, int]


def _slots(group: MakeGroupOp) -> Iterator[tuple[_Slot, tuple[int, ...]]]:
    """Yield each slot's bytes and its ids. A slot with no address gets a key that overlaps nothing."""
    spec = tile_spec(group.result)
    for place, ids in enumerate(group.mutex_ids):
        start = None if group.addrs is None else group.addrs[place]
        yield (group, place) if start is None else (spec.space, range(start, start + spec.nbytes)), ids


def _overlap_in_part(slot: _Slot, other: _Slot) -> bool:
    first, second = slot[1], other[1]
    if slot == other or slot[0] is not other[0] or not isinstance(first, range) or not isinstance(second, range):
        return False
    return first.start < second.stop and second.start < first.stop


def choose_mutex_ids(kernel: KernelOp, automatic: set[Operation]) -> None:
    """Choose the "auto" ids. Slots over the same bytes share ids, and any other takes the least used id."""
    groups = [op for op in kernel.walk() if isinstance(op, MakeGroupOp)]
    chosen = {slot: ids for group in groups if group not in automatic for slot, ids in _slots(group)}
    uses = Counter(each for group in groups for ids in group.mutex_ids for each in ids)
    uses.update(constant_of(each) for op in kernel.walk() if isinstance(op, MutexOp) for each in op.mutex_ids)
    for group in filter(automatic.__contains__, groups):
        if not kernel.setting("auto_mutex"):
            raise refuse(group, 'mutex_ids="auto" needs auto_mutex; turn it on in pl.jit, or drop `mutex_ids`')
        for slot, _ in _slots(group):
            if any(_overlap_in_part(slot, other) for other in chosen) or len(chosen.get(slot, ())) > 1:
                cause = "a tile of this group lies over part of another, or over one with several mutex ids"
                raise refuse(group, f'{cause}; list the ids instead of "auto"')
            if slot not in chosen:
                chosen[slot] = (min(range(kernel.target.mutex_ids), key=uses.__getitem__),)
                uses.update(chosen[slot])
        ids = tuple(chosen[slot] for slot, _ in _slots(group))
        Rewriter.replace_op(group, group.rebuilt(mutex_ids=ids))


def check_mutex_counts(kernel: Operation) -> None:
    """Refuse a tile whose number of mutex ids depends on the path, which the device's compiler cannot merge."""
    counts: dict[Operation, int] = {
        op: len(op.mutex_ids[0]) for op in kernel.walk() if isinstance(op, MakeGroupOp) and op.mutex_ids
    }
    if len(set(counts.values())) < 2:
        return
    origins = Origins(kernel)
    for op in kernel.walk():
        for param, tile in op.memory_operands() if isinstance(op, Instruction) else ():
            found = sorted({counts[made] for made in allocations_of(tile, origins) if made in counts})
            if len(found) > 1:
                cause = f"`{param.name}` has {found[0]} mutex id(s) on one path and {found[1]} on another"
                raise refuse(op, f"{cause}; give the groups that it may come from equally many for each tile")
