"""Gives each tile value a buffer in a memory, and copies it where an op needs it in another.

A memory is chosen where a value is made, but the ops that use it decide which is best. So a use may revise the
`Choices`, and the kernel is then translated again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Region, SSAValue

from pypto_ir.analysis.allocations import MAX_TILES, TOO_MANY_TILES
from pypto_ir.dialects.declaration import DeclaredOp
from pypto_ir.dialects.rules import ON_950
from pypto_ir.dialects.system.control import IfOp, YieldOp
from pypto_ir.dialects.tile import descriptors
from pypto_ir.dialects.tile.movement import MoveOp
from pypto_ir.dialects.tile.transfer import LoadOp, StoreOp
from pypto_ir.dialects.types import TensorSpec, TensorType, TilePad, TileType, tile_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.binding import create, create_from
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.pro.tile_type import TileType as Description
from pypto_ir.frontend.value.arrays import Array
from pypto_ir.frontend.values import Compound, Refusal, Scalar, Value, constant, describe, has_type, is_constant
from pypto_ir.target import DType, Space, Target

Shape = tuple[int, ...]
FACTORS = (Space.Left, Space.Right)
FED_BY_MAT = (*FACTORS, Space.Bias)


class Revised(Exception):
    """Raised when the `Choices` have changed, so that the kernel is translated again."""


@dataclass
class Choices:
    spaces: dict[LocationAttr, Space] = field(default_factory=dict)
    """The memory chosen for each call whose tile belongs elsewhere than the call says or implies."""
    vec_names: set[tuple[object, str]] = field(default_factory=set)
    """The variables, by function, that are kept in Vec because their tiles' memories differ where paths meet."""
    has_partial_tiles: bool = False
    """Whether results have to take over the valid shapes of their operands."""
    defers_moves: bool = False
    """Whether a tile that is moved to Left or Right stays in Mat, until a product knows which part of it to move."""
    copies_aliases: bool = False
    """Whether a Vec tile that gets a second name in a loop or a branch is copied, so that no buffer has two names."""
    padded: set[LocationAttr] = field(default_factory=set)
    """The `matmul_acc` calls that must not change the rows past those of their product."""


class Sum(NamedTuple):
    """One call of `matmul_acc`."""

    total: SSAValue
    rows: Value
    """The valid rows of its product."""
    starts: bool | Scalar
    site: LocationAttr


class Part(Compound):
    """A slice of a tile in Mat, which a later move extracts. `form` is its shape; `parts` are tile, row and column."""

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


def buffer_of(tile: SSAValue) -> SSAValue:
    """Return the tile that `tile` is a view of, or else itself."""
    return buffer_of(tile.owner.source) if isinstance(tile.owner, descriptors.DerivedTileOp) else tile


def space_of(value: Value) -> Space:
    shape_of(value)
    return Space.Mat if isinstance(value, Part) else tile_spec(value).space


class Tiles:
    def __init__(
        self, builder: Builder, target: Target, choices: Choices, binary: Callable[[object, Value, Value], Value]
    ) -> None:
        self.builder, self.target, self.choices, self._binary = builder, target, choices, binary
        self.scratch: dict[tuple[LocationAttr, TensorSpec], SSAValue] = {}
        """The hidden tensor arguments through which tiles pass between the cube core and a vector core."""
        self.blanks: set[SSAValue] = set()
        """The tiles that were created with no contents."""
        self.sums: dict[SSAValue, Sum] = {}
        """The results of `matmul_acc`."""
        self.transposed: dict[SSAValue, SSAValue] = {}
        """For each transposed view in Mat, the tile that it shows."""
        self.stated: dict[SSAValue, tuple[Value, ...]] = {}
        """The valid shapes that the tiles were made with."""
        self._sites: dict[SSAValue, tuple[LocationAttr, tuple[Space, ...]]] = {}
        self._count = 0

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
        self._count_tile()
        return self.limited(create(self.builder, descriptors.MakeTileOp, result_types=[kind]).result, valid)

    def _count_tile(self) -> None:
        """Refuse too many tiles now, since `legalize-kernel` would see them only after the whole translation."""
        if self._count == MAX_TILES:  # some may have been rolled back, so count again
            self._count = sum(isinstance(op, descriptors.MakeTileOp) for op in self.builder.entry.walk())
        if self._count >= MAX_TILES:
            raise Refusal(TOO_MANY_TILES)
        self._count += 1

    def like(self, tile: SSAValue, dtype: DType | None = None, space: Space = Space.Vec) -> SSAValue:
        return self.new(shape_of(tile), dtype or dtype_of(tile), space, self.valid_of(tile))

    def view(self, tile: SSAValue, kind: TileType | None = None) -> SSAValue:
        """Return a new descriptor for the buffer of `tile`, with all of it valid."""
        view = create(self.builder, descriptors.ReinterpretOp, tile, result_types=[kind or tile.type]).result
        return self.limited(view, None)

    def limited(self, tile: SSAValue, valid: Value) -> SSAValue:
        """Set the valid shape of a descriptor that nothing has used yet."""
        sizes = tuple(constant(size) if is_constant(size) else size for size in valid or shape_of(tile))
        if sizes != shape_of(tile):
            if not self.choices.has_partial_tiles:
                self.choices.has_partial_tiles = True
                raise Revised
            self.emit(descriptors.SetValidShapeOp, tile=tile, shape=sizes)
        self.stated[tile] = sizes
        return tile

    def with_valid(self, tile: SSAValue, valid: Value) -> SSAValue:
        return tile if tuple(valid) == self.valid_of(tile) else self.limited(self.view(tile), valid)

    def valid_of(self, tile: Value) -> tuple[Value, ...]:
        if not self.choices.has_partial_tiles or space_of(tile) in FACTORS:
            return shape_of(tile)
        if isinstance(tile, Part):
            return self.valid_in(tile.parts[0], tile.form, tile.parts[1:])
        if tile in self.stated:
            return self.stated[tile]
        queries = (self.builder.emit(descriptors.ValidDimOp(tile, axis)) for axis in (0, 1))
        return tuple(scalars.wrap_result(self.builder.optional(query)) for query in queries)

    def valid_in(self, tile: SSAValue, shape: Shape, corner: Value) -> tuple[Value, ...]:
        """Return the valid shape of a slice of `tile`."""

        def clipped(valid: Value, whole: int, size: int, start: Value) -> Value:
            if valid == whole or size == whole:
                return size if valid == whole else valid
            return self._binary("max", self._binary("min", self._binary(ast.Sub, valid, start), size), 0)

        return tuple(map(clipped, self.valid_of(tile), shape_of(tile), shape, corner))

    @contextmanager
    def unless_empty(self, *sizes: Value) -> Iterator[None]:
        """Run the ops that are emitted inside only if all of `sizes` are positive."""
        doubtful = [size for size in sizes if not is_constant(size) or constant(size) <= 0]
        if not doubtful:
            yield
            return
        least, block = reduce(partial(self._binary, "min"), doubtful), Block()
        self.builder.emit(IfOp(scalars.compare(self.builder, ast.Gt, least, 0).ssa, (), Region(block)))
        with self.builder.inside(block):
            yield
            self.builder.emit(YieldOp())

    def defer_moves(self) -> None:
        """Retranslate with moves to Left and Right deferred, so that those tiles stay whole in Mat."""
        if not self.choices.defers_moves:
            self.choices.defers_moves = True
            raise Revised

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

    def staged(self, value: Value, space: Space) -> Value:
        """Return `value` if it is in `space`, a memory that is filled from Mat, and otherwise bring it to Mat."""
        if space_of(value) in FED_BY_MAT and space_of(value) is not space:
            self._no_way(space_of(value), space)
        return value if space_of(value) in (space, Space.Mat) else self.in_space(value, Space.Mat)

    def fed(self, staged: Value, space: Space, valid: Value) -> SSAValue:
        """Return a staged tile in `space`. A copy gets the valid shape `valid`."""
        if isinstance(staged, Part):
            return self.extracted(staged.parts[0], staged.form, staged.parts[1:], space, valid)
        if space_of(staged) is space:
            tile: SSAValue = staged
        else:
            tile = self.new(shape_of(staged), dtype_of(staged), space, valid)
            self.emit(MoveOp, dst_tile=tile, src_tile=staged)
        return tile

    def in_space(self, value: Value, space: Space) -> SSAValue:
        shape = shape_of(value)
        if space in FED_BY_MAT:
            return self.fed(staged := self.staged(value, space), space, self.valid_of(staged))
        if isinstance(value, Part):
            whole, *corner = value.parts
            part = self.extracted(self.in_vec(whole), shape, corner, Space.Vec, self.valid_of(value))
            return self.in_space(part, space)
        tile: SSAValue = value
        source = tile_spec(tile).space
        if source is space:
            return tile
        if source in FED_BY_MAT:
            self._no_way(source, space)
        if source is not Space.Acc or tile in self.blanks:  # a sum is copied out, and its seed stays in Acc
            self._revise(tile, space)
        if space not in (Space.Vec, Space.Mat) or source is Space.Mat:
            self._no_way(source, space)
        # A copy from Vec to Mat keeps the layout, whereas a load makes the fractals that Mat needs.
        # On A2/A3 a copy from Acc to Mat always narrows the dtype.
        if source is Space.Acc and self.target.name in ON_950:
            return self._out_of_acc(tile, space)
        return self._through_gm(tile, space)

    def _no_way(self, source: Space, space: Space) -> NoReturn:
        fix = "start an accumulator with pl.matmul" if space is Space.Acc else "use the tile that it was moved from"
        raise Refusal(f"a tile in {source} is needed in {space}, and no data path leads there; {fix}")

    def copied(self, tile: SSAValue, space: Space) -> SSAValue:
        copy = self.like(tile, space=space)
        self.emit(MoveOp, dst_tile=copy, src_tile=tile)
        return copy

    def _out_of_acc(self, tile: SSAValue, space: Space) -> SSAValue:
        """Copy a tile out of Acc. The move takes all declared rows, since their number decides where fractals lie."""
        copy = self.like(tile, space=space)
        rows, cols = self.valid_of(copy)
        ends = [self.with_valid(it, (shape_of(tile)[0], cols)) for it in (copy, tile)]
        with self.unless_empty(rows, cols):
            self.emit(MoveOp, dst_tile=ends[0], src_tile=ends[1])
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
