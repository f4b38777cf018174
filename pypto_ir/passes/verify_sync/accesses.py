"""The memory that each instruction of a core may access, for each place of its tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.effects import Effects
from pypto_ir.analysis.places import Place
from pypto_ir.analysis.windows import Patch, Windows
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import ByteRange, Effect, Element, Instruction, Window
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.tile.descriptors import MutexIdOp, SubviewOp
from pypto_ir.dialects.tile.geometry import span
from pypto_ir.dialects.tile.movement import TileCopyOp
from pypto_ir.dialects.types import tile_spec
from pypto_ir.passes.verify_sync.scalars.translation import MAX_PERIOD, NO_PLACE, period_of
from pypto_ir.passes.verify_sync.threads import CoreCode
from pypto_ir.target import Core, Layout, Pipe, Space, Target

_NO_IDS = frozenset[int]()
_MAX_PATCHES = 64
"""Per tensor. They are compared pair by pair, so with more than this the tensor counts as one piece."""


@dataclass(eq=False, slots=True)
class Access:
    """A read or write by one pipe. Instructions share an equal access, since a pipe finishes them in order."""

    memory: Hashable
    """A `Space`; (`Space.Vec`, subblock) as the cube core sees it; or the argument behind a tensor."""
    where: range | Patch
    pipe: Pipe
    writes: bool
    atomic: bool
    phased: bool
    in_order: bool
    """Whether the hardware orders it after the earlier instructions of its pipe."""
    locks: frozenset[int]
    """The mutexes that its pipe is certain to hold meanwhile."""
    barred: frozenset[int]
    """Those of them whose lock runs a barrier if this pipe was the last to take them."""
    steps: list[Step]
    """The instructions that make it. There is only one if it is a part of a tile, or if two vector cores can see it."""
    view: SubviewOp | None = None
    """The slice that bounds it, if that lies at a run-time place in its tile."""

    def conflicts_with(self, other: Access) -> bool:
        return (self.writes or other.writes) and not (self.atomic and other.atomic)


class Use(NamedTuple):
    """One effect of an instruction, with its accesses for each place of its tile or each slot of its ring in GM."""

    effect: Effect
    operands: tuple[SSAValue, ...]
    accesses: dict[tuple[int, ...], list[Access]]

    def at(self, values: Sequence[int | None]) -> Sequence[Access]:
        known = self.accesses.get(tuple(values))  # type: ignore[arg-type]
        return self.everywhere() if known is None else known

    def everywhere(self) -> list[Access]:
        return [access for accesses in self.accesses.values() for access in accesses]


class Accesses:
    """Leaves out the reads of tensors that no core writes.

    Unless they are compared `between_cores`, the equal windows of a tensor in which none moves are one access.
    """

    def __init__(self, codes: Sequence[CoreCode], target: Target, windows: Windows, between_cores: bool) -> None:
        self._target, self._windows, refined = target, windows, Effects(windows.integers)
        effects = {
            step: refined.of(step.op) for code in codes for step in code.tree.steps if isinstance(step.op, Instruction)
        }
        in_gm = [effect for each in effects.values() for effect in each if effect.space is Space.DDR]
        self._written = {memory for effect in in_gm if effect.writes for memory in self._memories(effect)}
        parts: dict[SSAValue, set[Hashable]] = defaultdict(set)
        self._fixed = set() if between_cores else set(self._written)
        for effect in in_gm:
            for memory in self._memories(effect) & self._written:
                parts[memory].add(effect.part)
                if may_move(effect.value, effect.part):
                    self._fixed.discard(memory)
        self._crowded = {
            memory
            for memory, crowd in parts.items()
            if len(crowd) > _MAX_PATCHES and not all(map(_has_fixed_rows, crowd))
        }
        self.uses: dict[Step, list[Use]] = {}
        self.of: dict[CoreCode, dict[Hashable, Access]] = {code: {} for code in codes}
        for code in codes:
            for body in code.tree.bodies:
                lock: MutexLockOp | None = None
                for step in body.steps:
                    if step.bodies or isinstance(step.op, MutexOp):
                        lock = step.op if isinstance(step.op, MutexLockOp) else None
                    elif isinstance(step.op, Instruction):
                        held = _held(step, lock)
                        self.uses[step] = [self._use(code, step, step.op, it, *held) for it in effects[step]]

    def _memories(self, effect: Effect) -> frozenset[SSAValue]:
        return self._windows.memories(effect.value) if isinstance(effect.value, SSAValue) else frozenset()

    def _use(
        self,
        code: CoreCode,
        step: Step,
        op: Instruction,
        effect: Effect,
        held: Sequence[Index],
        barring: Sequence[Index],
    ) -> Use:
        space, value, known, pipe = effect.space, effect.value, self.of[code], step.pipe
        assert pipe is not None
        phased, in_order = space is Space.Acc and op.unit_flag() is not None, op.follows_in_pipe(self._target)
        view = _moving_slice(op, value)
        is_partial = view is not None or (isinstance(op, TileCopyOp) and effect.writes and bool(op.inserted_at()))
        is_own = is_partial or space in (Space.DDR, Space.SSBuf) or (space is Space.Mat and code.kind is Core.vector)

        def made(memory: Hashable, where: range | Patch, place: Place | None) -> Access:
            fields = (
                memory,
                where,
                pipe,
                effect.writes,
                effect.atomic,
                phased,
                in_order,
                _locks(held, value, place),
                _locks(barring, value, place),
            )
            if (access := known.get(key := (fields, step if is_own else None))) is None:
                access = known[key] = Access(*fields, [], view)
            access.steps += [step] * (step not in access.steps[-1:])
            return access

        if space is Space.DDR:
            assert isinstance(value, SSAValue) and not isinstance(effect.part, ByteRange)
            if not (memories := self._memories(effect) & self._written):
                return Use(effect, (), {})
            if memories & self._crowded:
                is_own = False
                return Use(effect, (), {(): [made(memory, Patch(value, None), None) for memory in memories]})
            is_own = is_partial or not memories <= self._fixed
            rings = self._rings(step, effect.part)
            patch = Patch(value, effect.part, merged=self._windows.merged_axis(op, value))
            slots = product(*map(range, rings.values()))
            patches = {slot: patch._replace(known=frozenset(zip(rings, slot, strict=True))) for slot in slots}
            return Use(
                effect, (*rings,), {at: [made(it, each, None) for it in memories] for at, each in patches.items()}
            )
        names = [space] if effect.subblocks is None else [(space, subblock) for subblock in effect.subblocks]
        if isinstance(value, Space):
            where = self._bytes(code, op, effect, Place(0, 0, self._target.memories[space].capacity))
            return Use(effect, (), {(): [made(name, where, None) for name in names]})
        table: dict[tuple[int, ...], list[Access]] = {
            (code.number(place),): [made(name, self._bytes(code, op, effect, place), place) for name in names]
            for place in sorted(code.places.of(value), key=lambda place: place[:3])
        }
        return Use(effect, (value,), {**table, (NO_PLACE,): []}) if len(table) > 1 else Use(effect, (), table)

    def _rings(self, step: Step, part: Window | Element | None) -> dict[SSAValue, int]:
        """Return the short remainders in a part's offsets, as the `i % 2` of a workspace, with their periods."""
        offsets = part.offsets if isinstance(part, Window) else (part.offset,) if isinstance(part, Element) else ()
        pending = [offset for offset in offsets if isinstance(offset, SSAValue)] if step.body.loops else []
        rings: dict[SSAValue, int] = {}
        seen, proves = set(pending), self._windows.integers.proves_nonnegative
        while pending:
            op = (value := pending.pop()).owner
            if isinstance(op, Operation) and (period := period_of(op)) is not None:
                if period * prod(rings.values()) <= MAX_PERIOD and (proves(value) or proves(op.operands[0], step.op)):
                    rings[value] = period
            elif isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
                pending += [operand for operand in op.operands if operand not in seen]
                seen.update(pending)
        return rings

    def _bytes(self, code: CoreCode, op: Instruction, effect: Effect, place: Place) -> range:
        part, tile = effect.part, effect.value
        if isinstance(part, Element) and isinstance(tile, SSAValue):
            spec, offset = tile_spec(tile), constant_of(part.offset)
            if offset is not None and spec.layout is Layout.ND:
                part = ByteRange(offset * spec.dtype.width // 8, spec.dtype.nbytes(offset + 1))
        if not isinstance(part, ByteRange):
            return range(place.address, place.stop if isinstance(tile, Space) else _stop(code, op, tile, place))
        capacity = self._target.memories[effect.space].capacity
        start = 0 if part.start is None else place.address + part.start
        return range(start, capacity if part.stop is None else place.address + place.slack + part.stop)


def may_move(tensor: SSAValue | Space, part: object) -> bool:
    """Tell whether a part of a tensor may be other bytes each time that it is accessed."""
    offsets = part.offsets if isinstance(part, Window) else (part.offset,) if isinstance(part, Element) else ()
    is_argument = isinstance(tensor, SSAValue) and not isinstance(tensor.owner, Operation)
    return not (is_argument and all(isinstance(offset, int) for offset in offsets))


def _held(step: Step, lock: MutexLockOp | None) -> tuple[Sequence[Index], Sequence[Index]]:
    """Return the ids that the last lock holds for an instruction, and those of them that may run a barrier for it."""
    if lock is None or lock.pipe is not step.pipe:
        return (), ()
    ids, position = lock.mutex_ids, lock.barrier_on
    return ids, [ids[position]] if position is not None and step.body.steps[step.index - 1].op is lock else ()


def _has_fixed_rows(part: Hashable) -> bool:
    return isinstance(part, Window) and bool(part.offsets) and constant_of(part.offsets[0]) is not None


def _moving_slice(op: Instruction, tile: SSAValue | Space) -> SubviewOp | None:
    if isinstance(tile, SSAValue) and isinstance(view := tile.owner, SubviewOp) and op.extent_tile() is tile:
        return view if None in map(constant_of, view.starts) else None
    return None


def _stop(code: CoreCode, op: Instruction, tile: SSAValue, place: Place) -> int:
    """Return where an access ends. It runs past the end of a subview, unless that subview sets its extent."""
    if place.cut is None or (leader := op.extent_tile()) is tile:
        return place.stop
    if place.slack:
        return max(place.stop, place.cut.whole_stop)
    spec = tile_spec(tile)
    if leader is None:
        return max(place.stop, place.address + spec.footprint)
    shapes = [each.cut.shape if each.cut else tile_spec(leader).shape for each in code.places.of(leader)]
    return max([place.stop, *(place.address + span(spec, *shape) for shape in shapes)])


def _locks(held: Sequence[Index], tile: SSAValue | Space, place: Place | None) -> frozenset[int]:
    ids: list[int] = []
    for mutex in held:
        if isinstance(mutex, int):
            ids.append(mutex)
        elif isinstance(op := mutex.owner, MutexIdOp) and op.tile is tile and place is not None and op.position >= 0:
            ids += place.mutex_ids[op.position : op.position + 1]
        elif (constant := constant_of(mutex)) is not None:
            ids.append(constant)
    return frozenset([mutex for mutex in ids if mutex >= 0]) if ids else _NO_IDS


def meeting(
    accesses: Iterable[tuple[Hashable, range, Access]], one_core: bool = False
) -> Iterator[tuple[Access, Access]]:
    """Yield each two accesses to one memory whose spans meet, once, and each access with itself.

    If `one_core` makes them all, two that their pipe keeps in order are left out.
    """
    by_memory: dict[Hashable, list[tuple[range, Access]]] = defaultdict(list)
    for memory, extent, access in accesses:
        by_memory[memory] += [(extent, access)] if extent else []
    for entries in by_memory.values():
        active: dict[Pipe | None, list[tuple[range, Access]]] = defaultdict(list)
        for extent, access in sorted(entries, key=lambda entry: entry[0].start):
            own = access.pipe if one_core and access.in_order else None
            active[own].append((extent, access))
            for pipe, group in active.items():
                if pipe is None or pipe is not own:
                    group[:] = [entry for entry in group if entry[0].stop > extent.start]
                    yield from ((other, access) for _, other in group)
