"""Instructions that sort 8-byte records: a value, padded with zeros to four bytes, and then a uint32 index.

A record takes two columns of an fp32 tile, or four of an fp16 one. The order is by falling value, then by rising index.
"""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.indexing import as_declared
from pypto_ir.dialects.tile.operands import FLOATS, optional_tile, require_same_dtype, tile
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space

GROUP = 32
"""How many values `sort32` orders at a time."""
WAYS = 4
LONGEST_LIST = 4095
MOST_MERGES = 255


def record_cols(dtype: DType) -> int:
    return 64 // dtype.width


def _floats(role: Role, **details: Any) -> SSAValue:
    return tile(role, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND], **details)


@declare
class Sort32Op(Instruction):
    """Pairs each valid value of `src` with its index, and sorts each run of 32 in a row into records.

    A shorter last run is filled up with records of `-inf`, as far as `dst` has columns.
    """

    name = "tile.sort32"
    SPELLINGS = {"sort32": {}}
    PIPE = Pipe.V

    dst = _floats(Role.WRITE)
    src = _floats(Role.READ)
    idx = tile(Role.READ, Space.Vec, dtypes=[DType.UINT32], doc="If one row is valid, it serves all rows.")
    tmp = optional_tile(Role.SCRATCH, Space.Vec, doc="Needed unless the valid columns are a multiple of 32.")

    def check(self) -> None:
        require_same_dtype(dst=self.dst, src=self.src)

    def effects(self) -> Sequence[Effect]:
        src = tile_spec(self.src)
        return [
            as_declared(self.dst, Role.WRITE, src.rows),
            Effect(self.src, Role.READ),
            covering(self.idx, Role.READ, src.rows if tile_spec(self.idx).rows > 1 else 1, src.cols),
            *([] if self.tmp is None else [Effect(self.tmp, Role.SCRATCH)]),
        ]


class MergeOp(Instruction):
    PIPE = Pipe.V

    def check(self) -> None:
        tiles = [(param.name, value) for param, value in self.memory_operands()]
        for name, value in tiles:
            rows = tile_spec(value).rows
            require(rows == 1, f"`{name}` has {rows} rows; merge tiles of one row")
            require_same_dtype(**dict([tiles[0], (name, value)]))


@declare
class MergeBlocksOp(MergeOp):
    """Merges each four consecutive sorted blocks of records in the valid part of `src` into one."""

    name = "tile.mrgsort"
    SPELLINGS = {"mrgsort": {}}

    dst = _floats(Role.WRITE)
    src = _floats(Role.READ, doc="Its valid columns are 1 to 255 times `4 * block_len`.")
    block_len = option(int, doc="In columns, not in records.")

    def check(self) -> None:
        super().check()
        cols = record_cols(dtype_of(self.src))
        require(
            self.block_len % cols == 0 and 0 < self.block_len <= cols * LONGEST_LIST,
            f"block_len={self.block_len} is not 1 to {LONGEST_LIST} records; use a multiple of {cols} columns",
        )

    def effects(self) -> Sequence[Effect]:
        return [covering(self.dst, Role.WRITE, *tile_spec(self.src).shape), Effect(self.src, Role.READ)]


@declare
class MergeListsOp(MergeOp):
    """Merges two to four sorted lists of records, and keeps as many of the first as fit the valid part of `dst`."""

    name = "tile.mrgsort2"
    SPELLINGS = {"mrgsort2": {}}

    src0 = _floats(Role.READ)
    src1 = _floats(Role.READ)
    dst = _floats(Role.WRITE)
    tmp = _floats(Role.SCRATCH, doc="At least as long as `dst`. The device needs it as long as all the lists together.")
    src2 = optional_tile(Role.READ, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND])
    src3 = optional_tile(Role.READ, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND])
    exhausted = option(bool, False, doc="Stop as soon as one of the lists has run out.")

    def check(self) -> None:
        super().check()
        has, needs = tile_spec(self.tmp).cols, tile_spec(self.dst).cols
        require(
            has >= needs, f"`tmp` has {has} columns and `dst` {needs}; make `tmp` as long as all the lists together"
        )
