"""Makes tile buffers and views, and keeps track of their valid shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.structure import folded
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import BlockOp
from pypto_ir.dialects.tile import descriptors
from pypto_ir.dialects.tile.movement import MoveOp
from pypto_ir.dialects.tile.scratch import scratch_type
from pypto_ir.dialects.types import TensorSpec, TensorType, TileSpec, TileType, dtype_of, tile_spec
from pypto_ir.dialects.value.base import SCRATCH
from pypto_ir.dialects.value.types import Shape
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.support.editing import replace
from pypto_ir.target import DType, Layout, Space

Sizes = tuple[Index, ...]

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])
LOWERINGS: dict[type[Operation], Callable[..., Any]] = {}


def lowers(kind: type[Operation]) -> Callable[[_Lowering], _Lowering]:
    """Register the function that emits the instructions for an op, and returns what stands for its result."""

    def register(function: _Lowering) -> _Lowering:
        LOWERINGS[kind] = function
        return function

    return register


class Part(NamedTuple):
    """A slice of a tile in Mat, which the move to L0 extracts."""

    tile: SSAValue
    corner: Sizes
    shape: Shape
    valid: Sizes


def shape_of(tile: SSAValue | Part) -> Shape:
    return tile.shape if isinstance(tile, Part) else tile_spec(tile).shape


class Buffers(Emitter):
    def __init__(self, kernel: KernelOp, destinations: dict[Operation, SSAValue]) -> None:
        super().__init__(kernel)
        self.kernel, self.target, self.destinations = kernel, kernel.target, destinations
        self.of: dict[SSAValue, SSAValue | Part] = {}
        """What stands for each tile value that is lowered."""
        self.stated: dict[SSAValue, Sizes] = {}
        """The valid shapes that the buffers were made with."""
        self.blanks: set[SSAValue] = set()
        """The buffers that were created with no contents."""

    def whole(self, value: SSAValue) -> SSAValue:
        """Return the buffer of a tile that is not a slice in Mat. Any other value stands for itself."""
        buffer = self.of.get(value, value)
        assert not isinstance(buffer, Part)
        return buffer

    def name(self, buffer: SSAValue | Part, hint: str | None) -> None:
        if isinstance(buffer, SSAValue) and buffer.name_hint is None:
            buffer.name_hint = hint

    def argument(self, name: str, kind: Attribute) -> SSAValue:
        """Return the kernel's argument of this name, which is added if it is new."""
        names, entry = [it.data for it in self.kernel.arg_names], self.kernel.body.block
        if name not in names:
            self.kernel.arg_names = ArrayAttr(map(StringAttr, (*names, name)))
            return entry.insert_arg(kind, len(names))
        return entry.args[names.index(name)]

    def workspace(self, shape: Sequence[int], dtype: DType) -> SSAValue:
        """Add a tensor argument with a matrix for each block."""
        count = sum(it.data.startswith(SCRATCH) for it in self.kernel.arg_names)
        return self.argument(f"{SCRATCH}{count}", TensorType(TensorSpec((None, *shape), dtype)))

    def block(self) -> SSAValue:
        return self.emit(BlockOp).result

    def type_for(self, shape: Sequence[int], dtype: DType, space: Space) -> TileType:
        (rows, cols), memory = shape, self.target.memories.get(space)
        layout = memory.default_layout if memory else Layout.ND
        if space is Space.Vec and cols == 1 < rows:
            layout = Layout.DN  # the same bytes, and the only legal layout of a column
        return TileType(TileSpec(rows, cols, dtype, space, layout))

    def new(self, shape: Sequence[int], dtype: DType, space: Space = Space.Vec, valid: Sizes | None = None) -> SSAValue:
        kind, memory = self.type_for(shape, dtype, space), self.target.memories.get(space)
        if memory is not None and (nbytes := kind.data.footprint) > memory.capacity:
            cause = f"{space} buffer usage ({nbytes} bytes) exceeds platform limit ({memory.capacity} bytes)"
            raise self.error(f"{cause}; loop over smaller tiles")
        return self.limited(self.emit(descriptors.MakeTileOp, kind).result, valid)

    def like(self, tile: SSAValue, dtype: DType | None = None, space: Space = Space.Vec) -> SSAValue:
        return self.new(shape_of(tile), dtype or dtype_of(tile), space, self.valid_of(tile))

    def scratch(self, op: type[Instruction], data: SSAValue, dtype: DType | None = None, **options: int) -> SSAValue:
        """Make the scratch tile that an instruction needs on this target."""
        spec = scratch_type(op, self.target, tile_spec(data), **options)
        return self.new(spec.shape, dtype or spec.dtype)

    def view(self, tile: SSAValue, kind: Attribute | None = None, valid: Sizes | None = None) -> SSAValue:
        """Return a new descriptor for the buffer of `tile`."""
        return self.limited(self.emit(descriptors.ReinterpretOp, kind or tile.type, source=tile).result, valid)

    def limited(self, tile: SSAValue, valid: Sizes | None) -> SSAValue:
        """Set the valid shape of a descriptor that nothing has used yet."""
        sizes = self.stated[tile] = tuple(map(folded, valid or shape_of(tile)))
        if sizes != shape_of(tile):
            self.emit(descriptors.SetValidShapeOp, tile=tile, shape=sizes)
        return tile

    def with_valid(self, tile: SSAValue, valid: Sizes) -> SSAValue:
        return tile if tuple(valid) == self.stated.get(tile) else self.view(tile, valid=valid)

    def valid_of(self, tile: SSAValue | Part) -> Sizes:
        if isinstance(tile, Part):
            return tile.valid
        if tile in self.stated:
            return self.stated[tile]
        return tuple(self.emit(descriptors.ValidDimOp, tile=tile, axis=axis).result for axis in (0, 1))

    def valid_in(self, tile: SSAValue | Part, shape: Shape, corner: Sizes) -> Sizes:
        """Return the valid shape of a slice of `tile`."""

        def clipped(valid: Index, whole: int, size: int, start: Index) -> Index:
            if valid == whole or size == whole:
                return size if valid == whole else valid
            return self.max(self.min(self.sub(valid, start), size), 0)

        return tuple(map(clipped, self.valid_of(tile), shape_of(tile), shape, corner))

    def redirected(self, result: SSAValue, old: SSAValue) -> SSAValue:
        """Put a tile that was just made, or the one that it is a view of, in the buffer of `old`."""
        tile = result
        while isinstance(tile.owner, descriptors.DerivedTileOp):
            tile = tile.owner.source
        if not isinstance(made := tile.owner, descriptors.MakeTileOp):
            return result
        self.blanks.discard(old)
        valid = self.stated.get(tile, shape_of(tile))
        with self.before(made):
            is_same = tile.type == old.type and valid == self.stated.get(old) == shape_of(tile)
            new = old if is_same else self.view(old, tile.type)
        self.stated[new] = valid
        replace(made, [new])
        return new if result is tile else result

    def copied(self, tile: SSAValue) -> SSAValue:
        return self.emit(MoveOp, dst_tile=self.like(tile), src_tile=tile).dst_tile

    def extracted(self, part: Part, space: Space) -> SSAValue:
        tile = self.new(part.shape, dtype_of(part.tile), space, part.valid)
        return self.emit(MoveOp, dst_tile=tile, src_tile=part.tile, offset=part.corner).dst_tile

    def fed(self, staged: SSAValue | Part, space: Space, valid: Sizes) -> SSAValue:
        """Return a tile of Mat in `space`, unless it is there already. A copy gets the valid shape `valid`."""
        if isinstance(staged, Part):
            return self.extracted(staged._replace(valid=valid), space)
        if tile_spec(staged).space is space:
            return staged
        return self.emit(
            MoveOp, dst_tile=self.new(shape_of(staged), dtype_of(staged), space, valid), src_tile=staged
        ).dst_tile
