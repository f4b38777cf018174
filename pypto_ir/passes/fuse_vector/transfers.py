"""The loads and stores of a phase. Every lane has the phase's width, and a narrower element lies at its low end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.vf import masks, memory, permutations
from pypto_ir.dialects.vf.modes import LoadDist, StoreDist
from pypto_ir.dialects.vf.moves import BitCastOp
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, element_of
from pypto_ir.passes.fuse_vector.builder import Builder, Scope
from pypto_ir.passes.fuse_vector.expressions import Access, Pattern
from pypto_ir.passes.fuse_vector.tiles import Place, Shape, Tile, Unfusable
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES, round_up

_UNSIGNED = {1: DType.UINT8, 2: DType.UINT16, 4: DType.UINT32}
_UNPACKING = {(1, 2): LoadDist.UNPK_B8, (2, 4): LoadDist.UNPK_B16, (1, 4): LoadDist.UNPK4}
_PACKING = {(1, 2): StoreDist.PACK_B16, (2, 4): StoreDist.PACK_B32, (1, 4): StoreDist.PACK4_B32}


class Row(NamedTuple):
    scope: Scope
    number: Index


class Chunk(NamedTuple):
    """The columns that one register holds."""

    scope: Scope
    """Where `start` and `live` are known."""
    start: Index
    live: Index
    """How many of its lanes hold columns."""


class Position(NamedTuple):
    scope: Scope
    row: Row
    chunk: Chunk


class Transfers:
    def __init__(self, builder: Builder, domain: Shape, width: int, is_flat: bool, roomy: frozenset[Place]) -> None:
        """With `is_flat`, the domain is one long row. A load may take along the padding of the `roomy` tiles."""
        self._b, self._width, self._is_flat, self._roomy = builder, width, is_flat, roomy
        self._domain, self.lanes = domain, REGISTER_BYTES // width

    def load_line(self, tile: Tile, row: Row) -> SSAValue:
        pointer = self._b.pointer(row.scope, tile, self._row_start(tile, row))
        return self._b.value(row.scope, memory.LoadAlignOp(pointer, dist=LoadDist[f"BRC_B{tile.spec.dtype.width}"]))

    def store_line(self, tile: Tile, row: Row, value: SSAValue) -> None:
        b, dist = self._b, StoreDist[f"FIRST_ELEMENT_B{tile.spec.dtype.width}"]
        pointer, every = b.pointer(row.scope, tile, self._row_start(tile, row)), b.mask(b.top, self.lanes, self._width)
        b.emit(row.scope, memory.StoreAlignOp(pointer, src=value, preg=every, dist=dist))

    def load(self, access: Access, at: Position) -> SSAValue:
        b, dtype, count = self._b, access.tile.spec.dtype, at.chunk.live
        pointer, width = self._pointer(access, at), dtype.nbytes()
        if count == self.lanes or self._may_load_whole(access):
            dist = _UNPACKING.get((width, self._width), LoadDist.NORM)
            return b.value(at.scope, memory.LoadAlignOp(pointer, dist=dist))
        # Only this load obeys a mask, and so keeps off the next row and the next tile.
        value = b.value(
            at.scope, memory.LoadBlocksOp(pointer, preg=b.mask(at.chunk.scope, count, width), block_stride=1)
        )
        while width < self._width:
            value = b.value(at.scope, permutations.UnpackOp(self._seen_as(at, value, _UNSIGNED[width])))
            width *= 2
        return self._seen_as(at, value, dtype)

    def load_padded(self, access: Access, at: Position, padding: SSAValue) -> SSAValue:
        b, scope = self._b, at.chunk.scope
        count = b.clamp(scope, b.binary(scope, arith.SubiOp, b.size(access.shape.cols), at.chunk.start), self.lanes)
        if access.shape.rows.least < self._domain.rows.most:
            scope = at.scope
            is_valid = b.clamp(scope, b.binary(scope, arith.SubiOp, b.size(access.shape.rows), at.row.number), 1)
            count = b.binary(scope, arith.MuliOp, count, is_valid)
        if count == 0:
            return padding
        value = self.load(access, at._replace(chunk=Chunk(scope, at.chunk.start, count)))
        if count == self.lanes:
            return value
        return b.value(at.scope, masks.SelectOp(value, padding, b.mask(scope, count, self._width)))

    def load_bits(self, tile: Tile, at: Position) -> SSAValue:
        """Load the block that has the chunk's bits, and spread them over the lanes."""
        b, start = self._b, at.chunk.start
        if not isinstance(start, int):
            raise Unfusable(b.origin)
        block, part = divmod(start // self.lanes, 8 * BLOCK_BYTES // self.lanes)
        first = block * BLOCK_BYTES // tile.spec.dtype.nbytes()
        pointer = b.pointer(at.scope, tile, b.binary(at.scope, arith.AddiOp, self._row_start(tile, at.row), first))
        dtype = _UNSIGNED[self._width]
        bits = b.shared(at.scope, (pointer, dtype), lambda: memory.LoadAlignOp(pointer, dist=LoadDist.BLK, dtype=dtype))
        return b.value(at.scope, masks.MaskFromBitsOp(bits, part))

    def store(self, access: Access, at: Position, value: SSAValue) -> None:
        b, dist = self._b, _PACKING.get((access.tile.spec.dtype.nbytes(), self._width), StoreDist.NORM)
        mask = b.mask(at.chunk.scope, at.chunk.live, self._width)
        b.emit(at.scope, memory.StoreAlignOp(self._pointer(access, at), src=value, preg=mask, dist=dist))

    def store_fractals(self, tile: Tile, parts: Sequence[tuple[Position, SSAValue]]) -> None:
        """Store neighbouring chunks of a row. In NZ, its blocks lie a column of blocks apart."""
        b, spec, width = self._b, tile.spec, self._width
        step = 2 if width > spec.dtype.nbytes() else 1
        for group in (parts[first : first + step] for first in range(0, len(parts), step)):
            (at, value), (_, following), narrow = group[0], group[-1], width
            count = sum(count for it, _ in group if isinstance(count := it.chunk.live, int))
            while narrow > spec.dtype.nbytes():
                narrow //= 2
                pair = (self._seen_as(at, it, _UNSIGNED[narrow]) for it in (value, following))
                value = following = b.value(at.scope, permutations.DeInterleaveOp(*pair))
            down = b.binary(at.scope, arith.MuliOp, at.row.number, spec.fractal[1])
            offset = b.binary(at.scope, arith.AddiOp, down, b.binary(at.scope, arith.MuliOp, at.chunk.start, spec.rows))
            pointer, value = b.pointer(at.scope, tile, offset), self._seen_as(at, value, spec.dtype)
            mask = b.mask(b.top, count, narrow)
            b.emit(at.scope, memory.StoreBlocksOp(pointer, src=value, preg=mask, block_stride=spec.rows))

    def _may_load_whole(self, access: Access) -> bool:
        """A load of no valid element must not touch the tile, which may be unwritten."""
        spec, (rows, cols) = access.tile.spec, self._domain
        if access.tile.place not in self._roomy or not all(size.least for size in access.shape):
            return False
        if self._is_flat:
            return round_up(rows.most * cols.most, self.lanes) <= spec.rows * spec.cols
        has_rows = access.pattern is Pattern.PER_COLUMN or rows.most <= spec.rows
        return has_rows and round_up(cols.most, self.lanes) <= spec.cols

    def _seen_as(self, at: Position, value: SSAValue, dtype: DType) -> SSAValue:
        if element_of(value) is dtype:
            return value
        return self._b.shared(at.scope, (value, dtype), lambda: BitCastOp(value, dtype))

    def _row_start(self, tile: Tile, row: Row) -> Index:
        return self._b.binary(row.scope, arith.MuliOp, row.number, tile.row_step)

    def _pointer(self, access: Access, at: Position) -> SSAValue:
        first = 0 if access.pattern is Pattern.PER_COLUMN else self._row_start(access.tile, at.row)
        return self._b.pointer(at.scope, access.tile, self._b.binary(at.scope, arith.AddiOp, first, at.chunk.start))
