"""Explains a launch in which no queue can go on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.pipe import MutexLockOp
from pypto_ir.sim.chip.cores import CoreState, list_cores
from pypto_ir.sim.chip.queues import PipeQueue, Stall, Step
from pypto_ir.sim.engine import state
from pypto_ir.sim.engine.signals import FIRST_BARRIER, Channel, Round
from pypto_ir.sim.report import FindingLog
from pypto_ir.sim.running.reporter import channel_title, flag_title
from pypto_ir.target import Pipe

_CYCLE_FIX = "the waits form a cycle, so move a set ahead of the wait that blocks it, or add one ahead of the loop"


def _at_token(queue: PipeQueue, token: state.Token) -> Stall | None:
    chip = queue.core.chip
    pipe, op = chip.queue(token.queue.number).pipe, chip.ops.get(token.op)
    if token.flag is not None:
        title = flag_title(chip, token.flag)
        if op is not None:
            return Stall(title, f"its sync_src at {source_of(op)} is held up on {pipe}")
        fix = f"put a sync_src {pipe} -> {queue.pipe} with that id before this wait, on every path"
        return Stall(title, f"no sync_src on {pipe} has been issued for this wait", fix)
    if token.mutex >= 0 and op is not None:
        title, place = f"mutex {token.mutex}", source_of(op)
        if pipe is queue.pipe or isinstance(op, MutexLockOp):
            return Stall(title, f"{pipe} holds it", f"unlock it on {pipe} before this lock (see {place})")
        return Stall(title, f"its unlock at {place} is held up on {pipe}")
    # S drains the core. The other pipes' share in that would only repeat it.
    return Stall(f"{pipe} to drain", "that pipe is stuck") if queue.pipe is Pipe.S else None


def _at_set(queue: PipeQueue, channel: Channel) -> Stall:
    limit = queue.core.target.signal_count_limit
    fix = f"make the setter wait for an answer before it is over {limit} sets ahead"
    return Stall(f"room in {channel_title(channel)}", f"this set takes its counter past {limit}", fix, "event-id")


def _at_wait(queue: PipeQueue, channel: Channel, awaited: Round) -> Stall:
    title, fix = channel_title(channel), "give each wait one set_cross_core with the same id, on every path"
    if channel.family >= FIRST_BARRIER:
        fix = "have every participating core call sync_all equally often"
    if not len(channel.setters):
        return Stall(title, "this kernel has no core of the kind that would signal", fix)
    arrived = {arrival.queue.core for arrival in awaited.sets}
    missing = [queue.core.chip.cores[core.number] for core in channel.setters if core not in arrived]
    silent = [core for core in missing if channel.issued_sets(core.native) <= awaited.number]
    if ended := [core for core in silent if not core.native.is_running]:
        return Stall(title, f"{list_cores(ended)} ended without signalling for this wait", fix)
    if silent:
        return Stall(title, f"{list_cores(silent)} cannot reach the signal")
    return Stall(title, f"the signal of {list_cores(missing)} is held up in its pipe")


def _at_unit_flag(queue: PipeQueue) -> Stall:
    other = queue.core.queues[Pipe.FIX if queue.pipe is Pipe.M else Pipe.M]
    if (entry := other.native.first) is not None and entry.kind != state.AWAIT_TURN:
        return Stall("its turn at the Acc tile", f"{other.pipe} is stuck")
    if queue.pipe is Pipe.M:
        fix = "give the last copy out of this Acc tile the phase Final"
        return Stall("its Acc tile's unit flag to clear", "no Final copy on FIX has cleared it", fix)
    fix = "give the last matmul into this Acc tile the phase Final"
    return Stall("its Acc tile's unit flag", "no Final matmul on M has set it", fix)


def _explain(queue: PipeQueue, entry: state.Entry) -> Stall | None:
    match entry.kind:
        case state.AWAIT if entry.token is not None:
            return _at_token(queue, entry.token)
        case state.SET_SIGNAL:
            return _at_set(queue, Channel(entry.first))
        case state.WAIT_SIGNAL:
            return _at_wait(queue, Channel(entry.first), Round(entry.second))
        case state.AWAIT_TURN:
            return _at_unit_flag(queue)
        case state.PYTHON_STEP:
            step: Step = queue.core.chip.steps[entry.first]
            return step.stall(queue)
    return None


def _stalls(core: CoreState) -> Iterator[tuple[PipeQueue, Operation, Stall]]:
    chip = core.chip
    for queue in core.queues.values():
        if (entry := queue.native.first) is not None and (stall := _explain(queue, entry)) is not None:
            yield queue, chip.ops[entry.op], stall
    if (full := core.native.full) is not None:
        entry, waiting = full.first, 0
        while entry is not None:
            waiting = entry.op if entry.kind == state.RUN else waiting
            entry = entry.next
        awaited = f"room in the queue of {chip.queue(full.number).pipe}"
        yield core.queues[Pipe.S], chip.ops[waiting], Stall(awaited, f"it holds {full.depth} instructions")


def report_deadlock(cores: Sequence[CoreState], log: FindingLog) -> None:
    """Name each blocked wait once for all the cores that stand at it, and first those that are a cause."""
    groups: dict[object, tuple[list[PipeQueue], SourceLocation, Stall]] = {}
    for core in cores:
        for queue, op, stall in _stalls(core):
            groups.setdefault((op, queue.pipe, stall.fix), ([], source_of(op), stall))[0].append(queue)
    ordered = sorted(groups.values(), key=lambda group: (group[2].kind == "deadlock", not group[2].fix))
    notes = [
        f"{stuck[0].pipe} of {list_cores([it.core for it in stuck])} waits for {stall.awaited}, but {stall.cause}"
        for stuck, _, stall in ordered
    ]
    queues, place, first = ordered[0]
    if first.kind != "deadlock":
        log.stop(first.kind, f"{queues[0]} finds no {first.awaited}: {first.cause}; {first.fix}", place)
        return
    # The headline has said it all for the first.
    locations = [place, *(other.noted(note) for (_, other, _), note in zip(ordered[1:], notes[1:], strict=True))]
    log.stop("deadlock", f"nothing can advance: {notes[0]}; {first.fix or _CYCLE_FIX}", *locations)
