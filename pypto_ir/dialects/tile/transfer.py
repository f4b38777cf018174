"""Copies between GM and on-chip memory."""

from collections.abc import Sequence
from enum import StrEnum

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index, Role, declare, indices, operand, option, require
from pypto_ir.dialects.instruction import Effect, Instruction, UnitFlag, Window
from pypto_ir.dialects.tile.operands import tile
from pypto_ir.dialects.types import TensorType, tensor_spec, tile_spec
from pypto_ir.target import ROUTES, Pipe, Space


class AtomicType(StrEnum):
    AtomicNone = "AtomicNone"
    AtomicAdd = "AtomicAdd"


class STPhase(StrEnum):
    Unspecified = "Unspecified"
    Partial = "Partial"
    Final = "Final"


class TransferOp(Instruction):
    """A copy between a tile's valid region and a window of a tensor."""

    offsets: tuple[Index, ...]
    order: tuple[int, ...] | None
    in_tiles: bool

    def sides(self) -> tuple[SSAValue, SSAValue]:
        """The tile and the tensor."""
        raise NotImplementedError

    def axes(self) -> tuple[int, ...]:
        """The tensor axes that the tile's rows and columns run along. A 1-D tensor has only the columns' axis."""
        rank = len(tensor_spec(self.sides()[1]).shape)
        return tuple(range(rank))[-2:] if self.order is None else self.order

    def window(self) -> Window:
        extents = [1] * len(self.offsets)
        for axis, size in zip(self.axes()[::-1], tile_spec(self.sides()[0]).shape[::-1], strict=False):
            extents[axis] = size
        return Window(self.offsets, tuple(extents) if self.in_tiles else (1,) * len(extents), tuple(extents))

    def check(self) -> None:
        rank = len(tensor_spec(self.sides()[1]).shape)
        require(len(self.offsets) == rank, f"{len(self.offsets)} offsets for a {rank}-D tensor; give one per axis")
        if self.order is not None:
            valid = len(self.order) == len(set(self.order)) == 2 and all(axis in range(rank) for axis in self.order)
            require(valid, f"order={list(self.order)} is not two axes of a {rank}-D tensor; name two different axes")


@declare
class LoadOp(TransferOp):
    """Copy a window of a tensor into a tile's valid region."""

    name = "tile.load"
    SPELLINGS = {"load": {}, "load_tile": {"in_tiles": True}}
    PIPE = Pipe.MTE2

    dst_tile = tile(Role.WRITE, Space.Vec, Space.Mat)
    src_tensor = operand(TensorType, role=Role.READ)
    offsets = indices()
    order = option(tuple, None, doc="The tensor axes of the tile's rows and columns; descending transposes.")
    in_tiles = option(bool, False, doc="Offsets on those two axes count tiles, not elements.")

    def sides(self) -> tuple[SSAValue, SSAValue]:
        return self.dst_tile, self.src_tensor

    def route(self) -> tuple[Space, Space]:
        return Space.DDR, tile_spec(self.dst_tile).space

    def effects(self) -> Sequence[Effect]:
        return [Effect(self.dst_tile, Role.WRITE), Effect(self.src_tensor, Role.READ, self.window())]


@declare
class StoreOp(TransferOp):
    """Copy a tile's valid region to a window of a tensor."""

    name = "tile.store"
    SPELLINGS = {"store": {}, "store_tile": {"in_tiles": True}}

    dst_tensor = operand(TensorType, role=Role.WRITE)
    src_tile = tile(Role.READ, Space.Vec, Space.Acc)
    offsets = indices()
    order = option(tuple, None, doc="The tensor axes of the tile's rows and columns, ascending.")
    in_tiles = option(bool, False, doc="Offsets on those two axes count tiles, not elements.")
    atomic = option(AtomicType, AtomicType.AtomicNone)
    phase = option(STPhase, STPhase.Unspecified)

    def sides(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tile, self.dst_tensor

    def route(self) -> tuple[Space, Space]:
        return tile_spec(self.src_tile).space, Space.DDR

    def pipe(self) -> Pipe:
        return ROUTES[self.route()].pipe

    def unit_flag(self) -> UnitFlag | None:
        return None if self.phase is STPhase.Unspecified else UnitFlag(self.src_tile, self.phase is STPhase.Final)

    def effects(self) -> Sequence[Effect]:
        atomic = self.atomic is AtomicType.AtomicAdd
        written = Effect(self.dst_tensor, Role.UPDATE if atomic else Role.WRITE, self.window(), atomic)
        return [written, Effect(self.src_tile, Role.READ)]
