"""Finds a kernel's loops of stages, and pipelines each."""

from itertools import pairwise

from xdsl.ir import Operation

from pypto_ir.analysis.origins import Origins
from pypto_ir.diagnostics import remark
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.control import ForOp, SectionOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.frontend.pipeline.config import StageMarks
from pypto_ir.frontend.pipeline.delays import carry, delay, obstacle, stage_delays
from pypto_ir.frontend.pipeline.emitting import Before
from pypto_ir.frontend.pipeline.handshakes import Handshakes


def pipeline_stages(kernel: Operation, marks: StageMarks) -> None:
    loops, config = _loops(kernel, marks), marks.config
    if not loops:
        cause = "`pipeline` changes nothing, since the kernel calls no stage"
        remark(f"{cause}; mark them with @pl.pipeline.stage", source_of(kernel))
        return
    preloads = [config.preload] * len(loops) if isinstance(config.preload, int) else config.preload
    if len(preloads) != len(loops):
        raise refuse(kernel, f"`preload` has {len(preloads)} counts for {len(loops)} loop(s); give one for each")
    for (loop, stages), preload in zip(loops.items(), preloads, strict=True):
        _pipeline(loop, stages, Handshakes(stages, marks.shared, Origins(kernel)), 0 if config.sync_only else preload)


def _loops(kernel: Operation, marks: StageMarks) -> dict[ForOp, list[SectionOp]]:
    loops: dict[ForOp, list[SectionOp]] = {}
    for op in kernel.walk():
        for name in (marks.stages[region.block] for region in op.regions if region.block in marks.stages):
            loop = op.parent_op()
            if not isinstance(op, SectionOp) or not isinstance(loop, ForOp):
                cause = f"the stage `{name}` is outside a `for` loop, or under a run-time condition"
                raise refuse(op, f"{cause}; call it in a section that is directly in the loop")
            loops.setdefault(loop, []).append(op)
    for loop, stages in loops.items():
        if any(other is not loop and other.is_ancestor(loop) for other in loops):
            raise refuse(loop, "this loop of stages is inside another; call all the stages in one loop")
        for first, second in pairwise(stages):
            if first.core is second.core:
                raise refuse(second, f"two stages in a row run on the {first.core} core; join them into one")
    return loops


def _pipeline(loop: ForOp, stages: list[SectionOp], handshakes: Handshakes, preload: int) -> None:
    delays = stage_delays(stages, preload)
    reason = obstacle(loop, delays) if preload else None
    ahead, behind = Before(loop, loop), Before(loop.next_op, loop)
    trip = loop.body.block.insert_arg(INDEX, len(loop.body.block.args))
    trip.name_hint = "trip"
    if handshakes.reuses_addresses():
        reason = "a shared group's addresses are also another buffer's"
        handshakes.insert_turns(ahead, behind)
    else:
        handshakes.insert(trip, ahead, behind)
    zero, next_trip = ahead.index(0), Before(loop.body.block.first_op, loop).plus(trip, 1)
    if preload and reason:
        remark(f"these stages run in series, because {reason}; the cycles are those of a serial loop", source_of(loop))
    if preload and not reason and len(stages) > 1:
        delay(loop, delays, trip, next_trip, zero)
    else:
        carry(loop, stages, [(zero, trip, next_trip)])
