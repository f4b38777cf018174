"""Instructions that reduce or broadcast, with one value for each row (`dim=0`) or column (`dim=1`) of a tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Extent, Instruction, ValidShape
from pypto_ir.dialects.rules import ON_A2A3, Condition, PlacedTile, Rule, RunTimeRule
from pypto_ir.dialects.tile.elementwise import SIGNED
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operand_rules import RowsFit, SameDtype
from pypto_ir.dialects.tile.operands import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    of_width,
    require_dim,
    require_dtype,
    require_same_dtype,
    tile,
    without,
)
from pypto_ir.dialects.tile.rules import Dtypes, Layouts, SameValidShape, dtypes, option_is
from pypto_ir.dialects.tile.scratch import Need, Scratch
from pypto_ir.dialects.types import TileSpec, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space, Target
from pypto_ir.target.layouts import BLOCK_BYTES, round_up

_DIM = "0 for one value per row, 1 for one per column."
_BY_ROW, _BY_COLUMN = option_is("dim", 0), option_is("dim", 1)
_ND, _PLAIN = (Layout.ND,), (Layout.ND, Layout.DN)
REPEAT_BYTES = 256
"""The bytes of a row that one step of a vector instruction processes."""


def _spellings(name: str) -> dict[str, dict[str, int]]:
    return {name: {}, f"row_{name}": {"dim": 0}, f"col_{name}": {"dim": 1}}


def block_columns(spec: TileSpec) -> int:
    """Return the columns in one 32-byte block if `spec` is an ND tile at least that wide, and otherwise 1."""
    columns = BLOCK_BYTES // spec.dtype.nbytes()
    return columns if spec.layout is Layout.ND and spec.cols >= columns else 1


def _line_effect(line: SSAValue, role: Role, matrix: SSAValue, dim: int, width: int = 1) -> Effect:
    rows, cols = tile_spec(matrix).shape
    return covering(line, role, 1, cols) if dim else covering(line, role, rows, width)


def _row_extremum_need(dtype: DType, rows: int, cols: int) -> Need | None:
    if dtype.is_int():
        return Need(1, BLOCK_BYTES // dtype.nbytes(), dtype)
    step = REPEAT_BYTES // dtype.nbytes()
    return Need(rows, step, dtype) if cols > step else None


def _row_sum_need(dtype: DType, rows: int, cols: int) -> Need | None:
    """Return the scratch of a row sum. A float sum first adds the row's steps in pairs, and keeps each result."""
    need = _row_extremum_need(dtype, rows, cols)
    if need is None or dtype.is_int():
        return need
    return need._replace(cols=need.cols * max(cols // need.cols // 2, 1))


def _row_search_need(dtype: DType, rows: int, cols: int) -> Need | None:
    """Return the scratch of a row search. Each level keeps a value and a position for each step of the last."""
    step, block = REPEAT_BYTES // dtype.nbytes(), BLOCK_BYTES // dtype.nbytes()
    if (first := -(-cols // step)) == 1:
        return None
    pairs, values = round_up(2 * first, block), round_up(first, block)
    if (second := -(-first // step)) == 1:
        return Need(rows, pairs + values, dtype)
    return Need(rows, max(pairs, values + round_up(2 * second, block)) + 2, dtype)


def _column_search_need(dtype: DType, rows: int, cols: int) -> Need:
    """Return the scratch of a column search: one step each of row numbers, values and, for 16 bits, results."""
    step = min(round_up(dtype.nbytes(cols), BLOCK_BYTES), REPEAT_BYTES) // dtype.nbytes()
    return Need(1, step * (3 if dtype.width == 16 else 2), dtype)


_RESULT_LAYOUTS = (
    Layouts(("out",), _PLAIN, when=Condition("with `dim=0`", lambda op: op.dim == 0 and tile_spec(op.out).cols == 1)),
    Layouts(
        ("out",),
        _ND,
        "use ND, or with dim=0 a DN tile of one column",
        when=Condition("unless `out` is one column", lambda op: op.dim == 1 or tile_spec(op.out).cols > 1),
    ),
)
_FOLD_RULES = (Dtypes("src", SIGNED, on=ON_A2A3), Layouts(("src",), _ND), *_RESULT_LAYOUTS)
_SHORT_ROWS = "nothing if the valid rows have at most 256 bytes"
_EXTREMUM_SCRATCH = Scratch(
    "src",
    _row_extremum_need,
    f"32 bytes for integers. For floats it holds 256 bytes of each valid row of `src`, or {_SHORT_ROWS}",
    ("src",),
    "src",
    on=ON_A2A3,
    when=_BY_ROW,
)
_SUM_SCRATCH = Scratch(
    "src",
    _row_sum_need,
    f"32 bytes for integers. For floats it holds half of each valid row of `src`, in whole steps of 256 bytes and at "
    f"least one, or {_SHORT_ROWS}",
    ("src",),
    "src",
    on=ON_A2A3,
    when=_BY_ROW,
)


class ReduceOp(Instruction):
    """Folds the valid region of `src` into the first column or row of `out`."""

    PIPE = Pipe.V
    DTYPES_BY_DIM: ClassVar[tuple[tuple[DType, ...], tuple[DType, ...]]]

    out = tile(Role.WRITE, Space.Vec)
    src = tile(Role.READ, Space.Vec)
    tmp = tile(Role.SCRATCH, Space.Vec)
    dim = option(int, 0, doc=_DIM)

    def check(self) -> None:
        require_dim(self.dim)
        require_dtype(f"{self.name} with dim={self.dim}", self.src, self.DTYPES_BY_DIM[self.dim])
        self.check_result()

    def check_result(self) -> None:
        require_same_dtype(out=self.out, src=self.src)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        if (extent := valid(self.src)) is None or self.out is self.src:
            return {}
        if not isinstance(folded := extent[1 - self.dim], int) or folded <= 0:
            return {self.src: extent}  # with nothing to fold, `out` keeps what it held
        return {self.src: extent, self.out: (1, extent[1]) if self.dim else (extent[0], 1)}

    def effects(self) -> Sequence[Effect]:
        written = _line_effect(self.out, Role.WRITE, self.src, self.dim)
        return [written, Effect(self.src, Role.READ), Effect(self.tmp, Role.SCRATCH)]


@declare
class ReduceSumOp(ReduceOp):
    """Sum each row or column. Sums of 16-bit floats round at each step, in the target's own order."""

    name = "tile.reduce_sum"
    SPELLINGS = _spellings("sum")
    RULES = (*_FOLD_RULES, _SUM_SCRATCH)
    DTYPES_BY_DIM = ((DType.INT16, DType.INT32, DType.INT64, DType.UINT64, *FLOATS), NUMBERS)


@declare
class ReduceMaxOp(ReduceOp):
    """Find the greatest element of each row or column."""

    name = "tile.reduce_max"
    SPELLINGS = {"maximum": {}, "row_max": {"dim": 0}, "col_max": {"dim": 1}}
    RULES = (*_FOLD_RULES, _EXTREMUM_SCRATCH)
    DTYPES_BY_DIM = (without(NUMBERS, DType.BF16), NUMBERS)

    # Required, since `maximum` without it is the elementwise op.
    dim = option(int, doc=_DIM)


@declare
class ReduceMinOp(ReduceOp):
    """Find the least element of each row or column."""

    name = "tile.reduce_min"
    SPELLINGS = {"minimum": {}, "row_min": {"dim": 0}, "col_min": {"dim": 1}}
    RULES = (*_FOLD_RULES, _EXTREMUM_SCRATCH)
    DTYPES_BY_DIM = ReduceMaxOp.DTYPES_BY_DIM

    dim = option(int, doc=_DIM)


class FindOp(ReduceOp):
    DTYPES_BY_DIM = (of_width(NUMBERS, 16, 32), of_width(NUMBERS, 8, 16, 32))
    RULES = (
        Dtypes("src", SIGNED, on=ON_A2A3, when=_BY_ROW),
        Dtypes("src", dtypes("fp16 fp32 uint16 uint32"), on=ON_A2A3, when=_BY_COLUMN),
        Layouts(("src",), _ND, when=_BY_ROW),
        Layouts(("src",), _PLAIN, when=_BY_COLUMN),
        *_RESULT_LAYOUTS,
        Scratch(
            "src",
            _row_search_need,
            f"for each valid row of `src` three elements for every 256 bytes, and at least 64 bytes; or {_SHORT_ROWS}",
            ("src",),
            on=ON_A2A3,
            when=_BY_ROW,
        ),
        Scratch(
            "src",
            _column_search_need,
            "up to 256 bytes of a valid row of `src` twice, or three times for 16-bit data",
            ("src", "out"),
            on=ON_A2A3,
            when=_BY_COLUMN,
        ),
        SameDtype(("src", "tmp"), on=ON_A2A3, when=_BY_COLUMN),
    )

    def check_result(self) -> None:
        positions = of_width(INTEGERS, 16, 32) if self.dim else of_width(INTEGERS, 32)
        require_dtype(f"the result of {self.name}", self.out, positions)


@declare
class ArgMaxOp(FindOp):
    """Find the position of the first maximum of each row or column. `out` has 32 bits, or also 16 with `dim=1`."""

    name = "tile.argmax"
    SPELLINGS = _spellings("argmax")


@declare
class ArgMinOp(FindOp):
    """Find the position of the first minimum of each row or column. `out` has 32 bits, or also 16 with `dim=1`."""

    name = "tile.argmin"
    SPELLINGS = _spellings("argmin")


@declare
class BroadcastOp(Instruction):
    """Repeats the first column or row of `src` over the valid region of `out`."""

    name = "tile.broadcast"
    SPELLINGS = {"row_expand": {"dim": 0}, "col_expand": {"dim": 1}}
    RULES = (
        Dtypes("src", of_width(NUMBERS, 8, 16, 32), on=ON_A2A3),
        Layouts(("out",), _ND),
        Layouts(("src",), _PLAIN, when=_BY_ROW),
        Layouts(("src",), _ND, when=_BY_COLUMN),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=NUMBERS)
    src = tile(Role.READ, Space.Vec)
    dim = option(int, 0, doc=_DIM)

    def check(self) -> None:
        require_dim(self.dim)
        require_same_dtype(out=self.out, src=self.src)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        return {} if self.out is self.src else {self.out: valid(self.out)}

    def effects(self) -> Sequence[Effect]:
        return [Effect(self.out, Role.WRITE), _line_effect(self.src, Role.READ, self.out, self.dim)]


@dataclass(frozen=True)
class _ColumnOrBlock(RunTimeRule):
    """Requires a row-major `scalar` to have 32 valid bytes in each row, as the device always reads a whole block."""

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        scalar = tiles["scalar"]
        block = BLOCK_BYTES // scalar.spec.dtype.nbytes()
        is_column = scalar.spec.layout is not Layout.ND or scalar.spec.cols == 1
        if is_column or scalar.valid[1] == block or 0 in tiles["out"].valid:
            return None
        cause = f"the device repeats {block} columns of an ND `scalar`, which has {scalar.valid[1]} valid"
        return f"{cause}; use a DN tile of one column, or fill {block} columns with row_expand"

    def describe(self) -> str:
        return "`scalar` is one column, or has valid rows of exactly 32 bytes."


_EXPAND_RULES: tuple[Rule, ...] = (
    Layouts(("out", "src"), _ND),
    Layouts(("scalar",), _PLAIN),
    _ColumnOrBlock(when=_BY_ROW),
    # pto-isa tells the matrix from the column by comparing valid shapes. Upstream's pages do not mention that.
    SameValidShape(("out", "src"), when=_BY_ROW, warns=True),
    RowsFit("src", "out"),
)


class ExpandOp(Instruction):
    """Combines `src` with the first column or row of `scalar`, repeated over the valid region of `out`."""

    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = without(NUMBERS, DType.INT64, DType.UINT64)
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3), *_EXPAND_RULES)

    out = tile(Role.WRITE, Space.Vec)
    src = tile(Role.READ, Space.Vec)
    scalar = tile(Role.READ, Space.Vec, doc="With dim=0, valid rows of exactly 32 bytes in ND are repeated whole.")
    dim = option(int, 0, doc=_DIM)

    def check(self) -> None:
        require_dim(self.dim)
        require_dtype(self.name, self.out, self.DTYPES)
        require_same_dtype(out=self.out, src=self.src, scalar=self.scalar)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        return {value: valid(self.out) for value in (self.out, self.src) if value is not self.scalar}

    def replaceable_inputs(self) -> Sequence[SSAValue]:
        return [self.src] if self.src.type == self.out.type and self.src is not self.scalar else []

    def effects(self) -> Sequence[Effect]:
        return [
            Effect(self.out, Role.WRITE),
            covering(self.src, Role.READ, *tile_spec(self.out).shape),
            _line_effect(self.scalar, Role.READ, self.out, self.dim, block_columns(tile_spec(self.scalar))),
        ]


@declare
class ExpandSubOp(ExpandOp):
    """`out = src - scalar`."""

    name = "tile.expand_sub"
    SPELLINGS = _spellings("expand_sub")


@declare
class ExpandDivOp(ExpandOp):
    """`out = src / scalar`. Integers round toward zero."""

    name = "tile.expand_div"
    SPELLINGS = _spellings("expand_div")
    RULES = (Dtypes("src", FLOATS, on=ON_A2A3), *_EXPAND_RULES)


@declare
class ExpandAddOp(ExpandOp):
    """`out = src + scalar`."""

    name = "tile.expand_add"
    SPELLINGS = _spellings("expand_add")


@declare
class ExpandMulOp(ExpandOp):
    """`out = src * scalar`."""

    name = "tile.expand_mul"
    SPELLINGS = _spellings("expand_mul")


@declare
class ExpandMaxOp(ExpandOp):
    """`out = max(src, scalar)`."""

    name = "tile.expand_max"
    SPELLINGS = _spellings("expand_max")


@declare
class ExpandMinOp(ExpandOp):
    """`out = min(src, scalar)`."""

    name = "tile.expand_min"
    SPELLINGS = _spellings("expand_min")


SCRATCH_AREA = 184 * 1024
"""The address from which pto-isa takes UB for itself on the A2/A3."""


def uses_scratch_area(op: Operation, target: Target) -> bool:
    """Tell whether `op` expands by a column, which the A2/A3 first spreads into blocks."""
    if not isinstance(op, ExpandOp) or op.dim or target.name not in ON_A2A3:
        return False
    spec = tile_spec(op.scalar)
    return spec.layout is Layout.DN or spec.cols == 1
