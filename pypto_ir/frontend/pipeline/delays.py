"""Delays each stage by some trips, passing it the values of its own trip, and drains the pipeline after the loop."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.dialects.locations import located
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.control import ExitOp, ForOp, SectionOp
from pypto_ir.dialects.system.scalars import ChooseOp, GetCellOp, SetCellOp, UndefinedOp, cells_spec
from pypto_ir.frontend.pipeline.emitting import Before
from pypto_ir.target import Core

Delays = Mapping[SectionOp, int]


def stage_delays(stages: Sequence[SectionOp], preload: int) -> dict[SectionOp, int]:
    """Return each stage's delay in trips. The cores' first stages are one apart, and a core's own `preload` apart."""
    return {stage: place % 2 + place // 2 * preload for place, stage in enumerate(stages)}


def obstacle(loop: ForOp, delays: Delays) -> str | None:
    """Return why the stages cannot be delayed, or None if they can."""
    stages = list(delays)
    if any(result.first_use is not None for stage in stages for result in stage.results):
        return "a stage's section assigns a name that is read later"
    for op in loop.body.walk():
        if isinstance(op, ExitOp):
            destination = op.destination()
            if destination is None or not loop.is_ancestor(destination):
                return "the loop can be left by a `return`"
            if destination is loop and 0 < _stages_reached(op, loop, stages) < len(stages) + _is_in(op, stages):
                return "a trip can end between its stages"
    accesses = [op for op in loop.body.walk() if isinstance(op, GetCellOp | SetCellOp)]
    for stage in (stage for stage in stages if delays[stage]):
        written = {op.cells for op in accesses if isinstance(op, SetCellOp) and stage.is_ancestor(op)}
        if any(op.cells in written and not stage.is_ancestor(op) and _runs_on(op, stage.core) for op in accesses):
            return "a delayed stage assigns a struct field that other code in the loop uses"
    return None


def _is_in(op: Operation, stages: Sequence[SectionOp]) -> bool:
    return any(stage.is_ancestor(op) for stage in stages)


def _runs_on(op: Operation | None, core: Core) -> bool:
    while op is not None and not isinstance(op, SectionOp):
        op = op.parent_op()
    return op is None or op.core is core


def _stages_reached(op: Operation, loop: ForOp, stages: Sequence[SectionOp]) -> int:
    count = 0
    for sibling in loop.body.block.ops:
        count += sibling in stages
        if sibling.is_ancestor(op):
            break
    return count


def carry(loop: ForOp, stages: Sequence[SectionOp], states: Sequence[tuple[SSAValue, SSAValue, SSAValue]]) -> ForOp:
    """Add carried values to a loop, each as (initial value, block argument, value after a trip that ran the stages)."""
    for op in loop.body.walk():
        if isinstance(op, ExitOp) and op.destination() is loop:
            ran = _stages_reached(op, loop, stages)
            op.operands = [*op.operands, *(after if ran else held for _, held, after in states)]
    inits = [*loop.inits, *(initial for initial, _, _ in states)]
    longer = located(ForOp(loop.start, loop.stop, loop.step, inits, loop.detach_region(loop.body)), loop)
    Rewriter.replace_op(loop, longer, longer.results[: len(loop.results)])
    return longer


def _read_structs_on_time(loop: ForOp, stage: SectionOp) -> None:
    """Hoist a stage's reads of struct fields that the loop assigns, so that they are delayed like plain values."""
    written = {op.cells for op in loop.body.walk() if isinstance(op, SetCellOp) and not stage.is_ancestor(op)}
    written |= {op.cells for op in stage.walk() if isinstance(op, GetCellOp) and _varies(op.cells, loop, stage)}
    written -= {op.cells for op in stage.walk() if isinstance(op, SetCellOp)}
    ahead = Before(stage, stage)
    copies: dict[tuple[SSAValue, int], SSAValue] = {}

    def copy(cells: SSAValue, position: int) -> SSAValue:
        if (cells, position) not in copies:
            copies[cells, position] = ahead.value(GetCellOp(cells, position))
        return copies[cells, position]

    for read in [op for op in stage.walk() if isinstance(op, GetCellOp) and op.cells in written]:
        if (position := constant_of(read.position)) is not None:
            Rewriter.replace_op(read, [], [copy(read.cells, position)])
        else:
            values = [copy(read.cells, place) for place in range(cells_spec(read.cells).length)]
            Rewriter.replace_op(read, located(ChooseOp(read.position, values), read))


def _varies(value: SSAValue, loop: ForOp, stage: SectionOp) -> bool:
    """Return whether the loop computes the value on each trip, outside the stage."""
    return loop.body.is_ancestor(value.owner) and not stage.body.is_ancestor(value.owner)


def _copy(stage: SectionOp, values: dict[SSAValue, SSAValue]) -> SectionOp:
    copy = stage.clone(values)
    for new, old in zip(copy.walk(), stage.walk(), strict=True):
        new.location = old.location
    return copy


def delay(loop: ForOp, delays: Delays, trip: SSAValue, next_trip: SSAValue, zero: SSAValue) -> None:
    """Apply the delays to a loop's stages. `trip` is the last argument of the loop's body, and not yet carried."""
    body, late = loop.body.block, {stage: count for stage, count in delays.items() if count}
    inputs: dict[SectionOp, list[SSAValue]] = {}
    depths: dict[SSAValue, int] = {}
    for stage, count in late.items():
        _read_structs_on_time(loop, stage)
        used = dict.fromkeys(value for op in stage.walk() for value in op.operands)
        inputs[stage] = [value for value in used if value is not trip and _varies(value, loop, stage)]
        depths.update((value, max(count, depths.get(value, 0))) for value in inputs[stage])

    # The loop carries each input as it was 1, 2, ... trips ago.
    ages = [(value, age) for value, depth in depths.items() for age in range(1, depth + 1)]
    past = {key: body.insert_arg(key[0].type, len(body.args)) for key in ages}
    blank = {kind: Before(loop, loop).value(UndefinedOp(result_types=[kind])) for kind in (it.type for it in depths)}
    states = [(blank[value.type], past[value, age], past.get((value, age - 1), value)) for value, age in ages]
    loop = carry(loop, list(delays), [(zero, trip, next_trip), *states])
    total, *final = loop.results[len(loop.results) - len(ages) - 1 :]

    def run(at: Before, stage: SectionOp, now: SSAValue, held: Mapping[tuple[SSAValue, int], SSAValue]) -> None:
        own = at.plus(now, -late[stage])
        values = {trip: own} | {value: held[value, late[stage]] for value in inputs[stage]}
        at.when(at.value(arith.CmpiOp(own, zero, "sge"))).place(_copy(stage, values))

    behind = Before(loop.next_op, loop)
    region, draining = behind.body([total, *final])
    now, *arguments = region.block.args
    held = dict(zip(ages, arguments, strict=True))
    for stage, count in late.items():
        unfinished = draining.value(arith.CmpiOp(now, draining.plus(total, count), "slt"))
        run(draining.when(unfinished), stage, now, held)
        run(Before(stage, stage), stage, trip, past)
        Rewriter.erase_op(stage)
    assert region.block.last_op is not None
    region.block.last_op.operands = [held[value, max(age - 1, 1)] for value, age in ages]
    behind.emit(ForOp(total, behind.plus(total, max(late.values())), behind.index(1), final, region))
