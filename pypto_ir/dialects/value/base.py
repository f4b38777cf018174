"""The base of the ops that give a tile."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import MemoryReadEffect

from pypto_ir.dialects.declaration import DeclaredOp, operand, require
from pypto_ir.dialects.system.scalars import AllocatesResult
from pypto_ir.dialects.value.types import ValueSpec, ValueType, flat, flat_shape, value_spec

SPLIT_AXIS = "value.split_axis"
"""The attribute of a kernel that asks for its Vec tiles to be halved: 0 by rows, 1 by columns."""
SCRATCH, FIRST_BLOCK, ALL_BLOCKS = "scratch.", "wave.first_block", "wave.all_blocks"
"""The names of the arguments that lowering adds to a kernel, which whoever launches it has to pass."""
BOTH_CORES = "value.both_cores"
"""The unit attribute of a kernel whose vector ops are written for both vector cores."""


class KernelValueOp(DeclaredOp):
    """An op of this dialect that belongs in a kernel. `lower-value` leaves none."""


class TileOp(KernelValueOp):
    """An op whose result is a new tile. Unless it says otherwise, it sees a tile as rows and columns."""

    RESULTS = 1
    # `value.write` changes a tile in place, so two equal ops are not interchangeable.
    traits = traits_def(AllocatesResult(), MemoryReadEffect())

    def implied(self) -> ValueSpec | None:
        """Check the operands, and return the shape and dtype that they imply. None means that the type is stated."""
        return None

    def check(self) -> None:
        require(isinstance(self.result.type, ValueType), "the result must be a !value.tile")
        if (wanted := self.implied()) is not None:
            shape, dtype, _ = value_spec(self.result)
            agrees = flat(shape) == flat(wanted.shape) and dtype is wanted.dtype
            require(agrees, f"the result must be a {wanted.dtype} tile of {list(wanted.shape)}")


def tile(**details: Any) -> SSAValue:
    return operand(ValueType, **details)


def same_as(value: SSAValue) -> ValueSpec:
    return value_spec(value)._replace(space=None)


def require_same_shape(*tiles: SSAValue, fix: str = "give them one shape") -> None:
    shapes = list(dict.fromkeys(flat_shape(it) for it in tiles if isinstance(it.type, ValueType)))
    require(len(shapes) == 1, f"the shapes {' and '.join(str(list(it)) for it in shapes)} differ; {fix}")
