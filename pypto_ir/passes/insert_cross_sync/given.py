"""What a kernel's own signals and `sync_all` barriers leave for the compiler to do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation
from xdsl.traits import MemoryReadEffect

from pypto_ir.dialects.effects import only_computes
from pypto_ir.dialects.pipe import (
    BARRIER_IDS,
    CrossCoreSyncMode,
    SetCrossCoreOp,
    SignalOp,
    SyncAllMode,
    SyncAllOp,
    SyncCoreType,
)
from pypto_ir.dialects.structure import Jump, ancestors, as_exit, as_loop, constant_of
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.passes.insert_cross_sync.divergence import Divergence
from pypto_ir.passes.support.editing import block_of
from pypto_ir.target import Core

_WITHIN_A_KIND = (CrossCoreSyncMode.INTER_BLOCK, CrossCoreSyncMode.INTER_SUBBLOCK)


class Turn(NamedTuple):
    op: Operation
    section: SectionOp | None = None
    """The section that `op` was taken out of, because a barrier of all cores cuts it."""


def joins_all_cores(op: Operation) -> bool:
    return isinstance(op, SyncAllOp) and op.core_type is SyncCoreType.MIX


def joins_the_kinds(op: Operation) -> bool:
    """Return whether an op is a signal between the cube core and the vector cores."""
    return isinstance(op, SignalOp) and op.sync_mode not in _WITHIN_A_KIND


def is_cut(op: Operation) -> bool:
    return isinstance(op, SectionOp) and any(map(joins_all_cores, op.body.block.ops))


def free_ids(kernel: KernelOp) -> list[int]:
    """Return the signal ids that the kernel does not use. An id that is computed may be any."""
    free = set(range(kernel.target.signal_ids))
    for op in kernel.walk():
        if isinstance(op, SignalOp):
            free -= free if (number := constant_of(op.event_id)) is None else {number}
        elif isinstance(op, SyncAllOp) and op.mode is SyncAllMode.HARD:
            free = free.difference(*BARRIER_IDS[op.core_type].values())
    return sorted(free)


def orders_its_own_hand_overs(kernel: KernelOp) -> bool:
    """Whether the kernel's own sync, and not its text, says in which order the cube and vector cores work."""
    signals = [op for op in kernel.walk() if isinstance(op, SignalOp)]
    if any(op.automatic for op in signals) or not _follow_the_text(list(filter(joins_the_kinds, signals)), kernel):
        return True
    barriers = list(filter(joins_all_cores, kernel.walk()))
    divergence = Divergence(kernel, vectors_only=False) if barriers else None
    return divergence is not None and not all(_has_a_common_place(op, divergence) for op in barriers)


def _follow_the_text(signals: list[SignalOp], kernel: KernelOp) -> bool:
    """Return whether each set is followed by its wait in a section beside its own, in a loop that all cores run alike.

    Sections that take turns like that are written in the order of the data, so more signals cannot deadlock them.
    """
    if not signals:
        return True
    divergence = Divergence(kernel, vectors_only=False)
    raised: dict[int | None, SectionOp] = {}
    for op in signals:
        number, section = constant_of(op.event_id), op.parent_op()
        if number is None or op.sync_mode is not CrossCoreSyncMode.INTRA_BLOCK or not isinstance(section, SectionOp):
            return False
        if divergence.outermost(op) is not section or not any(map(as_loop, ancestors(section))):
            return False
        if isinstance(op, SetCrossCoreOp):
            if number in raised:
                return False
            raised[number] = section
        elif (other := raised.pop(number, section)).core is section.core or other.parent is not section.parent:
            return False
    exits = (as_exit(op) for op in kernel.body.walk() if op.parent is not kernel.body.block)
    return not raised and all(it is None or it.jump in (Jump.FALL, Jump.REPEAT) for it in exits)


def _has_a_common_place(barrier: Operation, divergence: Divergence) -> bool:
    """Whether the text shows where each kind of core is when they meet at the barrier."""
    if (around := divergence.outermost(barrier)) is None:
        return True
    is_direct = isinstance(around, SectionOp) and around is barrier.parent_op()
    return is_direct and running_order(block_of(around)) is not None


def running_order(block: Block) -> list[Turn] | None:
    """Return the ops in the order of the text, except that all which precede a barrier come before all that follow it.

    Return None if the two kinds of core are between different barriers where they run a statement together.
    """
    passed = dict.fromkeys(Core, 0)
    ranked: list[tuple[int, Turn]] = []
    results = {result for op in block.ops if is_cut(op) for result in op.results}
    for turn in _turns(block):
        op, section = turn
        if section is not None and joins_all_cores(op):
            ranked.append((passed[section.core] + 1, turn))
            passed[section.core] += 2
            continue
        is_uneven = len(set(passed.values())) > 1
        if isinstance(owner := section or op, SectionOp):
            ranked.append((passed[owner.core], turn))
        elif is_uneven and (not only_computes(op) or op.has_trait(MemoryReadEffect)):
            return None
        else:
            ranked.append((min(passed.values()), turn))
        if is_uneven and section is None and any(not results.isdisjoint(inner.operands) for inner in op.walk()):
            return None
    return [turn for _, turn in sorted(ranked, key=lambda entry: entry[0])]


def _turns(block: Block) -> Iterator[Turn]:
    """A section that is cut gives a turn for each of its ops, and a last one that stands for its end."""
    for op in block.ops:
        if isinstance(op, SectionOp) and is_cut(op):
            yield from (Turn(inner, op) for inner in op.body.block.ops if as_exit(inner) is None)
            yield Turn(op, op)
        else:
            yield Turn(op)
