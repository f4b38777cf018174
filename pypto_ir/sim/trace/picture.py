"""A launch's timeline as plain data, which outlives the modelled chip. Both trace formats are made from it."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

from xdsl.ir import Operation

from pypto_ir.analysis.fused_calls import cycle_shares
from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.chip.cores import Chip
from pypto_ir.sim.chip.queues import PipeQueue
from pypto_ir.sim.report import LaunchReport
from pypto_ir.sim.trace.critical_path import critical_path
from pypto_ir.sim.trace.profile import bottleneck, fills_queue
from pypto_ir.sim.trace.timeline import Span, Timeline, Wait

Picture = dict[str, Any]
"""Its `events` are rows that start with the kind, the lane, the site, the start and the end. Then come, for
INSTRUCTION, when its result landed and its tiles; for WAIT and FULL_QUEUE, the setter's lane, site and time."""

INSTRUCTION, WAIT, FULL_QUEUE, STUCK = range(4)

_CONTEXT_LINES = 2
_LONGEST_LINE = 240


class Sources:
    """Numbers the ops and source lines that a picture mentions."""

    def __init__(self) -> None:
        self.sites: list[dict[str, Any]] = []
        self.lines: list[dict[str, Any]] = []
        self._sites: dict[Operation, int] = {}
        self._lines: dict[tuple[str, int], int] = {}

    def _line(self, file: str, line: int) -> int:
        if (file, line) not in self._lines:
            self._lines[file, line] = len(self.lines)
            text = SourceLocation(file, line).text().rstrip()[:_LONGEST_LINE]
            self.lines.append({"file": file, "name": os.path.basename(file), "line": line, "text": text})
        return self._lines[file, line]

    def frames(self, place: SourceLocation) -> list[int]:
        """The line, then the calls that inlined it."""
        for frame in (place, *place.callers):
            for line in range(max(1, frame.line - _CONTEXT_LINES), frame.line + _CONTEXT_LINES + 1):
                self._line(frame.file, line)
        return [self._line(frame.file, frame.line) for frame in (place, *place.callers)]

    def site(self, op: Operation) -> int:
        if op not in self._sites:
            self._sites[op] = len(self.sites)
            self.sites.append({"op": op.name.partition(".")[2], "frames": self.frames(source_of(op))})
        return self._sites[op]


def _row(event: Span | Wait, lanes: dict[PipeQueue, int], sources: Sources) -> list[Any]:
    common = lanes[event.queue], sources.site(event.op), round(event.start, 2), round(event.end, 2)
    if isinstance(event, Span):
        return [INSTRUCTION, *common, round(event.landed, 2), event.tiles]
    kind = FULL_QUEUE if fills_queue(event.queue, event.op) else WAIT
    return [kind, *common, lanes[event.setter], sources.site(event.set_op), round(event.set_time, 2)]


def _memories(timeline: Timeline, chip: Chip) -> list[dict[str, Any]]:
    used = {tile.spec.space for tile in timeline.tiles}
    return [
        {"space": str(space), "title": memory.title, "capacity": memory.capacity}
        for space, memory in chip.target.memories.items()
        if space in used
    ]


def picture_of(timeline: Timeline, chip: Chip, report: LaunchReport, stopped: bool) -> Picture:
    costs, sources = chip.target.costs, Sources()
    every = [lane for core in chip.cores for lane in core.queues.values()]
    stuck = {lane: op for lane in every if (op := lane.stuck_at) is not None}
    shown = {*stuck, *(event.queue for event in timeline.events)}
    shown.update(event.setter for event in timeline.events if isinstance(event, Wait))
    lanes = {lane: number for number, lane in enumerate(lane for lane in every if lane in shown)}
    events = [_row(event, lanes, sources) for event in timeline.events]
    for lane, op in stuck.items():
        start = round(lane.free, 2)
        events.append([STUCK, lanes[lane], sources.site(op), start, max(start, report.cycles)])

    stalled: defaultdict[Operation, float] = defaultdict(float)
    for (_, op, _, _), (cycles, _) in timeline.stalls.items():
        stalled[op] += cycles
    busy: defaultdict[Operation, float] = defaultdict(float)
    for op, cycles in timeline.busy_at.items():
        for part, share in cycle_shares(op).items():
            busy[part] += share * cycles
    for field, totals in (("busy", busy), ("stalled", stalled)):
        for op, cycles in totals.items():
            site = sources.site(op)
            sources.sites[site][field] = round(cycles, 2)

    pipes = timeline.utilisation(chip, report.cycles)
    return {
        "kernel": report.kernel,
        "block_num": report.block_num,
        "cycles": report.cycles,
        "mhz": costs.clock_mhz,
        "stopped": stopped,
        "lanes": [
            {"core": lane.core.title, "pipe": str(lane.pipe), "busy": round(timeline.busy.get(lane, 0.0), 2)}
            for lane in lanes
        ],
        "events": events,
        "dropped": timeline.dropped,
        "critical": [] if timeline.dropped else critical_path(timeline.events, costs.sync),
        "bottleneck": bottleneck(pipes, chip, report.cycles),
        "pipes": [row._asdict() for row in pipes],
        "waits": [
            wait._asdict() | {"place": sources.frames(wait.place), "awaited_place": sources.frames(wait.awaited_place)}
            for wait in timeline.costliest_waits(chip, pipes)
        ],
        "findings": [
            finding.to_json()
            | {"locations": [{"frames": sources.frames(place), "note": place.note} for place in finding.locations]}
            for finding in report.findings
        ],
        "memories": _memories(timeline, chip),
        "tiles": [
            {
                "label": label,
                "space": str(spec.space),
                "address": address,
                "bytes": spec.footprint,
                "type": f"{spec.rows}x{spec.cols} {spec.dtype} {spec.layout}",
            }
            for label, address, spec in timeline.tiles
        ],
        "all_tiles": timeline.all_tiles,
        "sites": sources.sites,
        "lines": sources.lines,
    }
