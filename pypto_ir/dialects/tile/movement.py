"""Copies between on-chip memories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index, Role, declare, indices, option, optional_indices, require
from pypto_ir.dialects.instruction import Effect, Extent, ValidShape
from pypto_ir.dialects.tile.copies import OutboundOp, phase_option, relu_option, scale_operand
from pypto_ir.dialects.tile.geometry import packed_pitch, reaching, span, transposed
from pypto_ir.dialects.tile.operands import tile
from pypto_ir.dialects.types import TileSpec, tile_spec
from pypto_ir.target import Layout, Space
from pypto_ir.target.layouts import FRACTAL_ROWS


class AccToVecMode(StrEnum):
    SingleModeVec0 = "SingleModeVec0"
    SingleModeVec1 = "SingleModeVec1"
    DualModeSplitM = "DualModeSplitM"
    DualModeSplitN = "DualModeSplitN"


_SUBBLOCKS = {None: (0,), AccToVecMode.SingleModeVec0: (0,), AccToVecMode.SingleModeVec1: (1,)}


class TileCopyOp(OutboundOp):
    dst_tile = tile(Role.WRITE)
    src_tile = tile(Role.READ)

    offset: tuple[Index, ...] | None

    def ends(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tile, self.dst_tile

    def subblocks(self) -> tuple[int, ...] | None:
        """Whose UB a copy from Acc to Vec writes."""
        return (0,) if self.route() == (Space.Acc, Space.Vec) else None

    @cached_property
    def written_as(self) -> TileSpec:
        """The destination as the copy addresses it. MTE3 converts no layout, so L1 receives that of the source."""
        source, destination = tile_spec(self.src_tile), tile_spec(self.dst_tile)
        if self.route() != (Space.Vec, Space.Mat) or source.layout is destination.layout:
            return destination
        if source.layout is transposed(destination).layout and source.rows != destination.rows:
            return transposed(destination)
        return replace(destination, layout=source.layout)

    def inserted_at(self) -> tuple[Index, ...]:
        """The row and column of the destination at which the source lands; nothing if it may fill all of it."""
        return self.offset or ()

    def imposed_pitch(self, valid_rows: int) -> int | None:
        """The pitch at which the destination is written, where that is not its own."""
        return None

    def check(self) -> None:
        super().check()
        if self.offset is not None:
            require(len(self.offset) == 2, f"{len(self.offset)} offsets for a tile; give [row, col]")
            for offset in self.offset:
                require(not isinstance(offset, int) or offset >= 0, f"offset {offset} is negative; count from 0")

    def effects(self) -> Sequence[Effect]:
        spec = self.written_as
        pitch = self.imposed_pitch(spec.rows)
        written = reaching(self.dst_tile, Role.WRITE, span(spec, spec.rows, spec.cols, pitch))
        return [replace(written, subblocks=self.subblocks()), *self.source_effects()]


@declare
class MoveOp(TileCopyOp):
    """Copy a tile to another, changing layout as the data path does.

    With `offset`, take the destination's valid shape from there in the source; or, if the source is the smaller tile,
    act as `insert`. Either way the region has to fit. Without `offset`, only what both declared shapes hold is copied.
    A Left or Right tile without `compact` is filled whole, whatever its valid shape.
    """

    name = "tile.move"
    SPELLINGS = {"move": {}}

    offset = optional_indices()
    acc_to_vec_mode = option(AccToVecMode, None, doc="Which vector cores receive the data; by default the first.")
    relu_pre_mode = relu_option()
    scale = scale_operand()
    phase = phase_option()

    @cached_property
    def inserts(self) -> bool:
        """Whether `offset` is a position in the destination."""
        source, destination = tile_spec(self.src_tile), self.written_as
        if self.offset is None or source.space is Space.Mat:
            return False
        if destination.space is Space.Vec and (self.acc_to_vec_mode or self.relu_pre_mode or self.scale is not None):
            return False
        return source.shape != destination.shape and source.rows <= destination.rows and source.cols <= destination.cols

    def inserted_at(self) -> tuple[Index, ...]:
        return super().inserted_at() if self.inserts else ()

    @cached_property
    def _makes_fractals(self) -> bool:
        layouts = tile_spec(self.src_tile).layout, tile_spec(self.dst_tile).layout
        return self.route() == (Space.Vec, Space.Vec) and layouts == (Layout.ND, Layout.NZ) and not self.inserts

    def imposed_pitch(self, valid_rows: int) -> int | None:
        if not self._makes_fractals:
            return None
        spec = self.written_as
        # A tail in a compact tile is documented to reach L1 whole, and `insert` reads at the declared pitch.
        if spec.compact and spec.rows % FRACTAL_ROWS == spec.compact - 1:
            return None
        return packed_pitch(valid_rows) + (spec.compact == 2)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        source, destination, extent = tile_spec(self.src_tile), tile_spec(self.dst_tile), valid(self.dst_tile)
        is_plain = self.written_as == destination and self.subblocks() is None and not self.inserts
        if not is_plain or (self._makes_fractals and extent != destination.shape):
            return {}
        if self.offset is not None:
            return {self.dst_tile: extent} if source.space is Space.Mat else {}
        holds_it = source.rows >= destination.rows and source.cols >= destination.cols
        if holds_it and (source.space is Space.Mat or valid(self.src_tile) == extent):
            same_elements = source.dtype.width == destination.dtype.width
            return {self.dst_tile: extent, self.src_tile: extent if same_elements else None}
        return {}

    def subblocks(self) -> tuple[int, ...] | None:
        return super().subblocks() and _SUBBLOCKS.get(self.acc_to_vec_mode, (0, 1))

    def check(self) -> None:
        super().check()
        outer = self.written_as if self.inserts else tile_spec(self.src_tile)
        _require_within(self.offset, outer)
        splits = len(self.subblocks() or ()) > 1
        require(not (splits and self.scales_columns()), "a dual mode takes no scale tile; use a single mode")


@declare
class InsertOp(TileCopyOp):
    """Copy the valid region of a tile into a larger one, at `offset`."""

    name = "tile.insert"
    SPELLINGS = {"insert": {}}

    dst_tile = tile(Role.WRITE, Space.Mat, Space.Vec)
    src_tile = tile(Role.READ, Space.Vec, Space.Acc)
    offset = indices()
    relu_pre_mode = relu_option()
    scale = scale_operand()
    phase = phase_option()

    def check(self) -> None:
        super().check()
        _require_within(self.offset, self.written_as)


def _require_within(offsets: tuple[Index, ...] | None, spec: TileSpec) -> None:
    for offset, size in zip(offsets or (), spec.shape, strict=False):
        if isinstance(offset, int):
            require(offset < size, f"offset {offset} is outside a {spec.rows}x{spec.cols} tile; keep it below {size}")
