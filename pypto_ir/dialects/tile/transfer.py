"""Copies between GM and on-chip memory."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index, Role, declare, indices, operand, option, require
from pypto_ir.dialects.instruction import Effect, Window
from pypto_ir.dialects.tile.copies import CopyOp, OutboundOp, ReluPreMode, STPhase
from pypto_ir.dialects.tile.operands import NUMBERS, require_dtype, tile
from pypto_ir.dialects.types import TensorType, TileType, tensor_spec, tile_spec
from pypto_ir.target import DType, Layout, Space

_IN_TILES = "Offsets on those two axes count tiles, not elements."


class AtomicType(StrEnum):
    AtomicNone = "AtomicNone"
    AtomicAdd = "AtomicAdd"


class TransferOp(CopyOp):
    """A copy between a tile's valid region and a window of a tensor."""

    offsets: tuple[Index, ...]
    order: tuple[int, ...] | None
    in_tiles: bool

    def sides(self) -> tuple[SSAValue, SSAValue]:
        """The tile and the tensor."""
        source, destination = self.ends()
        return (source, destination) if isinstance(source.type, TileType) else (destination, source)

    @cached_property
    def axes(self) -> tuple[int | None, int | None]:
        """The tensor axes that the tile's rows and columns run along. A 1-D tensor holds one row, or one column."""
        if self.order is not None:
            return self.order[0], self.order[1]
        rank = len(self.offsets)
        if rank == 1:
            return (0, None) if tile_spec(self.sides()[0]).cols == 1 else (None, 0)
        return rank - 2, rank - 1

    @cached_property
    def extents(self) -> tuple[int, ...]:
        """The tile's size along each axis of the tensor."""
        sizes = dict(zip(self.axes, tile_spec(self.sides()[0]).shape, strict=True))
        return tuple(sizes.get(axis, 1) for axis in range(len(self.offsets)))

    def window(self) -> Window:
        return Window(self.offsets, self.extents if self.in_tiles else (1,) * len(self.offsets), self.extents)

    def check(self) -> None:
        super().check()
        spec, (shape, _, layout) = tile_spec(self.sides()[0]), tensor_spec(self.sides()[1])
        rank = len(shape)
        require(layout is not Layout.NZ, "NZ tensors are not supported; pass the tensor as ND")
        is_scale = spec.dtype is DType.FP8E8M0 and spec.layout in (Layout.ZZ, Layout.NN)
        require(not is_scale, "MX scale tiles are not supported; scale the product in Vec")
        require(len(self.offsets) == rank, f"{len(self.offsets)} offsets for a {rank}-D tensor; give one per axis")
        for offset in self.offsets:
            require(not isinstance(offset, int) or offset >= 0, f"offset {offset} is negative; count from 0")
        if self.order is not None:
            valid = len(self.order) == len(set(self.order)) == 2 and all(axis in range(rank) for axis in self.order)
            require(valid, f"order={list(self.order)} is not two axes of a {rank}-D tensor; name two different axes")


@declare
class LoadOp(TransferOp):
    """Copy a window of a tensor into a tile's valid region."""

    name = "tile.load"
    SPELLINGS = {"load": {}, "load_tile": {"in_tiles": True}}

    dst_tile = tile(Role.WRITE, Space.Vec, Space.Mat)
    src_tensor = operand(TensorType, role=Role.READ)
    offsets = indices()
    order = option(tuple, None, doc="The tensor axes of the tile's rows and columns; descending transposes.")
    in_tiles = option(bool, False, doc=_IN_TILES)

    def ends(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tensor, self.dst_tile

    def effects(self) -> Sequence[Effect]:
        return [Effect(self.dst_tile, Role.WRITE), Effect(self.src_tensor, Role.READ, self.window())]


@declare
class StoreOp(TransferOp, OutboundOp):
    """Copy a tile's valid region to a window of a tensor. From Acc, fp32 may become fp16 or bf16."""

    name = "tile.store"
    SPELLINGS = {"store": {}, "store_tile": {"in_tiles": True}}

    dst_tensor = operand(TensorType, role=Role.WRITE)
    src_tile = tile(Role.READ, Space.Vec, Space.Acc)
    offsets = indices()
    relu_pre_mode = option(ReluPreMode, None)
    order = option(tuple, None, doc="The tensor axes of the tile's rows and columns, ascending.")
    in_tiles = option(bool, False, doc=_IN_TILES)
    atomic = option(AtomicType, AtomicType.AtomicNone)
    phase = option(STPhase, STPhase.Unspecified)

    def ends(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tile, self.dst_tensor

    def check(self) -> None:
        super().check()
        if self.order is not None:
            ascends = self.order[0] < self.order[1]
            require(ascends, f"a store cannot transpose, as order={list(self.order)} asks; name ascending axes")
        if self.atomic is AtomicType.AtomicAdd:
            require_dtype("an atomic add", self.dst_tensor, NUMBERS)

    def effects(self) -> Sequence[Effect]:
        atomic = self.atomic is AtomicType.AtomicAdd
        written = Effect(self.dst_tensor, Role.UPDATE if atomic else Role.WRITE, self.window(), atomic)
        return [written, Effect(self.src_tile, Role.READ)]
