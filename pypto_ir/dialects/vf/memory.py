"""Loads and stores. They use raw UB addresses, and know nothing of a tile's shape.

A kernel spells all of them `vf.load_align` and `vf.store_align`; the front end picks the op.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from pypto_ir.dialects.declaration import Index, Role, declare, index, operand, option, optional_operand, require
from pypto_ir.dialects.vf.modes import LoadDist, StoreDist
from pypto_ir.dialects.vf.registers import (
    MASK,
    REGISTER_BYTES,
    Cost,
    MaskType,
    Port,
    PureOp,
    RegisterOp,
    RegisterType,
    UBPointerType,
    element_of,
    lane_bytes,
    mask,
    register,
)
from pypto_ir.interval import Interval, exactly
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES

BLOCKS = REGISTER_BYTES // BLOCK_BYTES
MASK_BYTES = REGISTER_BYTES // 8


@declare
class AddPointerOp(PureOp):
    """Return the pointer that is `offset` elements further on."""

    name = "vf.addptr"
    COST = Cost(busy=0, latency=0)

    tile = operand(UBPointerType)
    offset = index()

    def infer_result_types(self) -> Sequence[Attribute]:
        return [self.tile.type]


class AccessOp(RegisterOp):
    """Reads or writes UB through `tile`."""

    ROLE: ClassVar[Role]
    IS_SCALAR: ClassVar[bool] = False

    tile = operand(UBPointerType)
    registers = option(tuple, None, doc="Numbers for the registers that it moves. Accesses through one are ordered.")

    @property
    def kind(self) -> str:
        """Return the kind of this access as `MemBarMode` spells it: LD, ST, VLD or VST."""
        return ("" if self.IS_SCALAR else "V") + ("ST" if self.ROLE is Role.WRITE else "LD")

    def size(self) -> int:
        """Return the bytes that the access moves when every lane is active."""
        return REGISTER_BYTES

    def alignment(self) -> int:
        return min(BLOCK_BYTES, self.size())

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        """Return a bound on the bytes that it touches, counted from `tile`; None if it touches none."""
        return Interval(0, self.size() - 1)


class LoadOp(AccessOp):
    ROLE = Role.READ
    RESULTS = 1
    COST = Cost(Port.LOAD, latency=9)
    traits = traits_def(MemoryReadEffect())


class StoreOp(AccessOp):
    ROLE = Role.WRITE
    COST = Cost(Port.STORE, latency=9)
    traits = traits_def(MemoryWriteEffect())


@declare
class LoadAlignOp(LoadOp):
    """Load a register as `dist` says. De-interleaving gives two: the even lanes and the odd ones."""

    name = "vf.load_align"
    RESULTS_VARY = True

    dist = option(LoadDist, LoadDist.NORM)
    dtype = option(DType, None, doc="The register's, if it is not the tile's.")

    @property
    def width(self) -> int:
        """Return the width in bytes of the lanes that `dist` moves."""
        return self.dist.lane_bytes(lane_bytes(self.dtype or element_of(self.tile)))

    def size(self) -> int:
        fixed = {"NORM": 256, "US": 128, "DS": 512, "UNPK": 128, "UNPK4": 64, "BLK": BLOCK_BYTES, "DINTLV": 512}
        return {**fixed, "BRC": self.width, "E2B": BLOCKS * self.width}[self.dist.form]

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype or element_of(self.tile))] * (2 if self.dist.form == "DINTLV" else 1)


@declare
class StoreAlignOp(StoreOp):
    """Store the active lanes as `dist` says. Interleaving takes the odd lanes from `second`."""

    name = "vf.store_align"

    src = register()
    preg = optional_operand(MaskType)
    second = optional_operand(RegisterType)
    dist = option(StoreDist, StoreDist.NORM)

    @property
    def width(self) -> int:
        """Return the width in bytes of the lanes that `dist` moves."""
        return self.dist.lane_bytes(lane_bytes(element_of(self.src)))

    @property
    def is_masked(self) -> bool:
        return self.preg is not None and self.dist.form not in ("FIRST_ELEMENT", "INTLV")

    def size(self) -> int:
        return {"NORM": 256, "FIRST_ELEMENT": self.width, "PACK": 128, "PACK4": 64, "INTLV": 512}[self.dist.form]

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        if self.preg is None or not self.is_masked:
            return super().span(bound)
        lanes = -(-bound(self.preg).high // self.width)
        return Interval(0, lanes * self.width * self.size() // REGISTER_BYTES - 1) if lanes else None

    def check(self) -> None:
        interleaves = self.dist.form == "INTLV"
        require(interleaves == (self.second is not None), "two sources go with an INTLV `dist`; give both or neither")
        require(self.dist.form != "PACK" or self.width > 1, "8-bit lanes cannot be halved; use PACK_B16 or PACK4")


def _span_of_blocks(reach: float, stride: Interval) -> Interval | None:
    blocks = -(-reach // BLOCK_BYTES)
    starts = Interval(0, blocks - 1).times(stride).times(exactly(BLOCK_BYTES))
    return starts.plus(Interval(0, BLOCK_BYTES - 1)) if blocks else None


@declare
class LoadBlocksOp(LoadOp):
    """Load eight 32-byte blocks, `block_stride` blocks apart. A block with no mask bit set is not read, and is zero."""

    name = "vf.load_blocks"

    preg = mask()
    block_stride = index()
    dtype = option(DType, None, doc="The register's, if it is not the tile's.")

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return _span_of_blocks(bound(self.preg).high, bound(self.block_stride))

    def infer_result_types(self) -> Sequence[Attribute]:
        return [RegisterType(self.dtype or element_of(self.tile))]


@declare
class StoreBlocksOp(StoreOp):
    """Store eight 32-byte blocks, `block_stride` blocks apart. A block is written whole if any of its bits is set."""

    name = "vf.store_blocks"

    src = register()
    preg = mask()
    block_stride = index()

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return _span_of_blocks(bound(self.preg).high, bound(self.block_stride))


@declare
class LoadMaskOp(LoadOp):
    """Load a mask's bits: as they are, each twice (US), or every other one (DS)."""

    name = "vf.load_mask"
    RESULT_TYPE = MASK

    dist = option(LoadDist, LoadDist.NORM)
    offset = index(default=0, doc="Bytes from `tile`.")

    def span(self, bound: Callable[[Index], Interval]) -> Interval | None:
        return bound(self.offset).plus(Interval(0, self.size() - 1))

    def size(self) -> int:
        return {LoadDist.US: MASK_BYTES // 2, LoadDist.DS: MASK_BYTES * 2}.get(self.dist, MASK_BYTES)

    def check(self) -> None:
        require(self.dist.name in ("NORM", "US", "DS"), f"a mask has no {self.dist.name} load; use NORM, US or DS")


@declare
class StoreMaskOp(StoreOp):
    """Store a mask's bits: all of them, or every other one (PACK)."""

    name = "vf.store_mask"

    src = mask()
    dist = option(StoreDist, StoreDist.NORM)

    def size(self) -> int:
        return MASK_BYTES // 2 if self.dist is StoreDist.PACK else MASK_BYTES

    def check(self) -> None:
        require(self.dist.name in ("NORM", "PACK"), f"a mask has no {self.dist.name} store; use NORM or PACK")
