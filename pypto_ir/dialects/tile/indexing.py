"""Instructions that choose elements by index, by pattern or by value.

An index counts elements from a tile's address, by its declared shape. One that lies outside the tile stops the launch.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import ByteRange, Effect, Instruction
from pypto_ir.dialects.rules import ON_950, ON_A2A3, Condition
from pypto_ir.dialects.tile.geometry import covering, reaching, span
from pypto_ir.dialects.tile.operand_rules import RowsFit, SameDtype, SingleColumn
from pypto_ir.dialects.tile.operands import NUMBERS, of_width, optional_tile, require_same_dtype, tile
from pypto_ir.dialects.tile.rules import COLUMNS, Dtypes, Layouts, Missing, NotInPlace, SameShape, dtypes, option_is
from pypto_ir.dialects.tile.scratch import Need, Scratch
from pypto_ir.dialects.types import TileSpec, dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space
from pypto_ir.target.layouts import BLOCK_BYTES

_MOVABLE = (*NUMBERS, DType.FP8E4M3FN, DType.FP8E5M2, DType.FP8E8M0, DType.HF8)
_WORDS = (DType.INT32, DType.UINT32)
_INDICES = (DType.INT16, DType.UINT16, *_WORDS)
_UNSIGNED = (DType.UINT16, DType.UINT32)
_UP_TO_32_BITS = tuple(dtype for dtype in NUMBERS if dtype.width <= 32)
_16_OR_32_BITS = of_width(NUMBERS, 16, 32)

EQUAL, GREATER = 0, 4
BINS = 256
PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
"""The first column and the step of each `pattern_mode`."""


def blocks_in_row(cols: int, dtype: DType) -> int:
    return -(-dtype.nbytes(cols) // BLOCK_BYTES)


def as_declared(value: SSAValue, role: Role, rows: int | None = None) -> Effect:
    """Return the effect of an access that ignores the valid shape, and so can pass the end of a slice."""
    spec = tile_spec(value)
    return Effect(value, role, ByteRange(0, span(spec, rows or spec.rows, spec.cols)))


def _require_index_width(data: SSAValue, idx: SSAValue, width: int) -> None:
    require(
        dtype_of(idx).width == width,
        f"{dtype_of(data)} data cannot go with {dtype_of(idx)} indices; use int{width} or uint{width}",
    )


def _with_data_of(width: int) -> Condition:
    return Condition(f"with {width}-bit data", lambda op: dtype_of(op.src).width == width)


_LOWEST_OF_32 = Condition("for the lowest byte of uint32", lambda op: not op.is_msb and dtype_of(op.src).width == 32)


def _gather_need(dtype: DType, rows: int, cols: int) -> Need | None:
    """Return the scratch for the indices once they are byte offsets. For 32-bit data they fit into `out` instead."""
    return Need(rows, cols, DType.INT32) if dtype.width == 16 else None


def _matches_need(dtype: DType, rows: int, cols: int) -> Need:
    return Need(1, rows * (-(-cols // 8) + 4 * cols + dtype.nbytes()), DType.UINT8)


@declare
class GatherOp(Instruction):
    """`out[i, j] = src.flat[idx[i, j]]`, over the valid region of `out`."""

    name = "tile.gather"
    RULES = (
        Layouts(("out", "src", "idx"), (Layout.ND,)),
        RowsFit("idx", "out"),
        Dtypes("src", _16_OR_32_BITS, on=ON_A2A3),
        Dtypes("idx", _WORDS, on=ON_A2A3),
        # Upstream's page allows either width, but pto-isa reads the indices at these widths whatever their dtype.
        Dtypes("idx", _WORDS, on=ON_950, when=_with_data_of(32), warns=True),
        Dtypes("idx", (DType.INT16, DType.UINT16), on=ON_950, when=_with_data_of(8), warns=True),
        SameDtype(("idx", "tmp"), on=ON_A2A3),
        Scratch(
            "out",
            _gather_need,
            "four bytes for each valid element of `out` if the data has 16 bits, and otherwise nothing",
            ("out", "src", "idx"),
            "idx",
            on=ON_A2A3,
        ),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=_MOVABLE)
    src = tile(Role.READ, Space.Vec)
    idx = tile(Role.READ, Space.Vec, dtypes=_INDICES, doc="64-bit data needs 32-bit indices.")
    tmp = optional_tile(Role.SCRATCH, Space.Vec)

    def check(self) -> None:
        require_same_dtype(out=self.out, src=self.src)
        if dtype_of(self.src).width == 64:
            _require_index_width(self.src, self.idx, 32)

    def effects(self) -> Sequence[Effect]:
        indices = covering(self.idx, Role.READ, *tile_spec(self.out).shape)
        scratch = [] if self.tmp is None else [Effect(self.tmp, Role.SCRATCH)]
        return [Effect(self.out, Role.WRITE), as_declared(self.src, Role.READ), indices, *scratch]


@declare
class GatherMatchesOp(Instruction):
    """Lists, at the start of each row of `out`, the positions at which that row of `src` meets its threshold.

    Positions count on from row to row: on the A2/A3 by the declared columns, and on the 950 by the valid ones, rounded
    up to 64, or to 128 for 8-bit data.
    Integers compare as unsigned. On the 950, fp32 is first rounded to an integer, ties to even.
    """

    name = "tile.gather_matches"
    RULES = (
        Layouts(("out", "src"), (Layout.ND,)),
        Dtypes("src", dtypes("fp16 fp32 int32"), on=ON_A2A3, when=option_is("cmp_mode", EQUAL)),
        Dtypes("src", dtypes("fp16 fp32"), on=ON_A2A3, when=option_is("cmp_mode", GREATER)),
        Scratch(
            "src",
            _matches_need,
            "a bit and four bytes for each valid element of `src`, and one element for each row",
            ("out", "src", "thresholds"),
            on=ON_A2A3,
        ),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=_WORDS)
    src = tile(Role.READ, Space.Vec, dtypes=[dtype for dtype in _UP_TO_32_BITS if dtype is not DType.BF16])
    thresholds = tile(Role.READ, Space.Vec, dtypes=_UNSIGNED, doc="One for each row, side by side.")
    counts = tile(
        Role.WRITE,
        Space.Vec,
        dtypes=_WORDS,
        doc="Each row's number of matches, side by side. The 950 gives four times that, the bytes of the list.",
    )
    tmp = tile(Role.SCRATCH, Space.Vec)
    cmp_mode = option(int, doc="0 for equal to the threshold, 4 for greater.")
    offset = option(int, 0, doc="Added to each listed position.")

    def check(self) -> None:
        require(self.cmp_mode in (EQUAL, GREATER), f"cmp_mode={self.cmp_mode} is unknown; use 0 (==) or 4 (>)")
        require(
            self.cmp_mode == EQUAL or dtype_of(self.src) is not DType.UINT16,
            "the device compares uint16 only for equality; view the tile as int16, or use cmp_mode=0",
        )

    def effects(self) -> Sequence[Effect]:
        rows = tile_spec(self.src).rows
        return [
            as_declared(self.out, Role.WRITE, rows),
            Effect(self.src, Role.READ),
            reaching(self.thresholds, Role.READ, dtype_of(self.thresholds).nbytes(rows)),
            reaching(self.counts, Role.WRITE, dtype_of(self.counts).nbytes(rows)),
            Effect(self.tmp, Role.SCRATCH),
        ]


@declare
class GatherBlocksOp(Instruction):
    """Fills each valid row of `out` with 32-byte blocks of `src`, from the offsets in that row of `offsets`."""

    name = "tile.gatherb"
    SPELLINGS = {"gatherb": {}}
    RULES = (Layouts(("out",), (Layout.ND,)),)
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=_UP_TO_32_BITS)
    src = tile(Role.READ, Space.Vec, dtypes=_UP_TO_32_BITS)
    offsets = tile(Role.READ, Space.Vec, dtypes=_WORDS, doc="In bytes. Each whole block must lie inside `src`.")

    def check(self) -> None:
        _require_equal_widths(self.out, self.src)

    def effects(self) -> Sequence[Effect]:
        out = tile_spec(self.out)
        offsets = covering(self.offsets, Role.READ, out.rows, blocks_in_row(out.cols, out.dtype))
        return [Effect(self.out, Role.WRITE), as_declared(self.src, Role.READ), offsets]


def _require_equal_widths(out: SSAValue, src: SSAValue) -> None:
    """Require equal widths only. The op moves bits, which is how indices are taken out of sorted records."""
    if dtype_of(out).width != dtype_of(src).width:
        require_same_dtype(out=out, src=src)


@declare
class GatherMaskOp(Instruction):
    """Copies every second or fourth column of the valid region of `src`, or all of them.

    The rows are packed end to end, whatever the shape of `out`.
    """

    name = "tile.gathermask"
    SPELLINGS = {"gathermask": {}}
    RULES = (Dtypes("src", _16_OR_32_BITS, on=ON_A2A3),)
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=_MOVABLE, layouts=[Layout.ND], doc="Any dtype as wide as that of `src`.")
    src = tile(Role.READ, Space.Vec, dtypes=_MOVABLE, layouts=[Layout.ND])
    pattern_mode = option(int, doc="1 and 2 take `0::2` and `1::2`; 3 to 6 take `0::4` to `3::4`; 7 takes all.")

    def check(self) -> None:
        require(self.pattern_mode in PATTERNS, f"pattern_mode={self.pattern_mode} is unknown; use 1 to 7")
        _require_equal_widths(self.out, self.src)

    def effects(self) -> Sequence[Effect]:
        src, (first, step) = tile_spec(self.src), PATTERNS[self.pattern_mode]
        cols = len(range(first, src.cols, step))
        written = ByteRange(0, src.dtype.nbytes(src.rows * cols))  # packed rows pass the end of a slice
        return [Effect(self.out, Role.WRITE, written), Effect(self.src, Role.READ)]


@declare
class ScatterOp(Instruction):
    """Clears all of `out`, then sets `out.flat[idx[i, j]] = src[i, j]` over the valid region of `idx`.

    Of several elements with one index, the device may keep any. Here the last stays, with a warning if they differ.
    """

    name = "tile.scatter"
    SPELLINGS = {"scatter": {}}
    RULES = (
        Dtypes("src", _UP_TO_32_BITS, on=ON_A2A3),
        NotInPlace("out", ("src", "idx")),
        RowsFit("src", "idx"),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=NUMBERS)
    src = tile(Role.READ, Space.Vec)
    idx = tile(Role.READ, Space.Vec, dtypes=_INDICES, doc="16 bits wide for data of up to 16 bits, otherwise 32.")

    def check(self) -> None:
        require_same_dtype(out=self.out, src=self.src)
        _require_index_width(self.src, self.idx, 16 if dtype_of(self.src).width <= 16 else 32)

    def effects(self) -> Sequence[Effect]:
        values = covering(self.src, Role.READ, *tile_spec(self.idx).shape)
        return [as_declared(self.out, Role.WRITE), values, Effect(self.idx, Role.READ)]


@declare
class HistogramOp(Instruction):
    """`dst[i, b]` counts the valid elements in row `i` of `src` whose chosen byte is at most `b`."""

    name = "tile.histogram"
    SPELLINGS = {"histogram": {}}
    RULES = (
        Missing(on=ON_A2A3),
        SingleColumn("idx", when=_with_data_of(16)),
        Layouts(("idx",), (Layout.ND,), when=_LOWEST_OF_32),
        SameShape(("src", "idx"), COLUMNS, when=_LOWEST_OF_32),
    )
    PIPE = Pipe.V

    dst = tile(Role.WRITE, Space.Vec, dtypes=[DType.UINT32], layouts=[Layout.ND], doc="At least 256 columns.")
    src = tile(Role.READ, Space.Vec, dtypes=_UNSIGNED, layouts=[Layout.ND])
    idx = tile(
        Role.READ,
        Space.Vec,
        dtypes=[DType.UINT8],
        doc="Its first column holds the upper bytes to match: each row's for uint16; for uint32, three for all rows, "
        "highest first.",
    )
    is_msb = option(bool, doc="Count the highest byte; or else the lowest, of the elements that match `idx`.")

    def check(self) -> None:
        cols = tile_spec(self.dst).cols
        require(cols >= BINS, f"`dst` has {cols} columns; give it {BINS}, one for each value of a byte")
        if not self.is_msb and dtype_of(self.src) is DType.UINT32:
            rows = tile_spec(self.idx).rows
            require(rows >= 3, f"`idx` has {rows} row(s); give it 3, one for each upper byte of a uint32")

    def effects(self) -> Sequence[Effect]:
        src = tile_spec(self.src)
        filters = [] if self.is_msb else [covering(self.idx, Role.READ, _filter_rows(src), 1)]
        return [covering(self.dst, Role.WRITE, src.rows, BINS), Effect(self.src, Role.READ), *filters]


def _filter_rows(src: TileSpec) -> int:
    return src.rows if src.dtype is DType.UINT16 else 3
