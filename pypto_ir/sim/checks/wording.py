"""The text of the findings about memory: the cause, then a mend that is legal on the cores concerned."""

from __future__ import annotations

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.sim.checks.accesses import READ, Access, Party
from pypto_ir.sim.checks.geometry import Runs
from pypto_ir.sim.memory import Buffer
from pypto_ir.target import Core, Pipe, Space, Target

Text = tuple[str, tuple[SourceLocation, ...]]

_VERBS = ("reads", "writes", "adds atomically to")


def conflict(kind: str, target: Target, buffer: Buffer, first: Access, second: Access) -> Text:
    a, b = first.party, second.party
    shared = _bytes(buffer, Runs.of(first.region) & Runs.of(second.region))
    cause = {
        "race": "and nothing orders them",
        "pipe-overlap": f"and instructions of {a.agent.pipe} can overlap",
        "scalar-order": "and only the order of issue separates them",
    }[kind]
    mend = _mend_in_core(target, a, b) if a.agent.core is b.agent.core else _mend_across_cores(buffer, a, b)
    who = f"{_deed(a)} and then {_action(b)}" if a.agent is b.agent else f"{_deed(a)} and {_deed(b)}"
    return f"{who}: both touch {shared}, {cause}; {mend}", (_place(buffer, first), _place(buffer, second))


def shared_line(target: Target, buffer: Buffer, first: Access, second: Access) -> Text:
    a, b, size = first.party, second.party, target.cache_line_bytes
    return (
        f"{_deed(a)} and {_deed(b)} in one {size}-byte cache line, and each core writes back the whole line, which "
        f"can undo the other's write; keep the cores' elements in separate lines, store them from a tile, or add dcci "
        f"after {_line(a, b)} and a cross-core signal before {_line(b, a)}",
        (_place(buffer, first), _place(buffer, second)),
    )


def uninitialised(buffer: Buffer, read: Access) -> Text:
    return (
        f"{_deed(read.party)}, but nothing has written any of {_bytes(buffer, Runs.of(read.region))}; "
        f"load or fill it first, or check its address",
        (_place(buffer, read),),
    )


def _action(party: Party) -> str:
    label = party.label if " " in party.label else f"`{party.label}`"  # a name, rather than a description
    return f"{_VERBS[party.mode]} {label}"


def _deed(party: Party) -> str:
    return f"{party.agent.pipe} of {party.agent.core.title} {_action(party)}"


def _place(buffer: Buffer, access: Access) -> SourceLocation:
    return access.party.source.noted(f"{_deed(access.party)}, {_bytes(buffer, Runs.of(access.region))}")


def _bytes(buffer: Buffer, runs: Runs) -> str:
    span = f"[{runs.starts[0]}, {runs.stops[-1]}) of {buffer.title}"
    return f"bytes {span}" if len(runs.starts) == 1 else f"{runs.nbytes} bytes in {len(runs.starts)} runs within {span}"


def _line(party: Party, other: Party) -> str:
    source = party.source
    return f"line {source.line}" if source.file == other.source.file else str(source)


def _mend_in_core(target: Target, a: Party, b: Party) -> str:
    source, sink, kind = a.agent.pipe, b.agent.pipe, a.agent.core.kind
    after = f"after {_line(a, b)}"
    if source is sink:
        return f"add bar_{source.lower()} {after}"
    pairs = target.flag_pairs[kind]
    if (source, sink) in pairs:
        return f"add sync_src/sync_dst {source} -> {sink} {after}"
    for relay in target.pipes(kind):
        if (source, relay) in pairs and (relay, sink) in pairs:
            return (
                f"add sync_src/sync_dst {source} -> {relay} and then {relay} -> {sink} {after}, "
                f"as a {kind} core has no {source} -> {sink} flag"
            )
    return f"add bar_all {after}"


def _mend_across_cores(buffer: Buffer, a: Party, b: Party) -> str:
    one, other = a.agent.core, b.agent.core
    if one.block != other.block:
        order = (
            f"put sync_all between {_line(a, b)} and {_line(b, a)}" if a.line != b.line else "order them with sync_all"
        )
    else:
        mode = " in INTER_SUBBLOCK mode" if one.kind is other.kind is Core.vector else ""
        order = (
            f"add set_cross_core on {a.agent.pipe} after {_line(a, b)} and wait_cross_core on {b.agent.pipe} "
            f"before {_line(b, a)}{mode}"
        )
    if one.kind is not other.kind and one.block == other.block:
        return f"{order}, or the reverse if {_line(b, a)} is meant to go first"
    stores = READ not in (a.mode, b.mode) and Pipe.S not in (a.agent.pipe, b.agent.pipe)
    adds = ", make both stores atomic adds" if stores and buffer.space is Space.DDR else ""
    return f"give each core a slice of its own{adds}, or {order}"
