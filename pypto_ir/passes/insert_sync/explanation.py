"""Says why each handover and barrier is there."""

from __future__ import annotations

from xdsl.ir import SSAValue

from pypto_ir.analysis.accesses import Access
from pypto_ir.analysis.hazards import Hazards, bits_of
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.diagnostics import SourceLocation, remark
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.passes.insert_sync.plan import Barrier, Handover, Planned
from pypto_ir.target import Pipe, Space

_HAZARDS = {(True, False): "read after write", (False, True): "write after read", (True, True): "write after write"}


def explain(planned: Planned[Pipe], hazards: Hazards, entry: EntryOp) -> None:
    source, target, _ = planned.reason
    if isinstance(planned, Barrier):
        title, waiting = f"barrier on {planned.pipe}", planned.pipe
    else:
        title, waiting = f"{planned.source} -> {planned.target}", (planned.acknowledges or planned).target
        title += f", {planned.lead} trip{'s' * (planned.lead > 1)} ahead" * bool(planned.lead)
    in_source = {visit: None for visit in hazards.unfolding.visits_inside(source) if source is not target}
    earlier = sorted(
        hazards.unfolding.visits, key=lambda visit: (visit in in_source, visit.step.number < target.number)
    )
    later = sorted(hazards.unfolding.visits_inside(target), key=lambda visit: visit.step.pipe is not waiting)
    first, second, bit = next(
        (first, second, bit)
        for second in later
        for bit in bits_of(hazards.conflicts[second.number])
        if planned.reason.bits >> (own := hazards.own_bit[hazards.access_of[bit]]) & 1
        for first in reversed(earlier)
        if hazards.touches[first.number] >> own & 1
    )
    access = hazards.access_of[bit]
    clashing = [other for other in hazards.made[second.number] if hazards.conflicts_of(other) >> bit & 1]
    if isinstance(planned, Handover) and planned.acknowledges is not None:
        cause = f"frees the id of {planned.target} -> {planned.source} for its next trip"
    elif clashing:
        cause = f"{_HAZARDS[access.writes, clashing[0].writes]} of {_bytes(access, clashing[0], entry)}"
    else:
        cause = "keeps a cross-core signal in order"
    remark(f"{title}: {cause}", _party(first, access.pipe), _party(second, second.step.pipe))


def _party(visit: Visit, pipe: Pipe | None) -> SourceLocation:
    assert visit.step.op is not None
    return source_of(visit.step.op).noted(f"{visit.step.op.name} on {pipe}")


def _bytes(earlier: Access, later: Access, entry: EntryOp) -> str:
    if isinstance(earlier.where, range) and isinstance(later.where, range):
        space = earlier.memory if isinstance(earlier.memory, Space) else Space.Vec
        start, stop = max(earlier.where.start, later.where.start), min(earlier.where.stop, later.where.stop)
        return f"{entry.target.memories[space].title} bytes {start:#x} to {stop:#x}"
    arguments: dict[SSAValue, str] = dict(
        zip(entry.body.block.args, (name.data for name in entry.arg_names), strict=True)
    )
    name = arguments.get(earlier.memory) if isinstance(earlier.memory, SSAValue) else None
    return "GM" if name is None else f"`{name}` in GM"
