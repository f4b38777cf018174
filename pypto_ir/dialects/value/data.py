"""The ops that load, store, create and rearrange tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from pypto_ir.dialects.declaration import (
    declare,
    index,
    indices,
    operand,
    option,
    optional_indices,
    optional_operand,
    require,
)
from pypto_ir.dialects.system.scalars import AllocatesResult
from pypto_ir.dialects.tile.transfer import AtomicType, require_offsets
from pypto_ir.dialects.types import INDEX, SCALAR_TYPES, TensorType, TilePad, scalar_type, tensor_spec
from pypto_ir.dialects.value.base import KernelValueOp, TileOp, same_as, tile
from pypto_ir.dialects.value.types import ValueSpec, ValueType, flat_shape, value_spec
from pypto_ir.target import Space

_ROW_AXIS = "The tensor's axis that the rows run along, if it is not the last but one. `flatten-axes` sets it."
_PEER = "The rank whose copy of a window is meant."


@declare
class LoadOp(TileOp):
    """Read a box of a tensor. The box has the result's shape, and lies along the tensor's last axes."""

    name = "value.load"

    tensor = operand(TensorType)
    offsets = indices()
    valid = optional_indices(keyword_only=True, doc="The part that is read, with a size for each axis of the result.")
    memory = option(Space, None, doc="The memory that the author asks for.")
    row_axis = option(int, None, doc=_ROW_AXIS)
    peer = optional_operand(type(INDEX), keyword_only=True, doc=_PEER)

    def check(self) -> None:
        super().check()
        (shape, dtype, _), tensor = value_spec(self.result), tensor_spec(self.tensor)
        require_offsets(self.offsets, len(tensor.shape))
        require(dtype is tensor.dtype, f"the tile is {dtype} and the tensor {tensor.dtype}; give both one dtype")
        require(self.valid is None or len(self.valid) == len(shape), "`valid` needs a size for each axis of the tile")
        fix = "load to Mat, then pl.move the tile"
        require(
            self.memory in (None, Space.Vec, Space.Mat), f"a load reaches only Vec or Mat, not {self.memory}; {fix}"
        )


@declare
class StoreOp(KernelValueOp):
    """Write a tile's valid region to a box of a tensor."""

    name = "value.store"
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    source = tile()
    tensor = operand(TensorType)
    offsets = indices()
    box = option(tuple, None, doc="The box that the whole tile fills, if that is not its own shape.")
    atomic = option(AtomicType, AtomicType.AtomicNone)
    row_axis = option(int, None, doc=_ROW_AXIS)
    peer = optional_operand(type(INDEX), keyword_only=True, doc=_PEER)

    def check(self) -> None:
        require_offsets(self.offsets, len(tensor_spec(self.tensor).shape))


@declare
class ScratchOp(KernelValueOp):
    """Give a tensor in GM that only this block uses. Its first axis has the size 1, and it starts undefined."""

    name = "value.scratch"
    RESULTS = 1
    traits = traits_def(AllocatesResult())

    def check(self) -> None:
        shape = self.result.type.data.shape if isinstance(self.result.type, TensorType) else ()
        require(len(shape) == 3 and shape[0] == 1 and None not in shape, "the result must be a 1xMxN !tile.tensor")


@declare
class EmptyOp(TileOp):
    """Give a tile whose contents are undefined. It may seed an accumulator."""

    name = "value.empty"


@declare
class FullOp(TileOp):
    """Give a tile that holds one number."""

    name = "value.full"

    scalar = operand(*SCALAR_TYPES)
    like = optional_operand(ValueType, doc="The tile whose valid shape the result takes.")

    def implied(self) -> ValueSpec | None:
        return None if self.like is None else same_as(self.like)


@declare
class IotaOp(TileOp):
    """Give a row of consecutive integers."""

    name = "value.iota"

    start = index()


@declare
class MoveOp(TileOp):
    """Give the same tile in another memory."""

    name = "value.move"

    source = tile()
    memory = option(Space, keyword_only=False)

    def implied(self) -> ValueSpec:
        return same_as(self.source)


@declare
class SliceOp(TileOp):
    """Give the box of a tile that starts at `offsets`, and is valid as far as the tile is."""

    name = "value.slice"

    source = tile()
    offsets = indices()

    def check(self) -> None:
        super().check()
        whole, part = value_spec(self.source), value_spec(self.result)
        require(len(self.offsets) == len(whole.shape) == len(part.shape), "give an offset and a size for each axis")
        require(whole.dtype is part.dtype, "a slice keeps its dtype; use value.cast")


@declare
class AssembleOp(TileOp):
    """Give `target` with the valid region of `source` put in at `offsets`. The valid regions must form one box."""

    name = "value.assemble"

    target = tile()
    source = tile()
    offsets = indices()

    def implied(self) -> ValueSpec:
        whole, part = value_spec(self.target), value_spec(self.source)
        require(len(self.offsets) == len(whole.shape) == len(part.shape), "give both tiles one axis for each offset")
        require(whole.dtype is part.dtype, "the tiles differ in their dtype; cast one")
        return same_as(self.target)


@declare
class ConcatOp(TileOp):
    """Join two tiles side by side."""

    name = "value.concat"

    left = tile()
    right = tile()

    def implied(self) -> ValueSpec:
        (shape, dtype, _), (rows, cols) = value_spec(self.left), flat_shape(self.right)
        matches = flat_shape(self.left)[0] == rows and dtype is value_spec(self.right).dtype
        require(matches, "the tiles differ in their rows or their dtype; they are joined side by side, so match both")
        return ValueSpec((*shape[:-1], shape[-1] + cols), dtype)


@declare
class ReshapeOp(TileOp):
    """Give the same bytes in another shape or dtype. The valid cells must form a box there too."""

    name = "value.reshape"

    source = tile()

    def check(self) -> None:
        super().check()
        old, new = value_spec(self.source), value_spec(self.result)
        same = math.prod(old.shape) * old.dtype.width == math.prod(new.shape) * new.dtype.width
        require(same, f"{list(old.shape)} and {list(new.shape)} differ in size; keep the number of elements")


@declare
class TransposeOp(TileOp):
    """Swap the rows and the columns. In Mat, that moves no data."""

    name = "value.transpose"

    source = tile()

    def implied(self) -> ValueSpec:
        return ValueSpec(flat_shape(self.source)[::-1], value_spec(self.source).dtype)


@declare
class SetValidOp(TileOp):
    """Give the same contents with another valid shape."""

    name = "value.set_valid"

    source = tile()
    valid = indices(doc="The rows and the columns.")

    def implied(self) -> ValueSpec:
        require(len(self.valid) == 2, "a valid shape has two sizes; give [rows, cols]")
        return same_as(self.source)


@declare
class FillPadOp(TileOp):
    """Give a tile that is valid all over, with `pad` outside the valid region of `source`."""

    name = "value.fillpad"

    source = tile()
    pad = option(TilePad, TilePad.zero)

    def implied(self) -> ValueSpec:
        return same_as(self.source)


@declare
class ValidDimOp(KernelValueOp):
    """Return a tile's valid rows (axis 0) or columns (axis 1)."""

    name = "value.valid_dim"
    RESULTS = 1
    RESULT_TYPE = INDEX
    traits = traits_def(Pure())

    source = tile()
    axis = option(int)

    def check(self) -> None:
        require(self.axis in (0, 1), f"a tile has no axis {self.axis}; use 0 or 1")


@declare
class ReadOp(KernelValueOp):
    """Return the element at a row-major offset of a tile."""

    name = "value.read"
    RESULTS = 1
    traits = traits_def(MemoryReadEffect())

    source = tile()
    offset = index()

    def infer_result_types(self) -> Sequence[Attribute]:
        kind = scalar_type(dtype := value_spec(self.source).dtype)
        require(kind is not None, f"{dtype} has no scalar form; cast the tile first")
        return [kind] if kind else []


@declare
class WriteOp(KernelValueOp):
    """Set the element at a row-major offset of a tile. It is the only op that changes its operand."""

    name = "value.write"
    traits = traits_def(MemoryWriteEffect())

    target = tile()
    offset = index()
    scalar = operand(*SCALAR_TYPES)


class BlockQueryOp(KernelValueOp):
    RESULTS = 1
    RESULT_TYPE = INDEX
    traits = traits_def(Pure())


@declare
class BlockIdxOp(BlockQueryOp):
    """Return the number of this block in its task. A task with more blocks than there are cores runs in waves."""

    name = "value.block_idx"


@declare
class BlockNumOp(BlockQueryOp):
    """Return the number of blocks of the task, over all its waves."""

    name = "value.block_num"
