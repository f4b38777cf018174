"""Explains a launch in which no lane can go on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.chip.cores import list_cores
from pypto_ir.sim.chip.lanes import AWAIT, Lane, Stall
from pypto_ir.sim.report import FindingLog
from pypto_ir.sim.scalar.unit import ScalarUnit

_CYCLE_MEND = "the waits form a cycle, so move a set ahead of the wait that blocks it, or add one ahead of the loop"


def _stalls(unit: ScalarUnit) -> Iterator[tuple[Lane, Operation, Stall]]:
    for lane in unit.core.lanes.values():
        if not lane.queue:
            continue
        kind, held, op, *_ = lane.queue[0]
        if kind != AWAIT:
            stall = held.stall(lane)
        elif held.explain is not None:
            stall = held.explain(held)
        else:
            # S drains the core. The other pipes' share in that would only repeat it.
            stall = Stall(f"{held.lane.pipe} to drain", "that pipe is stuck") if lane is unit.lane else None
        if stall is not None:
            yield lane, op, stall
    if (full := unit.full) is not None:
        waiting = next(entry[2].op for entry in reversed(full.queue) if not isinstance(entry[2], Operation))
        yield unit.lane, waiting, Stall(f"room in the queue of {full.pipe}", f"it holds {full.depth} instructions")


def report_deadlock(units: Sequence[ScalarUnit], log: FindingLog) -> None:
    """Name each blocked wait once for all the cores that stand at it, and first those that are a cause."""
    groups: dict[object, tuple[list[Lane], SourceLocation, Stall]] = {}
    for unit in units:
        for lane, op, stall in _stalls(unit):
            groups.setdefault((op, lane.pipe, stall.mend), ([], source_of(op), stall))[0].append(lane)
    ordered = sorted(groups.values(), key=lambda group: (group[2].kind == "deadlock", not group[2].mend))
    notes = [
        f"{lanes[0].pipe} of {list_cores([lane.core for lane in lanes])} waits for {stall.awaited}, but {stall.cause}"
        for lanes, _, stall in ordered
    ]
    lanes, place, first = ordered[0]
    if first.kind != "deadlock":
        log.stop(first.kind, f"{lanes[0]} finds no {first.awaited}: {first.cause}; {first.mend}", place)
        return
    # The headline has said it all for the first.
    locations = [place, *(other.noted(note) for (_, other, _), note in zip(ordered[1:], notes[1:], strict=True))]
    log.stop("deadlock", f"nothing can advance: {notes[0]}; {first.mend or _CYCLE_MEND}", *locations)
