"""The memory that each visit of an instruction accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.effects import Effects
from pypto_ir.analysis.places import Place
from pypto_ir.analysis.tracking import period_of
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.analysis.windows import Patch, Windows
from pypto_ir.dialects.instruction import ByteRange, Effect, Element, Instruction, Window
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.dialects.tile.geometry import span
from pypto_ir.dialects.types import tile_spec
from pypto_ir.target import Core, Layout, Pipe, Space

_MAX_RING_IN_GM = 4


class Access(NamedTuple):
    """A read or write by one pipe. Instructions share an equal access, since a pipe finishes them in order."""

    memory: Hashable
    """A `Space`; (`Space.Vec`, subblock) as the cube core sees it; or the argument behind a tensor."""
    where: range | Patch
    pipe: Pipe
    writes: bool
    atomic: bool = False
    phased: bool = False
    in_order: bool = False
    """Whether the hardware orders the access after the earlier instructions of its pipe."""
    loops: tuple[Step, ...] = ()
    """For a patch that moves, the loops around its instruction."""
    statement: Operation | None = None
    """Its instruction, where equal accesses of different instructions must be told apart."""
    core: Core | None = None
    """The kind of core that makes it, where the accesses of both kinds are compared."""


class Accesses:
    """Finds the accesses of each visit. Build it before unfolding, since it asks for the places of the tiles."""

    def __init__(self, entry: EntryOp, unfolding: Unfolding) -> None:
        self.windows = Windows(entry, unfolding.origins)
        self._target, self._unfolding = entry.target, unfolding
        self._effects: dict[Step, Sequence[Effect]] = {}
        self._remainders: dict[tuple[Step, Effect], list[SSAValue]] = defaultdict(list)
        self._demanded: dict[Step, list[SSAValue]] = defaultdict(list)
        self._found: dict[tuple[Step, Hashable], list[Access]] = {}
        refined = Effects(self.windows.integers)
        for step in unfolding.tree.steps:
            if isinstance(step.op, Instruction):
                self._effects[step] = refined.of(step.op)
        in_gm = [(step, effect) for step, effects in self._effects.items() for effect in effects if _is_gm(effect)]
        self._written = {memory for _, effect in in_gm if effect.writes for memory in self._memories(effect)}
        for step, effect in in_gm:
            if step.body.loops and self._memories(effect) & self._written:
                self._remainders[step, effect] = _short_remainders(_offsets(effect.part))
                self._demanded[step] += self._remainders[step, effect]
        for step, effects in self._effects.items():
            tiles = [effect.value for effect in effects if isinstance(effect.value, SSAValue) and not _is_gm(effect)]
            self._demanded[step] += tiles
            unfolding.demand(self._demanded[step], step)

    def _memories(self, effect: Effect) -> frozenset[SSAValue]:
        assert isinstance(effect.value, SSAValue)
        return self.windows.memories(effect.value)

    def of(self, visit: Visit) -> list[Access]:
        """Return the accesses of a visit, except reads of a tensor that this body never writes."""
        step, op = visit.step, visit.step.op
        if isinstance(op, Instruction):
            value = self._unfolding.evaluator.value
            key = step, tuple(value(visit.valuation, demanded) for demanded in self._demanded[step])
            if key not in self._found:
                self._found[key] = list(self._find(visit, op))
            return self._found[key]
        return []

    def _find(self, visit: Visit, op: Instruction) -> Iterator[Access]:
        step, pipe, flag, in_order = visit.step, op.pipe(), op.unit_flag(), op.follows_in_pipe(self._target)
        for effect in self._effects[step]:
            space = effect.space
            if space is Space.DDR:
                for memory in self._memories(effect) & self._written:
                    patch, loops = self._patch(visit, effect)
                    yield Access(memory, patch, pipe, effect.writes, effect.atomic, False, in_order, loops)
                continue
            phased = flag is not None and space is Space.Acc
            memories = [space] if effect.subblocks is None else [(space, subblock) for subblock in effect.subblocks]
            for where in self._ranges(visit, op, effect):
                yield from (Access(each, where, pipe, effect.writes, False, phased, in_order) for each in memories)

    def _patch(self, visit: Visit, effect: Effect) -> tuple[Patch, tuple[Step, ...]]:
        assert isinstance(effect.value, SSAValue) and not isinstance(effect.part, ByteRange)
        integer = self._unfolding.evaluator.integer
        values = ((value, integer(visit.valuation, value)) for value in self._remainders[visit.step, effect])
        known = frozenset((value, number) for value, number in values if number is not None)
        is_fixed = not isinstance(effect.value.owner, Operation) and not _offsets(effect.part)
        merged = self.windows.merged_axis(visit.step.op, effect.value)
        return Patch(effect.value, effect.part, known, merged), () if is_fixed else visit.step.body.loops

    def _places(self, visit: Visit, tile: SSAValue) -> list[Place]:
        place = self._unfolding.evaluator.value(visit.valuation, tile)
        return [place] if isinstance(place, Place) else sorted(self._unfolding.places.of(tile), key=lambda at: at[:3])

    def _stop(self, visit: Visit, op: Instruction, tile: SSAValue | Space, place: Place) -> int:
        """Return where an access ends. It runs past the end of a subview, unless that subview sets its extent."""
        if place.cut is None or isinstance(tile, Space) or (leader := op.extent_tile()) is tile:
            return place.stop
        if place.slack:
            return max(place.stop, place.cut.whole_stop)
        spec = tile_spec(tile)
        if leader is None:
            return max(place.stop, place.address + spec.footprint)
        shapes = [each.cut.shape if each.cut else tile_spec(leader).shape for each in self._places(visit, leader)]
        return max([place.stop, *(place.address + span(spec, *shape) for shape in shapes)])

    def _ranges(self, visit: Visit, op: Instruction, effect: Effect) -> list[range]:
        capacity, part = self._target.memories[effect.space].capacity, effect.part
        places = [Place(0, 0, capacity)] if isinstance(effect.value, Space) else self._places(visit, effect.value)
        if isinstance(part, Element) and isinstance(effect.value, SSAValue):
            spec, offset = tile_spec(effect.value), constant_of(part.offset)
            if offset is not None and spec.layout is Layout.ND:
                part = ByteRange(offset * spec.dtype.width // 8, spec.dtype.nbytes(offset + 1))
        if not isinstance(part, ByteRange):
            return [range(place.address, self._stop(visit, op, effect.value, place)) for place in places]
        return [
            range(
                0 if part.start is None else place.address + part.start,
                capacity if part.stop is None else place.address + place.slack + part.stop,
            )
            for place in places
        ]


def _is_gm(effect: Effect) -> bool:
    return effect.space is Space.DDR


def _offsets(part: Window | Element | ByteRange | None) -> list[SSAValue]:
    """The run-time values among a part's offsets."""
    offsets = part.offsets if isinstance(part, Window) else (part.offset,) if isinstance(part, Element) else ()
    return [offset for offset in offsets if isinstance(offset, SSAValue)]


def _short_remainders(offsets: list[SSAValue]) -> list[SSAValue]:
    found, seen, pending = [], set(offsets), list(offsets)
    while pending:
        value = pending.pop()
        if (period := period_of(value.owner)) is not None and period <= _MAX_RING_IN_GM:
            found.append(value)
        elif isinstance(value.owner, arith.AddiOp | arith.SubiOp | arith.MuliOp):
            pending += [operand for operand in value.owner.operands if operand not in seen]
            seen.update(pending)
    return found
