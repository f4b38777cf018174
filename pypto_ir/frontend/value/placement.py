"""Gives each tile value a buffer in a memory, and copies it where an op needs it in another.

A memory is chosen where a value is made, but the ops that use it decide which is best. So a use may revise the
`Choices`, and the kernel is then translated again.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import DeclaredOp
from pypto_ir.dialects.rules import ON_950
from pypto_ir.dialects.tile import descriptors
from pypto_ir.dialects.tile.movement import MoveOp
from pypto_ir.dialects.tile.transfer import LoadOp, StoreOp
from pypto_ir.dialects.types import TensorSpec, TensorType, TilePad, TileType, tile_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.binding import create, create_from
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.pro.tile_type import TileType as Description
from pypto_ir.frontend.value.arrays import Array
from pypto_ir.frontend.values import Compound, Refusal, Value, describe, has_type
from pypto_ir.target import DType, Space, Target

Shape = tuple[int, ...]
FED_BY_MAT = (Space.Left, Space.Right, Space.Bias)


class Revised(Exception):
    """The choices have changed, so the translation so far is void."""


@dataclass
class Choices:
    spaces: dict[LocationAttr, Space] = field(default_factory=dict)
    """For the calls whose tile belongs elsewhere than they say or imply."""
    vec_names: set[tuple[object, str]] = field(default_factory=set)
    """The variables, by function, whose tiles would be in different memories where paths meet, and so all go to Vec."""
    has_partial_tiles: bool = False
    """Whether results have to take over the valid shapes of their operands."""


class Part(Compound):
    """A slice of a tile in Mat, which the move out of it extracts. `form` is its shape; `parts` tile, row, column."""

    NOUN = "slice of a tile"


def is_tile(value: Value) -> bool:
    return isinstance(value, Part) or has_type(value, TileType)


def shape_of(value: Value) -> Shape:
    if isinstance(value, Array):
        raise Refusal(
            "an op on a whole tensor needs tensor-level automatic tiling, which is not supported; "
            "pl.load tiles, compute on those, and pl.store the result"
        )
    if not is_tile(value):
        raise Refusal(f"a tile is needed here, not {describe(value)}; pass one that this kernel loads or computes")
    return value.form if isinstance(value, Part) else tile_spec(value).shape


def dtype_of(value: Value) -> DType:
    shape_of(value)
    return tile_spec(value.parts[0] if isinstance(value, Part) else value).dtype


class Tiles:
    def __init__(self, builder: Builder, target: Target, choices: Choices) -> None:
        self.builder, self.target, self.choices = builder, target, choices
        self.scratch: dict[tuple[LocationAttr, TensorSpec], SSAValue] = {}
        """The hidden tensor arguments through which tiles pass between the cube core and a vector core."""
        self.blanks: set[SSAValue] = set()
        """Those that were created with no contents."""
        self.overwritten: dict[SSAValue, SSAValue] = {}
        """Each accumulator that was added to in place, with the sum."""
        self._stated: dict[SSAValue, tuple[Value, ...]] = {}
        """The valid shapes that the tiles were given, where they differ from their shapes."""
        self._sites: dict[SSAValue, tuple[LocationAttr, tuple[Space, ...]]] = {}

    def emit(self, op: type[DeclaredOp], /, **values: Value) -> Any:
        return create_from(self.builder, op, **values)

    def type_for(self, shape: Shape, dtype: DType, space: Space, pad: TilePad | None = None) -> TileType:
        if any(size != 1 for size in shape[:-2]):
            raise Refusal(f"a tile of shape {list(shape)} has more than two axes; loop over the leading ones")
        return TileType(Description((1, *shape)[-2:], dtype, space, pad=pad).spec(self.target))

    def new(self, shape: Shape, dtype: DType, space: Space = Space.Vec, valid: Value = None) -> SSAValue:
        kind, memory = self.type_for(shape, dtype, space), self.target.memories.get(space)
        if memory is not None and (nbytes := kind.data.footprint) > memory.capacity:
            cause = f"{space} buffer usage ({nbytes} bytes) exceeds platform limit ({memory.capacity} bytes)"
            raise Refusal(f"{cause}; loop over smaller tiles")
        return self.limited(create(self.builder, descriptors.MakeTileOp, result_types=[kind]).result, valid)

    def like(self, tile: SSAValue, dtype: DType | None = None, space: Space = Space.Vec) -> SSAValue:
        return self.new(shape_of(tile), dtype or dtype_of(tile), space, self.valid_of(tile))

    def view(self, tile: SSAValue, kind: TileType) -> SSAValue:
        return create(self.builder, descriptors.ReinterpretOp, tile, result_types=[kind]).result

    def limited(self, tile: SSAValue, valid: Value) -> SSAValue:
        """Set the valid shape of a descriptor that nothing has used yet."""
        if valid is None or tuple(valid) == shape_of(tile):
            return tile
        if not self.choices.has_partial_tiles:
            self.choices.has_partial_tiles = True
            raise Revised
        self.emit(descriptors.SetValidShapeOp, tile=tile, shape=tuple(valid))
        self._stated[tile] = tuple(valid)
        return tile

    def valid_of(self, tile: SSAValue) -> tuple[Value, ...]:
        if not self.choices.has_partial_tiles:
            return shape_of(tile)
        if tile in self._stated:
            return self._stated[tile]
        if isinstance(tile.owner, descriptors.MakeTileOp):
            return shape_of(tile)
        queries = (self.builder.emit(descriptors.ValidDimOp(tile, axis)) for axis in (0, 1))
        return tuple(scalars.wrap_result(self.builder.optional(query)) for query in queries)

    def space_here(self, stated: Value) -> Space:
        if stated is not None and not isinstance(stated, Space):
            raise Refusal(f"`target_memory` is {describe(stated)}; pass one such as pl.MemorySpace.Vec")
        return self.choices.spaces.get(self.builder.location, stated or Space.Vec)

    def movable(self, tile: SSAValue, *others: Space) -> SSAValue:
        """Note that this call could as well make its tile in Vec, or in `others`."""
        self._sites[tile] = self.builder.location, (Space.Vec, *others)
        return tile

    def _revise(self, tile: SSAValue, space: Space) -> None:
        """Have the tile made in `space`, if it can be. Vec reaches every memory, so a choice of it is final."""
        # A value from a loop, a branch or a view may stem from any call that makes such tiles.
        if tile in self._sites or isinstance(tile.owner, descriptors.MakeTileOp):
            sources = [tile]
        else:
            spec = tile_spec(tile)
            sources = [it for it in self._sites if replace(tile_spec(it), layout=spec.layout) == spec]
            if isinstance(tile.owner, descriptors.DerivedTileOp):
                self._revise(tile.owner.source, space)
                sources = []
        sites = [self._sites[source] for source in sources if source in self._sites]
        chosen = self.choices.spaces
        open_ = [site for site, spaces in sites if space in spaces and chosen.get(site) not in (space, Space.Vec)]
        if open_ := [site for site in open_ if space is Space.Vec or site not in chosen]:
            chosen.update(dict.fromkeys(open_, space))
            raise Revised

    def in_vec(self, value: Value) -> SSAValue:
        return self.in_space(value, Space.Vec)

    def in_space(self, value: Value, space: Space) -> SSAValue:
        shape = shape_of(value)
        if isinstance(value, Part):
            whole, *corner = value.parts
            if space not in FED_BY_MAT:
                return self.in_space(self.extracted(self.in_vec(whole), shape, corner, Space.Vec), space)
            return self.extracted(whole, shape, corner, space)
        tile: SSAValue = value
        if tile in self.overwritten and self.builder.can_see(self.overwritten[tile]):
            raise Refusal("pl.matmul_acc has added to this accumulator in place; use its result, or store this earlier")
        source = tile_spec(tile).space
        if source is space:
            return tile
        if source in FED_BY_MAT:
            self._no_way(source, space)
        if space in FED_BY_MAT:
            return self.copied(self.in_space(tile, Space.Mat), space)
        self._revise(tile, space)
        if space not in (Space.Vec, Space.Mat) or source is Space.Mat:
            self._no_way(source, space)
        # A copy from Vec to Mat keeps the layout, whereas a load makes the fractals that Mat needs.
        # On A2/A3 a copy from Acc to Mat always narrows the dtype.
        if source is Space.Acc and self.target.name in ON_950:
            return self.copied(tile, space)
        return self._through_gm(tile, space)

    def _no_way(self, source: Space, space: Space) -> NoReturn:
        mend = "start an accumulator with pl.matmul" if space is Space.Acc else "use the tile that it was moved from"
        raise Refusal(f"a tile in {source} is needed in {space}, and no data path leads there; {mend}")

    def copied(self, tile: SSAValue, space: Space) -> SSAValue:
        copy = self.like(tile, space=space)
        self.emit(MoveOp, dst_tile=copy, src_tile=tile)
        return copy

    def extracted(self, tile: SSAValue, shape: Shape, corner: Value, space: Space, valid: Value = None) -> SSAValue:
        part = self.new(shape, dtype_of(tile), space, valid)
        self.emit(MoveOp, dst_tile=part, src_tile=tile, offset=tuple(corner))
        return part

    def _through_gm(self, tile: SSAValue, space: Space) -> SSAValue:
        spec = TensorSpec(shape_of(tile), dtype_of(tile))
        if (key := (self.builder.location, spec)) not in self.scratch:
            entry = self.builder.entry
            self.scratch[key] = entry.insert_arg(TensorType(spec), len(entry.args))
        copy = self.like(tile, space=space)
        self.emit(StoreOp, dst_tensor=self.scratch[key], src_tile=tile, offsets=(0, 0))
        self.emit(LoadOp, dst_tile=copy, src_tensor=self.scratch[key], offsets=(0, 0))
        return copy
