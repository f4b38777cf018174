"""Inserts the signals between the stages of one loop."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.effects import Effects
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.pipe import BarrierOp, SetCrossCoreOp, WaitCrossCoreOp
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.scalars import LookupOp
from pypto_ir.dialects.tile.descriptors import AllocationOp, MakeGroupOp
from pypto_ir.dialects.types import tile_spec
from pypto_ir.passes.software_pipeline.building import Before
from pypto_ir.target import Core, Pipe, Target

_COPY_OUT = {Core.cube: Pipe.FIX, Core.vector: Pipe.MTE3}


class Handshakes:
    def __init__(self, stages: Sequence[SectionOp], origins: Origins, target: Target) -> None:
        self._stages, self._target = stages, target
        self._pipes: dict[AllocationOp, dict[SectionOp, set[Pipe]]] = defaultdict(lambda: defaultdict(set))
        self._writes: set[tuple[AllocationOp, SectionOp]] = set()
        effects = Effects()
        for stage in stages:
            for op in (op for op in stage.walk() if isinstance(op, Instruction)):
                for effect in effects.roles(op):
                    for made in allocations_of(effect.value, origins) if isinstance(effect.value, SSAValue) else ():
                        self._pipes[made][stage].add(op.pipe())
                        if effect.writes:
                            self._writes.add((made, stage))
        groups = (group for group in self._pipes if isinstance(group, MakeGroupOp) and (group.fwd_ids or group.bwd_ids))
        self._shared = sorted(groups, key=lambda group: (group.fwd_ids, group.bwd_ids))

    def reuses_addresses(self) -> bool:
        """Return whether a shared group's bytes also go by another name, which the group's own signals do not guard."""
        return any(group is not other and _overlap(group, other) for group, other in product(self._shared, self._pipes))

    def insert(self, trip: SSAValue, ahead: Before, behind: Before) -> None:
        """Insert each shared group's signals. `trip` counts from 0, and `ahead` and `behind` are outside the loop."""
        for group in self._shared:
            users = self._pipes[group]
            if len({stage.core for stage in users}) < 2:
                continue
            if len(users) > 2:
                cause = f"{len(users)} stages use this group, but its signals join one writer to one reader"
                raise refuse(group, f"{cause}; give each pair of stages a group of its own")
            producer, consumer = sorted(users, key=lambda stage: (group, stage) not in self._writes)
            for numbers, sender, receiver in ((group.fwd_ids, producer, consumer), (group.bwd_ids, consumer, producer)):
                if numbers:
                    start, end = _start(receiver), _end(sender)
                    self._wait(start, users[receiver], _rotating(start, numbers, trip))
                    _set(end, sender.core, users[sender], _rotating(end, numbers, trip))
            if group.bwd_ids:
                credits, returns = ahead.section(consumer.core), behind.section(producer.core)
                for number in group.bwd_ids:
                    _set(credits, consumer.core, users[consumer], number)
                    self._wait(returns, users[producer], number)

    def insert_turns(self, ahead: Before, behind: Before) -> None:
        """Let one stage run at a time, whatever it touches."""
        number = next(number for group in self._shared for number in (*group.fwd_ids, *group.bwd_ids))
        first, last = self._stages[0], self._stages[-1]
        for sender, receiver in zip([last, *self._stages], self._stages, strict=False):
            if sender.core is receiver.core:
                _end(sender).emit(BarrierOp(pipe=Pipe.ALL))
            else:
                self._wait(_start(receiver), set(Pipe), number)
                _set(_end(sender), sender.core, set(Pipe), number)
        if first.core is not last.core:
            _set(ahead.section(last.core), last.core, set(Pipe), number)
            self._wait(behind.section(first.core), set(Pipe), number)

    def _wait(self, at: Before, pipes: set[Pipe], number: int | SSAValue) -> None:
        """Emit one wait for a signal. For several pipes it stalls the scalar unit, which issues to them all."""
        pipe = self._target.stalled_by_wait(next(iter(pipes))) if len(pipes) == 1 else Pipe.S
        at.emit(WaitCrossCoreOp(pipe=pipe, event_id=number))


def _start(stage: SectionOp) -> Before:
    return Before(stage.body.block.first_op, stage)


def _end(stage: SectionOp) -> Before:
    return Before(stage.body.block.last_op, stage)


def _rotating(at: Before, numbers: Sequence[int], trip: SSAValue) -> int | SSAValue:
    if len(numbers) == 1:
        return numbers[0]
    return at.value(LookupOp(list(numbers), at.value(arith.RemSIOp(trip, at.index(len(numbers))))))


def _set(at: Before, core: Core, pipes: set[Pipe], number: int | SSAValue) -> None:
    if len(pipes) > 1 or Pipe.S in pipes:
        at.emit(BarrierOp(pipe=Pipe.ALL))
        pipes = {_COPY_OUT[core]}
    at.emit(SetCrossCoreOp(pipe=next(iter(pipes)), event_id=number))


def _overlap(first: AllocationOp, second: AllocationOp) -> bool:
    return tile_spec(first.result).space is tile_spec(second.result).space and any(
        one < other + second.slot_bytes() and other < one + first.slot_bytes()
        for one, other in product(first.slot_addresses() or (), second.slot_addresses() or ())
    )
