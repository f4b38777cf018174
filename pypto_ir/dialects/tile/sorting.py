"""Instructions that sort 8-byte records: a value, padded with zeros to four bytes, and then a uint32 index.

A record takes two columns of an fp32 tile, or four of an fp16 one. The order is by falling value, then by rising index.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import ByteRange, Effect, Instruction
from pypto_ir.dialects.rules import ON_950, ON_A2A3, Condition
from pypto_ir.dialects.tile.geometry import covering, reaching, span
from pypto_ir.dialects.tile.operand_rules import Aligned, Spills
from pypto_ir.dialects.tile.operands import FLOATS, optional_tile, require_same_dtype, tile
from pypto_ir.dialects.tile.rules import Layouts, NotInPlace
from pypto_ir.dialects.tile.scratch import Need, Scratch
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space
from pypto_ir.target.layouts import round_up

GROUP = 32
"""How many values `sort32` orders at a time."""
WAYS = 4
LONGEST_LIST = 4095
MOST_MERGES = 255
_LONGEST_COPY = 8160


def record_cols(dtype: DType) -> int:
    return 64 // dtype.width


def _floats(role: Role, **details: Any) -> SSAValue:
    return tile(role, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND], **details)


def _tail_need(dtype: DType, rows: int, cols: int, *, counts_bytes: bool) -> Need | None:
    """Return the scratch in which a partial last run is padded: the whole row, or only that run if it is long."""
    if cols % GROUP == 0:
        return None
    length = dtype.nbytes(cols) if counts_bytes else cols
    return Need(1, round_up(cols, GROUP) if length <= _LONGEST_COPY else GROUP, dtype)


def _tail_scratch(on: tuple[str, ...], unit: str) -> Scratch:
    size = (
        f"a valid row of `src` in whole runs, or one run if the row has over {_LONGEST_COPY} {unit}; "
        "or nothing if no run is partial"
    )
    return Scratch("src", partial(_tail_need, counts_bytes=unit == "bytes"), size, ("src", "idx"), "src", on=on)


_SEVERAL_RUNS = Condition("with several runs", lambda op: tile_spec(op.src).rows * tile_spec(op.src).cols > GROUP)


@declare
class Sort32Op(Instruction):
    """Pairs each valid value of `src` with its index, and sorts each run of 32 in a row into records.

    A shorter last run is filled up with records of `-inf`, even past the columns of `dst`. Their index is undefined.
    It sorts the rows that are valid in both `dst` and `src`.
    """

    name = "tile.sort32"
    SPELLINGS = {"sort32": {}}
    RULES = (
        Layouts(("idx",), (Layout.ND,)),
        Aligned(("dst", "src", "idx")),
        Spills("dst"),
        NotInPlace("dst", ("src", "idx"), when=_SEVERAL_RUNS, warns=True),
        _tail_scratch(ON_950, "bytes"),
        _tail_scratch(ON_A2A3, "elements"),
    )
    PIPE = Pipe.V

    dst = _floats(Role.WRITE)
    src = _floats(Role.READ)
    idx = tile(Role.READ, Space.Vec, dtypes=[DType.UINT32], doc="If one row is valid, it serves all rows.")
    tmp = optional_tile(Role.SCRATCH, Space.Vec, doc="Needed unless the valid columns are a multiple of 32.")

    def check(self) -> None:
        require_same_dtype(dst=self.dst, src=self.src)

    def effects(self) -> Sequence[Effect]:
        src, dst = tile_spec(self.src), tile_spec(self.dst)
        filled = round_up(dst.cols, GROUP * record_cols(src.dtype))
        cols = min(filled, round_up(src.cols, GROUP) * record_cols(src.dtype))
        return [
            Effect(self.dst, Role.WRITE, ByteRange(0, span(dst, min(src.rows, dst.rows), cols))),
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
    RULES = (Aligned(("dst", "src")), NotInPlace("dst", ("src",)))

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
    """Merges two to four sorted lists of records, and keeps as many of the first as fit the valid part of `dst`.

    It merges into `tmp`, and copies the valid columns of `dst` from there. Past a shorter merge they get stale bytes.
    """

    name = "tile.mrgsort2"
    SPELLINGS = {"mrgsort2": {}}
    RULES = (NotInPlace("tmp", ("src0", "src1", "src2", "src3")), Spills("tmp"))

    src0 = _floats(Role.READ)
    src1 = _floats(Role.READ)
    dst = _floats(Role.WRITE)
    tmp = _floats(Role.SCRATCH, doc="At least as long as `dst`. The whole merge is written from its address on.")
    src2 = optional_tile(Role.READ, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND])
    src3 = optional_tile(Role.READ, Space.Vec, dtypes=FLOATS, layouts=[Layout.ND])
    exhausted = option(bool, False, doc="Stop as soon as one of the lists has run out.")

    def check(self) -> None:
        super().check()
        has, needs = tile_spec(self.tmp).cols, tile_spec(self.dst).cols
        require(
            has >= needs, f"`tmp` has {has} columns and `dst` {needs}; make `tmp` as long as all the lists together"
        )

    def effects(self) -> Sequence[Effect]:
        lists = [value for param, value in self.memory_operands() if param.role is Role.READ]
        merged = reaching(self.tmp, Role.SCRATCH, sum(tile_spec(value).nbytes for value in lists))
        return [*(Effect(value, Role.READ) for value in lists), Effect(self.dst, Role.WRITE), merged]
