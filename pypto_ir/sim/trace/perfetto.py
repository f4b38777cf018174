"""The Trace Event JSON that Perfetto reads: a process for each core, a thread for each pipe."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from pypto_ir.sim.trace.picture import FULL_QUEUE, INSTRUCTION, STUCK, Picture

_Event = dict[str, Any]
_LAUNCHES = {"pid": 1, "tid": 1}
_GAP_NS = 1000


def _metadata(name: str, track: dict[str, int], /, **arguments: object) -> _Event:
    return {"ph": "M", "name": name, **track, "args": arguments}


def _place(picture: Picture, frames: Sequence[int]) -> dict[str, str]:
    lines = [picture["lines"][frame] for frame in frames]
    source = ", called from ".join(f"{line['file']}:{line['line']}" for line in lines)
    return {"source": source, "code": lines[0]["text"].strip()}


class _Writer:
    """Lays the launches end to end, on tracks that they share."""

    def __init__(self) -> None:
        self.names = [_metadata("process_name", _LAUNCHES, name="Launches")]
        self.names.append(_metadata("thread_name", _LAUNCHES, name="kernels and findings"))
        self._processes: dict[str, int] = {}
        self._tracks: dict[tuple[str, str], dict[str, int]] = {}
        self._ids, self._flows = count(2), count(1)
        self._origin, self._ns_per_cycle = 0, 1.0

    def _track(self, core: str, pipe: str) -> dict[str, int]:
        if core not in self._processes:
            pid = self._processes[core] = next(self._ids)
            self.names.append(_metadata("process_name", {"pid": pid}, name=core))
            self.names.append(_metadata("process_sort_index", {"pid": pid}, sort_index=pid))
        if (core, pipe) not in self._tracks:
            self._tracks[core, pipe] = {"pid": self._processes[core], "tid": next(self._ids)}
            self.names.append(_metadata("thread_name", self._tracks[core, pipe], name=pipe))
        return self._tracks[core, pipe]

    def _ns(self, cycles: float) -> int:
        """Perfetto counts whole nanoseconds, and drops a slice that its own rounding makes overlap the next."""
        return self._origin + round(cycles * self._ns_per_cycle)

    def _slice(self, track: dict[str, int], kind: str, name: str, start: float, end: float, args: _Event) -> _Event:
        first, last = self._ns(start), self._ns(end)
        return {"ph": "X", "cat": kind, "name": name, **track, "ts": first / 1e3, "dur": (last - first) / 1e3} | {
            "args": args
        }

    def launch(self, picture: Picture) -> Iterator[_Event]:
        self._ns_per_cycle = 1000 / picture["mhz"]
        facts = {name: picture[name] for name in ("cycles", "block_num", "bottleneck", "stopped")}
        name = picture["kernel"]
        if picture["dropped"]:
            name += f" (trace cut: {picture['dropped']:,} later events are left out)"
        yield self._slice(_LAUNCHES, "launch", name, 0, picture["cycles"], facts)
        for finding in picture["findings"]:
            places = [_place(picture, place["frames"]) for place in finding["locations"]]
            yield {
                "ph": "i",
                "s": "t",
                "cat": "finding",
                "name": f"{finding['severity']}: {finding['kind']}",
                **_LAUNCHES,
                "ts": self._origin / 1e3,
                "args": {"message": finding["message"], "lines": places},
            }
        yield from self._lanes(picture)
        self._origin = self._ns(picture["cycles"]) + _GAP_NS

    def _lanes(self, picture: Picture) -> Iterator[_Event]:
        lanes, critical = picture["lanes"], set(picture["critical"])
        tracks = [self._track(lane["core"], lane["pipe"]) for lane in lanes]
        names = [site["op"] for site in picture["sites"]]
        places = [_place(picture, site["frames"]) for site in picture["sites"]]
        for position, (kind, lane, site, start, end, *rest) in enumerate(picture["events"]):
            track, args = tracks[lane], places[site] | {"cycles": round(end - start, 2)}
            if position in critical:
                args["critical_path"] = True
            if kind == INSTRUCTION:
                if rest[0] > end:
                    args["latency_cycles"] = round(rest[0] - end, 2)
                yield self._slice(track, "instruction", names[site], start, end, args)
            elif kind == STUCK:
                yield self._slice(track, "stuck", f"{names[site]}: never released", start, end, args)
            elif kind == FULL_QUEUE:
                yield self._slice(track, "stall", f"queue of {lanes[rest[0]]['pipe']} is full", start, end, args)
            else:
                setter, set_site, set_time = rest
                if end > start:
                    args["released_by"] = f"{lanes[setter]['core']} at {places[set_site]['source']}"
                    yield self._slice(track, "stall", f"wait for {lanes[setter]['pipe']}", start, end, args)
                # An arrow needs a slice at each end, and points at the start of one.
                flow = {"cat": "sync", "name": "sync", "id": next(self._flows)}
                yield self._slice(tracks[setter], "set", names[set_site], set_time, set_time, places[set_site])
                yield {"ph": "s", **flow, **tracks[setter], "ts": self._ns(set_time) / 1e3}
                yield self._slice(track, "wait", names[site], end, end, places[site])
                yield {"ph": "f", "bp": "e", **flow, **track, "ts": self._ns(end) / 1e3}


def perfetto_json(pictures: Sequence[Picture]) -> bytes:
    writer, encode = _Writer(), json.JSONEncoder(separators=(",", ":")).encode
    events = [encode(event) for picture in pictures for event in writer.launch(picture)]
    body = ",\n".join([*map(encode, writer.names), *events])
    return f'{{"displayTimeUnit":"ns","traceEvents":[\n{body}\n]}}\n'.encode()
