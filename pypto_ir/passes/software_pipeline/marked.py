"""Pipelines the loops whose stages the author has marked, with the lags and the signals that the kernel states."""

from collections.abc import Sequence
from itertools import pairwise

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.analysis.origins import Origins
from pypto_ir.diagnostics import remark
from pypto_ir.dialects.locations import located, refuse, source_of
from pypto_ir.dialects.structure import Loop, ancestors, as_exit, as_loop, constant_of, runs_on
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import ChooseOp, GetCellOp, SetCellOp, cells_spec
from pypto_ir.dialects.tile.descriptors import MakeGroupOp
from pypto_ir.passes.software_pipeline.building import Before
from pypto_ir.passes.software_pipeline.expansion import Expansion
from pypto_ir.passes.software_pipeline.handshakes import Handshakes
from pypto_ir.passes.support.editing import program_ops, substitute


def pipeline_marked_loops(kernel: KernelOp) -> None:
    """Serve the kernel's `preload`, and then remove that setting and the marks."""
    loops, preload, preloads = _loops(kernel), kernel.setting("preload"), kernel.setting("preloads")
    kernel.configure(preload=None, preloads=None)
    if not loops:
        cause = "`pipeline` changes nothing, since the kernel calls no stage"
        remark(f"{cause}; mark them with @pl.pipeline.stage", source_of(kernel))
    elif preloads is not None and len(preloads) != len(loops):
        raise refuse(kernel, f"`preload` has {len(preloads)} counts for {len(loops)} loop(s); give one for each")
    for stages, count in zip(loops.values(), preloads or [preload] * len(loops), strict=False):
        if not isinstance(count, int) or count < 0:
            raise refuse(kernel, f"a stage cannot run {count} trips late; give a `preload` of 0 or more")
        _pipeline(kernel, stages, count)
    for op in program_ops(kernel):
        if isinstance(op, SectionOp):
            op.stage = None
        elif isinstance(op, MakeGroupOp) and (op.fwd_ids or op.bwd_ids):
            substitute(op, op.rebuilt(fwd_ids=(), bwd_ids=()))


def _loops(kernel: KernelOp) -> dict[Operation, list[SectionOp]]:
    loops: dict[Operation, list[SectionOp]] = {}
    for op in program_ops(kernel):
        if isinstance(op, SectionOp) and op.stage is not None:
            if (loop := as_loop(op.parent_op())) is None or loop.bounds is None:
                cause = f"the stage `{op.stage.data}` is outside a `for` loop, or under a run-time condition"
                raise refuse(op, f"{cause}; call it in a section that is directly in the loop")
            loops.setdefault(loop.op, []).append(op)
    for holder, stages in loops.items():
        if not loops.keys().isdisjoint(ancestors(holder)):
            raise refuse(holder, "this loop of stages is inside another; call all the stages in one loop")
        for first, second in pairwise(stages):
            if first.core is second.core:
                raise refuse(second, f"two stages in a row run on the {first.core} core; join them into one")
    return loops


def _pipeline(kernel: KernelOp, stages: Sequence[SectionOp], preload: int) -> None:
    """The first stages of the two cores are one trip apart, and those of one core `preload` trips."""
    loop = as_loop(stages[0].parent_op())
    assert loop is not None
    lags: dict[Operation, int] = {stage: place % 2 + place // 2 * preload for place, stage in enumerate(stages)}
    reason = _obstacle(loop, stages) if preload else None
    handshakes, expansion = (
        Handshakes(stages, Origins(kernel), kernel.target),
        Expansion(loop.body, loop.op, counts_on=False),
    )
    ahead, behind = Before(loop.op, loop.op), Before(loop.op.next_op, loop.op)
    if handshakes.reuses_addresses():
        reason = "a shared group's addresses are also another buffer's"
        handshakes.insert_turns(ahead, behind)
    else:
        handshakes.insert(expansion.trip, ahead, behind)
    if preload and reason:
        message = f"these stages run in series, because {reason}; the cycles are those of a serial loop"
        remark(message, source_of(loop.op))
    if reason or not preload:
        lags = dict.fromkeys(stages, 0)
    for stage in filter(lags.__getitem__, stages):
        _read_structs_on_time(loop, stage)
    expansion.apply(lags)


def _obstacle(loop: Loop, stages: Sequence[SectionOp]) -> str | None:
    """Return why the stages cannot be delayed, or None if they can."""
    ops = list(loop.body.walk())
    if any(result.first_use is not None for stage in stages for result in stage.results):
        return "a stage's section assigns a name that is read later"
    between = ops[ops.index(stages[0]) : ops.index(stages[-1].body.block.ops.last or stages[-1])]
    for op in ops:
        if (leaving := as_exit(op)) is not None:
            if leaving.destination is None or not loop.op.is_ancestor(leaving.destination):
                return "the loop can be left by a `return`"
            if leaving.destination is loop.op and (op in between or op.parent_op() is stages[-1]):
                return "a trip can end between its stages"
    accesses = [op for op in ops if isinstance(op, GetCellOp | SetCellOp)]
    for stage in stages[1:]:
        written = {op.cells for op in accesses if isinstance(op, SetCellOp) and stage.is_ancestor(op)}
        if any(op.cells in written and not stage.is_ancestor(op) and runs_on(op, stage.core) for op in accesses):
            return "a delayed stage assigns a struct field that other code in the loop uses"
    return None


def _read_structs_on_time(loop: Loop, stage: SectionOp) -> None:
    """Hoist a stage's reads of struct fields that the loop assigns, so that they are delayed like plain values."""
    reads = [op for op in stage.walk() if isinstance(op, GetCellOp) and not stage.is_ancestor(op.cells.owner)]
    written = {op.cells for op in loop.body.walk() if isinstance(op, SetCellOp) and not stage.is_ancestor(op)}
    written |= {op.cells for op in reads if loop.body.is_ancestor(op.cells.owner)}
    written -= {op.cells for op in stage.walk() if isinstance(op, SetCellOp)}
    ahead = Before(stage, stage)
    copies: dict[tuple[SSAValue, int], SSAValue] = {}

    def copy(cells: SSAValue, position: int) -> SSAValue:
        if (cells, position) not in copies:
            copies[cells, position] = ahead.value(GetCellOp(cells, position))
        return copies[cells, position]

    for read in (op for op in reads if op.cells in written):
        if (position := constant_of(read.position)) is not None:
            Rewriter.replace_op(read, [], [copy(read.cells, position)])
        else:
            values = [copy(read.cells, place) for place in range(cells_spec(read.cells).length)]
            Rewriter.replace_op(read, located(ChooseOp(read.position, values), read))
