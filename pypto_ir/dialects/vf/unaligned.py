"""Loads and stores at addresses that need not be aligned.

The device passes such data through a 32-byte staging register. Here each op moves its bytes at once, and names its
staging register by a number, so that a misuse of it can be found.
"""

from collections.abc import Callable, Sequence
from math import inf

from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from pypto_ir.dialects.declaration import Index, declare, index, operand, option, require
from pypto_ir.dialects.types import SCALAR_TYPES, scalar_type
from pypto_ir.dialects.vf.memory import AccessOp, LoadOp, StoreOp
from pypto_ir.dialects.vf.registers import (
    REGISTER_BYTES,
    Cost,
    RegisterOp,
    RegisterType,
    UBPointerType,
    element_of,
    lane_bytes,
    mask,
    register,
)
from pypto_ir.interval import Interval
from pypto_ir.target import DType

STAGING_REGISTERS = 4
"""The number of staging registers that the device has for loads. It has as many again for stores."""


class UnalignedAccess(AccessOp):
    staging = option(int, None, doc="Its staging register. Without one, the access is complete.")

    def alignment(self) -> int:
        return 1


class CountedAccess(UnalignedAccess):
    count = index(doc="Elements of the tile's dtype. A negative count, or one beyond a register, means a register.")

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        count = bound(self.count)
        size = REGISTER_BYTES if count.low < 0 else min(REGISTER_BYTES, count.high * lane_bytes(element_of(self.tile)))
        return Interval(0, size - 1) if size else None


@declare
class LoadUnalignOp(LoadOp, CountedAccess):
    """Load `count` elements into the first lanes. The other lanes are zero."""

    name = "vf.load_unalign"
    traits = traits_def(MemoryWriteEffect())  # to its staging register

    dtype = option(DType, None, doc="The register's, if it is not the tile's.")

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype or element_of(self.tile))]


@declare
class StoreUnalignOp(StoreOp, CountedAccess):
    """Store the first `count` elements of a register."""

    name = "vf.store_unalign"

    src = register()


@declare
class StoreSqueezedOp(StoreOp, UnalignedAccess):
    """Store the bytes that the last `vf.squeeze` with STORE_REG kept, after those that AR had counted before it."""

    name = "vf.store_squeezed"

    src = register()

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return Interval(0, inf)


@declare
class LoadUnalignPreOp(RegisterOp):
    """Fill a staging register with the block that holds `tile`, for the `vf.load_unalign` that starts there."""

    name = "vf.load_unalign_pre"
    COST = Cost(busy=0, latency=0)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    tile = operand(UBPointerType)
    staging = option(int)


@declare
class StoreUnalignPostOp(RegisterOp):
    """Write out the partial block that the last unaligned store left in a staging register."""

    name = "vf.store_unalign_post"
    COST = Cost(busy=0, latency=0)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    staging = option(int)


def mask_lane_bytes(dtype: DType) -> int:
    """Return the lane width for which an unaligned store of a mask to a tile of `dtype` keeps one bit."""
    return 2 if lane_bytes(dtype) == 2 else 4


@declare
class StoreMaskUnalignOp(StoreOp, UnalignedAccess):
    """Store one bit for each lane of a mask: 16 bytes to a tile of 16-bit elements, and 8 bytes to any other."""

    name = "vf.store_mask_unalign"

    src = mask()

    def size(self) -> int:
        return REGISTER_BYTES // mask_lane_bytes(element_of(self.tile)) // 8


class _ElementAccess(AccessOp):
    IS_SCALAR = True

    def size(self) -> int:
        return lane_bytes(element_of(self.tile))

    def check(self) -> None:
        dtype = element_of(self.tile)
        require(scalar_type(dtype) is not None, f"the scalar unit has no {dtype}; load or store a register")


@declare
class GetElementOp(LoadOp, _ElementAccess):
    """Read one element with the scalar unit."""

    name = "vf.getval"

    def infer_result_types(self) -> Sequence[Attribute]:
        kind = scalar_type(element_of(self.tile))
        return [] if kind is None else [kind]


@declare
class SetElementOp(StoreOp, _ElementAccess):
    """Write one element with the scalar unit."""

    name = "vf.setval"

    value = operand(*SCALAR_TYPES)
