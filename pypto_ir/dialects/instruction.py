"""The interface of everything that runs on a pipe. Passes and the simulator ask it, never an op's name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Resource

from pypto_ir.dialects.declaration import DeclaredOp, Index, OperandParam, Role
from pypto_ir.dialects.rules import Rule
from pypto_ir.dialects.types import TensorType, TileType
from pypto_ir.target import Core, Feature, Pipe, Space, Target

_ONLY_CORE = {
    Pipe.V: Core.vector,
    Pipe.MTE3: Core.vector,
    Pipe.M: Core.cube,
    Pipe.MTE1: Core.cube,
    Pipe.FIX: Core.cube,
}


Extent = tuple[Index, Index]
"""The first so many rows and columns of a tile."""
ValidShape = Callable[[SSAValue], Extent | None]
"""Gives a tile's valid shape, where that is known."""


class Window(NamedTuple):
    """A box of a tensor, in elements: from `offsets[k] * scales[k]`, at most `extents[k]` long, on each axis."""

    offsets: tuple[Index, ...]
    scales: tuple[int, ...]
    extents: tuple[int, ...]


class Element(NamedTuple):
    """The one element at a flat offset."""

    offset: Index


class ByteRange(NamedTuple):
    """Bytes counted from the operand's address, which may pass its end. None is unbounded."""

    start: int | None
    stop: int | None


@dataclass(frozen=True)
class Effect:
    """An upper bound on what an instruction does to one piece of memory."""

    value: SSAValue | Space
    """A tile or a tensor; or a memory, for an access that has no operand to go through."""
    role: Role
    part: Window | Element | ByteRange | None = None
    """None for all of it."""
    atomic: bool = False
    subblocks: tuple[int, ...] | None = None
    """For a cube core's access to UB: whose."""

    @property
    def space(self) -> Space:
        if isinstance(self.value, Space):
            return self.value
        return self.value.type.space if isinstance(self.value.type, TileType) else Space.DDR

    @property
    def reads(self) -> bool:
        return Role.READ in self.role

    @property
    def writes(self) -> bool:
        return Role.WRITE in self.role


class UnitFlag(NamedTuple):
    """An instruction's part in the phase handshake between M and FIX on an Acc tile."""

    tile: SSAValue
    final: bool


@dataclass(frozen=True)
class MachineResource(Resource):
    """A memory, or the queue of a pipe, as the resource of one of xDSL's effects."""

    part: Space | Pipe

    def name(self) -> str:
        return self.part.value


class InstructionEffects(MemoryEffect):
    """States an instruction's `effects` to xDSL's passes, without their byte ranges.

    Issuing an instruction also writes to its pipe's queue. So no pass drops or merges one whose results look unused.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, Instruction)
        found = {EffectInstance(MemoryEffectKind.WRITE, None, MachineResource(op.pipe()))}
        for effect in op.effects():
            value = effect.value if isinstance(effect.value, SSAValue) else None
            for kind, happens in ((MemoryEffectKind.READ, effect.reads), (MemoryEffectKind.WRITE, effect.writes)):
                if happens:
                    found.add(EffectInstance(kind, value, MachineResource(effect.space)))
        return found


class Instruction(DeclaredOp):
    """An op that one pipe executes. Its operands' roles give its effects; override `effects` to narrow them."""

    PIPE: ClassVar[Pipe]
    NEEDS: ClassVar[Feature | None] = None
    RULES: ClassVar[Sequence[Rule]] = ()
    READS_STATE_OF: ClassVar[Pipe | None] = None
    """For an instruction of S, a pipe whose special register it reads as that pipe's earlier instructions leave it."""

    traits = traits_def(InstructionEffects())

    def pipe(self) -> Pipe:
        return self.PIPE

    def cores(self) -> tuple[Core, ...]:
        """The kinds of core that can run it."""
        if (core := _ONLY_CORE.get(self.pipe())) is not None:
            return (core,)
        spaces = {effect.space for effect in self.effects()} - {Space.DDR, Space.SSBuf}
        if not spaces:
            return tuple(Core)
        return (Core.vector,) if Space.Vec in spaces else (Core.cube,)

    def route(self) -> tuple[Space, Space] | None:
        """The (source, destination) data path, for a copy."""
        return None

    def effects(self) -> Sequence[Effect]:
        return [Effect(value, param.role) for param, value in self.memory_operands()]

    def extent_tile(self) -> SSAValue | None:
        """The operand whose valid shape bounds the rows and columns that it accesses in every tile, if one does."""
        return None

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        """What it reads at most, and writes at least, of its tiles. Of others it may read all and write any part."""
        if (leader := self.extent_tile()) is None:
            return {}
        return {value: valid(leader) for param, value in self.memory_operands() if param.role is not Role.SCRATCH}

    def replaceable_inputs(self) -> Sequence[SSAValue]:
        """The tiles that may have the very address of its result."""
        return ()

    def scaled_operands(self) -> Sequence[tuple[SSAValue, SSAValue]]:
        """Each operand whose address decides where its scales lie, with those."""
        return ()

    def unit_flag(self) -> UnitFlag | None:
        return None

    def follows_in_pipe(self, target: Target) -> bool:
        """Whether hardware orders it after earlier instructions of its own pipe, so that it needs no barrier."""
        return self.pipe() in target.in_order_pipes

    def rules(self, target: Target) -> list[Rule]:
        return [rule for rule in self.RULES if rule.applies(self, target)]

    def check_target(self, target: Target) -> None:
        """Verify, with `require`, what depends on the target beyond its memories and data paths."""

    def memory_operands(self) -> list[tuple[OperandParam, SSAValue]]:
        """The tiles and tensors whose data it accesses, each with its declaration."""
        found: list[tuple[OperandParam, SSAValue]] = []
        for param in self.PARAMS:
            if isinstance(param, OperandParam) and param.role and (given := getattr(self, param.name)) is not None:
                values = given if param.variadic else (given,)
                found.extend((param, value) for value in values if isinstance(value.type, TileType | TensorType))
        return found
