"""The orders that a core's own sync gives between its signals and the memory that it shares with other cores."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import count
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.accesses import Access
from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.hazards import Hazards
from pypto_ir.analysis.windows import Windows
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import FOLLOWS, PRECEDES, SetCrossCoreOp, SignalOp, WaitCrossCoreOp, stated_order
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.passes.insert_mutex import InsertMutexPass
from pypto_ir.passes.plan_memory import PlanMemoryPass
from pypto_ir.passes.split_sections import SplitSectionsPass
from pypto_ir.passes.strip_sync.spreading import Spreading
from pypto_ir.passes.support.editing import program_ops
from pypto_ir.target import Pipe, Space

_ORIGINAL = "strip_sync.original"


class _Order(NamedTuple):
    source: Operation
    followers: list[Operation]


def record_relays(ctx: Context, kernel: KernelOp) -> tuple[Operation, ...]:
    """State, on the kernel's ops, each order that would go with its sync.

    A stated order holds on every trip and path. Where the original holds only on some, stating it could stall or
    deadlock the kernel; then nothing is stated, and the two ops are returned.
    """
    originals = program_ops(kernel)
    if not _may_signal(originals):
        return ()
    copy = kernel.clone()
    for place, op in enumerate(program_ops(copy)):
        if isinstance(op, Instruction | SignalOp):
            op.attributes[_ORIGINAL] = ArrayAttr([IntegerAttr(place, i64)])
    module = ModuleOp([copy])
    PlanMemoryPass().apply(ctx, module)
    SplitSectionsPass(check_signals=False).apply(ctx, module)
    InsertMutexPass().apply(ctx, module)

    def original(op: Operation) -> Operation:
        return originals[stated_order(op, _ORIGINAL)[0]]

    taken = (number for op in originals for name in (PRECEDES, FOLLOWS) for number in stated_order(op, name))
    numbers = count(max(taken, default=-1) + 1)
    cores = {core: Hazards(copy, core) for core in copy.cores()}
    stated: dict[int, _Order] = {}
    for core, hazards in cores.items():
        shared = _shared_instructions(copy, hazards, list(cores.values()))
        mailers = _mailers(copy, hazards, list(cores.values()))
        orders = {next(numbers): order for order in _lost_orders(hazards, shared, mailers, only_constant=True)}
        for number, order in orders.items():
            _state(number, order)
        # What is stated now may well imply the orders that hold only at times.
        for order in _lost_orders(Hazards(copy, core) if orders else hazards, shared, mailers, only_constant=False):
            return original(order.source), original(order.followers[0])
        stated |= orders
    for number, order in stated.items():
        _state(number, _Order(original(order.source), list(map(original, order.followers))))
    return ()


def _may_signal(ops: list[Operation]) -> bool:
    """With signals, or with a scalar that one core writes and another polls. The compiler's own rely on no order."""
    scalars = [op for op in ops if isinstance(op, Instruction) and op.pipe() is Pipe.S]
    writes = {effect.writes for op in scalars for effect in op.effects() if effect.space in (Space.DDR, Space.SSBuf)}
    return len(writes) == 2 or any(isinstance(op, SignalOp) and not op.automatic for op in ops)


def _state(number: int, order: _Order) -> None:
    for op, name in ((order.source, PRECEDES), *((follower, FOLLOWS) for follower in order.followers)):
        op.attributes[name] = ArrayAttr([IntegerAttr(each, i64) for each in (*stated_order(op, name), number)])


def _lost_orders(
    hazards: Hazards, shared: set[Operation], mailers: set[Operation], only_constant: bool
) -> Iterator[_Order]:
    steps = [step for step in hazards.unfolding.tree.steps if step.op in shared or isinstance(step.op, SignalOp)]
    spreading = Spreading(hazards)
    for source in steps:
        if candidates := {step for step in steps if _matters(source, step, mailers)}:
            lost = spreading.lost(source, candidates)
            chosen = spreading.always_after(source, lost) if only_constant else lost
            if source.op is not None and chosen:
                yield _Order(source.op, [step.op for step in steps if step in chosen and step.op is not None])


def _matters(earlier: Step, later: Step, mailers: set[Operation]) -> bool:
    """Whether another core can tell if these two, on different pipes, change places."""
    first, second = earlier.op, later.op
    if earlier.pipe is later.pipe:
        return False
    if isinstance(first, SignalOp) and isinstance(second, SignalOp) and type(first) is type(second):
        ids = {constant_of(first.event_id), constant_of(second.event_id)}
        return len(ids) == 1 or None in ids
    if isinstance(first, WaitCrossCoreOp):
        return True
    return isinstance(first, Instruction) and (isinstance(second, SetCrossCoreOp) or second in mailers)


def _mailers(kernel: KernelOp, hazards: Hazards, cores: list[Hazards]) -> set[Operation]:
    """The scalar writes that act as signals, since a scalar read in some loop may be polling for them."""
    reads = ((step, memory) for core in cores for step, memory, writes in _outside(kernel, core) if not writes)
    polled = {memory for step, memory in reads if step.pipe is Pipe.S and step.body.loops}
    writers = (step for step, memory, writes in _outside(kernel, hazards) if writes and memory in polled)
    return {step.op for step in writers if step.pipe is Pipe.S and step.op is not None}


def _shared_instructions(kernel: KernelOp, hazards: Hazards, cores: list[Hazards]) -> set[Operation]:
    """Those that access GM which the kernel writes, or on-chip bytes which the other kind of core accesses too."""
    written = {memory for core in cores for _, memory, writes in _outside(kernel, core) if writes}
    shared = {step.op for step, memory, _ in _outside(kernel, hazards) if memory in written and step.op is not None}
    theirs = {access for core in cores if core is not hazards for made in core.made for access in made}
    mine = {access for made in hazards.made for access in made}
    reachable = {access for access in mine if any(_meet(access, other) for other in theirs)}
    for visit, made in zip(hazards.unfolding.visits, hazards.made, strict=True):
        if visit.step.op is not None and not reachable.isdisjoint(made):
            shared.add(visit.step.op)
    return shared


def _outside(kernel: KernelOp, hazards: Hazards) -> Iterator[tuple[Step, Hashable, bool]]:
    """Each access to memory that no core owns, and whether it writes."""
    windows = Windows(kernel, hazards.unfolding.origins)
    for step in hazards.unfolding.tree.steps:
        if isinstance(op := step.op, Instruction):
            for effect in op.effects():
                if effect.space is Space.SSBuf:
                    yield step, effect.space, effect.writes
                elif effect.space is Space.DDR and isinstance(effect.value, SSAValue):
                    yield from ((step, memory, effect.writes) for memory in windows.memories(effect.value))


def _meet(one: Access, other: Access) -> bool:
    if not (isinstance(one.where, range) and isinstance(other.where, range)):
        return False
    spaces = {access.memory if isinstance(access.memory, Space) else Space.Vec for access in (one, other)}
    return len(spaces) == 1 and one.where.start < other.where.stop and other.where.start < one.where.stop
