"""The load that makes one axis of a matrix out of two axes of a tensor."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, indices, operand, option, require
from pypto_ir.dialects.instruction import Effect, Window
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.tile.copies import CopyOp
from pypto_ir.dialects.tile.operands import tile
from pypto_ir.dialects.tile.transfer import require_offsets
from pypto_ir.dialects.types import TensorType, tensor_spec, tile_spec
from pypto_ir.target import Layout, Space


@declare
class LoadMergedOp(CopyOp):
    """What `pl.load` does with three axes in `order`: rows run through the first two, and columns along the last.

    With `order=[1, 3, 4]`, `dst_tile[r, c] = src_tensor[b, s + r // G, h, r % G, k + c]` over the valid region, where
    `G` is the size of axis 3. The reverse order fills a ZN tile with the transpose of that.
    """

    name = "tile.load_merged"

    dst_tile = tile(Role.WRITE, Space.Mat)
    src_tensor = operand(TensorType, role=Role.READ)
    offsets = indices(doc="One for each axis of the tensor, with 0 for the middle axis of `order`.")
    order = option(tuple, doc="Three axes, ascending to the tensor's last one, or the reverse.")

    @property
    def transposes(self) -> bool:
        return bool(self.order[0] > self.order[-1])

    @property
    def axes(self) -> tuple[int, ...]:
        """Return the outer and the inner of the merged axes, then the last axis."""
        return tuple(sorted(self.order))

    def ends(self) -> tuple[SSAValue, SSAValue]:
        return self.src_tensor, self.dst_tile

    def extent_tile(self) -> SSAValue:
        return self.dst_tile

    def check(self) -> None:
        super().check()
        shape, dtype, layout = tensor_spec(self.src_tensor)
        rank, order = len(shape), list(self.order)
        require_offsets(self.offsets, rank)
        distinct = len(order) == len(set(order)) == 3 and self.axes[0] >= 0 and self.axes[-1] == rank - 1
        require(
            distinct and self.order in (self.axes, self.axes[::-1]),
            f"order={order} cannot merge axes of a {rank}-D tensor; name three, ascending to the last or the reverse",
        )
        require(layout is not Layout.NZ, "the axes of an NZ tensor cannot be merged; pass the tensor in ND")
        require(dtype.width in (8, 16, 32), f"axes of {dtype} cannot be merged; use elements of 8, 16 or 32 bits")
        given, wanted = tile_spec(self.dst_tile).layout, Layout.ZN if self.transposes else Layout.NZ
        require(given is wanted, f"order={order} cannot fill a tile that is {given}; make the tile {wanted}")
        inner = self.axes[1]
        require(constant_of(self.offsets[inner]) == 0, f"axis {inner} is merged whole; give it the constant offset 0")

    def effects(self) -> Sequence[Effect]:
        shape = tile_spec(self.dst_tile).shape
        (lines, length), (outer, inner, last) = shape[::-1] if self.transposes else shape, self.axes
        group = tensor_spec(self.src_tensor).shape[inner]
        sizes = {outer: -(-lines // (group or 1)), inner: min(lines, group or lines), last: length}
        rank = len(self.offsets)
        window = Window(self.offsets, (1,) * rank, tuple(sizes.get(axis, 1) for axis in range(rank)))
        return [Effect(self.dst_tile, Role.WRITE), Effect(self.src_tensor, Role.READ, window)]
