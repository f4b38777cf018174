"""What to do when the ids run out: merge two events, or replace one by a barrier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.analysis.dependences.written_sync import event_of
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import BarrierOp, EventOp, FlagOp, SyncSrcOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.scalars import GetCellOp
from pypto_ir.target import Pipe

_NEIGHBOURS_TRIED = 12


def merge_closest(events: Sequence[list[FlagOp]], order: Mapping[Operation, int]) -> list[list[FlagOp]]:
    """Merge the two events that lie closest together, if any two can be. Returns them, or nothing.

    The merged event keeps the later of each two sets and the earlier of each two waits, so it orders all that both did.
    """
    options = []
    for one, other in combinations(events[:_NEIGHBOURS_TRIED], 2):
        if len(one) == len(other) and all(map(_correspond, one, other)):
            pairs = [sorted(pair, key=order.__getitem__) for pair in zip(one, other, strict=True)]
            kept = [late if isinstance(late, SyncSrcOp) else early for early, late in pairs]
            if all(order[a] < order[b] for a, b in pairwise(kept)):
                options.append((sum(order[late] - order[early] for early, late in pairs), kept, [one, other]))
    if not options:
        return []
    _, kept, merged = min(options, key=lambda option: option[0])
    first = event_of(kept[0])
    assert first is not None
    for op in (*merged[0], *merged[1]):
        event = event_of(op)
        assert event is not None
        if op in kept:
            renamed = event.rebuilt(number=first.number)
            Rewriter.insert_op(renamed, InsertPoint.before(op))
            op.operands[0] = renamed.result
        else:
            Rewriter.erase_op(op)
    return merged


def _correspond(one: FlagOp, other: FlagOp) -> bool:
    a, b = event_of(one), event_of(other)
    assert a is not None and b is not None
    return type(one) is type(other) and one.parent is other.parent and a.slots == b.slots and _slot(a) == _slot(b)


def _slot(event: EventOp) -> object:
    """Equal for slots that are computed alike."""

    def form(value: SSAValue) -> object:
        op = value.owner
        if isinstance(op, arith.AddiOp | arith.RemSIOp):
            return type(op), form(op.lhs), form(op.rhs)
        if isinstance(op, arith.ConstantOp):
            return constant_of(op.result)
        return (op.cells, op.parent) if isinstance(op, GetCellOp) else value

    return event.slot if isinstance(event.slot, int) else form(event.slot)


def replace_by_barriers(ops: Sequence[FlagOp]) -> None:
    """Draining the core at each wait orders all that the wait did, and more."""
    for op in ops:
        drained = isinstance(op.prev_op, BarrierOp) and op.prev_op.pipe is Pipe.ALL
        if not isinstance(op, SyncSrcOp) and not drained:
            Rewriter.insert_op(located(BarrierOp(Pipe.ALL), op), InsertPoint.before(op))
        Rewriter.erase_op(op)
