"""Copies between on-chip memories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index, Role, declare, indices, option, optional_indices, require
from pypto_ir.dialects.instruction import Effect, Extent, ValidShape
from pypto_ir.dialects.rules import ON_950, ON_A2A3, Condition, Rule
from pypto_ir.dialects.tile.copies import OutboundOp, phase_option, relu_option, scale_operand
from pypto_ir.dialects.tile.copy_rules import (
    SCALED,
    UNSCALED,
    AlignedOffset,
    LayoutPairs,
    MostRows,
    SameDtype,
    Unsupported,
    WholeFractals,
    WholeLines,
    both,
    path,
    placed_by_author,
)
from pypto_ir.dialects.tile.geometry import COLUMN_MAJOR, packed_pitch, reaching, span, tile_pitch, transposed
from pypto_ir.dialects.tile.operands import tile
from pypto_ir.dialects.tile.rules import Covers, DtypePairs, Dtypes, Layouts, SameShape, dtypes, pairs
from pypto_ir.dialects.types import TileSpec, dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Space
from pypto_ir.target.layouts import FRACTAL_ROWS


class AccToVecMode(StrEnum):
    SingleModeVec0 = "SingleModeVec0"
    SingleModeVec1 = "SingleModeVec1"
    DualModeSplitM = "DualModeSplitM"
    DualModeSplitN = "DualModeSplitN"


_SUBBLOCKS = {None: (0,), AccToVecMode.SingleModeVec0: (0,), AccToVecMode.SingleModeVec1: (1,)}
_SPLIT_AXES = {AccToVecMode.DualModeSplitM: 0, AccToVecMode.DualModeSplitN: 1}
SPLIT_UNITS = 2, 32
"""A dual mode pads the rows, or the columns, to a multiple of this before it halves them."""

_ND, _DN, _NZ, _ZN = Layout.ND, Layout.DN, Layout.NZ, Layout.ZN
_CUBE_DTYPES = (*dtypes("int8 fp16 bf16 fp32"), *(it for it in DType if it.is_float() and it.width <= 8))
_TO_FACTOR, _TO_L1, _IN_UB = (
    path(Space.Mat, Space.Left, Space.Right),
    path(Space.Vec, Space.Mat),
    path(Space.Vec, Space.Vec),
)
_TO_BIAS, _TO_SCALING = path(Space.Mat, Space.Bias), path(Space.Mat, Space.Scaling)
_FROM_ACC = path(Space.Acc, Space.Vec, Space.Mat)
_INSERTS = Condition("as an insert", lambda op: bool(op.inserted_at()))
_NOT_INSERT = Condition("not as an insert", lambda op: not op.inserted_at())
_WHOLE = Condition("without `offset`", lambda op: op.offset is None)
_SPLITS = Condition("in a dual mode", lambda op: op.split_axis is not None)
_CONVERTS = Condition("to another dtype", lambda op: dtype_of(op.src_tile) is not dtype_of(op.dst_tile))
_ND_TO_NZ = Condition("from ND to NZ in Vec", lambda op: op.makes_fractals)
_GIVEN_ADDRESS = placed_by_author("dst_tile")

_COPY_RULES: tuple[Rule, ...] = (
    SameDtype(when=_TO_L1),
    Layouts(("src_tile",), (_ND, _NZ, _ZN), when=_TO_L1),
    Dtypes("src_tile", (*_CUBE_DTYPES, DType.INT32), when=_TO_L1),
    SameDtype(when=both(_IN_UB, _INSERTS)),
    LayoutPairs({_ND: (_ND,), _NZ: (_NZ,)}, when=both(_IN_UB, _INSERTS)),
    Dtypes("src_tile", (*_CUBE_DTYPES, DType.INT32), on=ON_950, when=both(_IN_UB, _INSERTS, _GIVEN_ADDRESS)),
    AlignedOffset(
        on=ON_A2A3,
        when=both(
            _IN_UB,
            _GIVEN_ADDRESS,
            Condition(
                "of more than one element",
                lambda op: (1, 1) not in (tile_spec(op.src_tile).valid, tile_spec(op.dst_tile).valid),
            ),
        ),
    ),
    Layouts(("dst_tile",), (_ND, _DN, _NZ), on=ON_950, when=_FROM_ACC),
    WholeLines("dst_tile", when=both(_FROM_ACC, _GIVEN_ADDRESS)),
    Layouts(("dst_tile",), (_NZ,), on=ON_A2A3, when=_FROM_ACC),
    DtypePairs("src_tile", "dst_tile", pairs(fp32="fp16 bf16"), on=ON_A2A3, when=both(_FROM_ACC, UNSCALED)),
    DtypePairs(
        "src_tile", "dst_tile", pairs(fp32="int8", int32="int8 uint8 fp16"), on=ON_A2A3, when=both(_FROM_ACC, SCALED)
    ),
)


class TileCopyOp(OutboundOp):
    dst_tile = tile(Role.WRITE)
    src_tile = tile(Role.READ)

    offset: tuple[Index, ...] | None

    def ends(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tile, self.dst_tile

    def subblocks(self) -> tuple[int, ...] | None:
        """Return the vector cores whose UB a copy from Acc to Vec writes, or None for other copies."""
        return (0,) if self.route() == (Space.Acc, Space.Vec) else None

    @property
    def written_as(self) -> TileSpec:
        """Return the destination's type as the copy writes it. MTE3 converts no layout, so L1 gets the source's."""
        source, destination = tile_spec(self.src_tile), tile_spec(self.dst_tile)
        if self.route() != (Space.Vec, Space.Mat) or source.layout is destination.layout:
            return destination
        if source.layout is transposed(destination).layout and source.rows != destination.rows:
            return transposed(destination)
        return replace(destination, layout=source.layout)

    def inserted_at(self) -> tuple[Index, ...]:
        """Return the row and column at which the source lands in the destination, or `()` if there is no offset."""
        return self.offset or ()

    def imposed_pitch(self, valid_rows: int) -> int | None:
        """Return the pitch at which the destination is written, or None if that is the tile's own."""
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
    A Left or Right tile without `compact=1` is filled whole, whatever its valid shape, unless 8-bit data is transposed.
    A dual mode pads the valid rows to even, or the columns to a multiple of 32, and gives each vector core one half.
    """

    name = "tile.move"
    SPELLINGS = {"move": {}}
    RULES = (
        *_COPY_RULES,
        SameDtype(when=path(Space.Mat, Space.Left, Space.Right, Space.ScaleLeft, Space.ScaleRight)),
        Dtypes("src_tile", _CUBE_DTYPES, when=_TO_FACTOR),
        Covers("src_tile", "dst_tile", when=both(_TO_FACTOR, _WHOLE)),
        SameShape(("src_tile", "dst_tile"), warns=True, when=both(_TO_FACTOR, _WHOLE, _GIVEN_ADDRESS)),
        WholeFractals("src_tile", when=both(_TO_FACTOR, placed_by_author("src_tile"))),
        AlignedOffset(when=_TO_FACTOR),
        Layouts(("src_tile",), (Layout.ZZ,), when=path(Space.Mat, Space.ScaleLeft)),
        Layouts(("src_tile",), (Layout.NN,), when=path(Space.Mat, Space.ScaleRight)),
        MostRows("src_tile", 1, when=both(path(Space.Mat, Space.Bias, Space.Scaling), _WHOLE)),
        DtypePairs(
            "src_tile",
            "dst_tile",
            pairs(int32="int32", fp32="fp32", fp16="fp32", bf16="fp32"),
            on=ON_950,
            when=_TO_BIAS,
        ),
        DtypePairs("src_tile", "dst_tile", pairs(int32="int32", fp32="fp32", fp16="fp32"), on=ON_A2A3, when=_TO_BIAS),
        WholeLines("dst_tile", 64, on=ON_950, when=both(_TO_BIAS, _GIVEN_ADDRESS)),
        WholeLines("src_tile", 64, on=ON_A2A3, when=both(_TO_BIAS, _GIVEN_ADDRESS)),
        WholeLines("dst_tile", 128, when=_TO_SCALING),
        SameDtype(on=ON_A2A3, when=_TO_SCALING),
        SameDtype(on=ON_950, warns=True, when=both(_IN_UB, _NOT_INSERT)),
        LayoutPairs({_ND: (_ND, _NZ, _ZN), _DN: (_DN,), _NZ: (_NZ,), _ZN: (_ZN,)}, on=ON_950, when=_IN_UB),
        LayoutPairs({it: (it,) for it in (_ND, _DN, _NZ, _ZN)}, on=ON_A2A3, when=_IN_UB),
        Dtypes("src_tile", (*_CUBE_DTYPES, DType.UINT8, DType.INT32), when=_ND_TO_NZ),
        Layouts(("dst_tile",), (_ND, _NZ), when=_SPLITS),
        Unsupported(
            "a dual mode converts no dtype",
            "use a single mode, or cast in Vec",
            when=both(_SPLITS, UNSCALED, _CONVERTS),
        ),
        Unsupported(
            "pto-isa has no dual mode with a scale", "use a single mode", warns=True, when=both(_SPLITS, SCALED)
        ),
    )

    offset = optional_indices()
    acc_to_vec_mode = option(AccToVecMode, None, doc="Which vector cores receive the data; by default the first.")
    relu_pre_mode = relu_option()
    scale = scale_operand()
    phase = phase_option()

    @property
    def inserts(self) -> bool:
        """Return whether `offset` is a position in the destination."""
        source, destination = tile_spec(self.src_tile), self.written_as
        if self.offset is None or source.space is Space.Mat:
            return False
        if destination.space is Space.Vec and (self.acc_to_vec_mode or self.relu_pre_mode or self.scale is not None):
            return False
        return source.shape != destination.shape and source.rows <= destination.rows and source.cols <= destination.cols

    def inserted_at(self) -> tuple[Index, ...]:
        return super().inserted_at() if self.inserts else ()

    @property
    def split_axis(self) -> int | None:
        """Return the axis along which a dual mode halves the source."""
        return _SPLIT_AXES.get(self.acc_to_vec_mode) if self.acc_to_vec_mode and super().subblocks() else None

    @property
    def packs(self) -> bool:
        """Return whether a move to Left or Right copies only the valid fractals, one after the other."""
        source, destination = tile_spec(self.src_tile), tile_spec(self.dst_tile)
        transposes = (source.layout in COLUMN_MAJOR) != (destination.layout in COLUMN_MAJOR)
        return destination.compact == 1 or (transposes and source.dtype.width <= 8)

    def factor_pitch(self, valid: tuple[int, int]) -> int:
        """Return the pitch at which a Left or Right tile with this valid shape is written."""
        return tile_pitch(replace(self.written_as, compact=int(self.packs)), valid)

    @property
    def keeps_declared_pitch(self) -> bool:
        """Tell whether the move turns ND into a compact NZ tile, whose tail is documented to reach L1 whole."""
        spec = self.written_as
        return self.makes_fractals and spec.compact > 0 and spec.rows % FRACTAL_ROWS == spec.compact - 1

    @property
    def makes_fractals(self) -> bool:
        layouts = tile_spec(self.src_tile).layout, tile_spec(self.dst_tile).layout
        return self.route() == (Space.Vec, Space.Vec) and layouts == (Layout.ND, Layout.NZ) and not self.inserts

    def imposed_pitch(self, valid_rows: int) -> int | None:
        if not self.makes_fractals or self.keeps_declared_pitch:
            return None
        return packed_pitch(valid_rows) + (self.written_as.compact == 2)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        source, destination, extent = tile_spec(self.src_tile), tile_spec(self.dst_tile), valid(self.dst_tile)
        is_plain = self.written_as == destination and self.subblocks() is None and not self.inserts
        if not is_plain or (self.makes_fractals and extent != destination.shape):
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
        splits = self.split_axis is not None
        require(not (splits and self.scales_columns()), "a dual mode takes no scale tile; use a single mode")


@declare
class InsertOp(TileCopyOp):
    """Copy the valid region of a tile into a larger one, at `offset`."""

    name = "tile.insert"
    SPELLINGS = {"insert": {}}
    RULES = _COPY_RULES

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
