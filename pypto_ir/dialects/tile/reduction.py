"""Instructions between a tile and one value for each of its rows (`dim=0`) or columns (`dim=1`)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Extent, Instruction, ValidShape
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.tile.elementwise import SIGNED
from pypto_ir.dialects.tile.geometry import covering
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
from pypto_ir.dialects.tile.rules import Dtypes
from pypto_ir.dialects.types import TileSpec, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space
from pypto_ir.target.layouts import BLOCK_BYTES

_DIM = "0 for one value per row, 1 for one per column."


def _spellings(name: str) -> dict[str, dict[str, int]]:
    return {name: {}, f"row_{name}": {"dim": 0}, f"col_{name}": {"dim": 1}}


def block_columns(spec: TileSpec) -> int:
    """How many columns make the 32-byte block that an ND tile can hold for each row of an expansion; else 1."""
    columns = BLOCK_BYTES // spec.dtype.nbytes()
    return columns if spec.layout is Layout.ND and spec.cols >= columns else 1


def _line_effect(line: SSAValue, role: Role, matrix: SSAValue, dim: int, width: int = 1) -> Effect:
    rows, cols = tile_spec(matrix).shape
    return covering(line, role, 1, cols) if dim else covering(line, role, rows, width)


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
    """The sum of each row or column."""

    name = "tile.reduce_sum"
    SPELLINGS = _spellings("sum")
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)
    DTYPES_BY_DIM = ((DType.INT16, DType.INT32, DType.INT64, DType.UINT64, *FLOATS), NUMBERS)


@declare
class ReduceMaxOp(ReduceOp):
    """The greatest element of each row or column."""

    name = "tile.reduce_max"
    SPELLINGS = {"maximum": {}, "row_max": {"dim": 0}, "col_max": {"dim": 1}}
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)
    DTYPES_BY_DIM = (without(NUMBERS, DType.BF16), NUMBERS)

    # Required, since `maximum` without it is the elementwise op.
    dim = option(int, doc=_DIM)


@declare
class ReduceMinOp(ReduceOp):
    """The least element of each row or column."""

    name = "tile.reduce_min"
    SPELLINGS = {"minimum": {}, "row_min": {"dim": 0}, "col_min": {"dim": 1}}
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)
    DTYPES_BY_DIM = ReduceMaxOp.DTYPES_BY_DIM

    dim = option(int, doc=_DIM)


class FindOp(ReduceOp):
    DTYPES_BY_DIM = (of_width(NUMBERS, 16, 32), of_width(NUMBERS, 8, 16, 32))

    def check_result(self) -> None:
        positions = of_width(INTEGERS, 16, 32) if self.dim else of_width(INTEGERS, 32)
        require_dtype(f"the result of {self.name}", self.out, positions)


@declare
class ArgMaxOp(FindOp):
    """The position of the first greatest element of each row or column, in 32 bits. With `dim=1`, 16 will do."""

    name = "tile.argmax"
    SPELLINGS = _spellings("argmax")


@declare
class ArgMinOp(FindOp):
    """The position of the first least element of each row or column, in 32 bits. With `dim=1`, 16 will do."""

    name = "tile.argmin"
    SPELLINGS = _spellings("argmin")


@declare
class BroadcastOp(Instruction):
    """Repeats the first column or row of `src` over the valid region of `out`."""

    name = "tile.broadcast"
    SPELLINGS = {"row_expand": {"dim": 0}, "col_expand": {"dim": 1}}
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


class ExpandOp(Instruction):
    """Combines `src` with the first column or row of `scalar`, repeated over the valid region of `out`."""

    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = without(NUMBERS, DType.INT64, DType.UINT64)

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
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)


@declare
class ExpandDivOp(ExpandOp):
    """`out = src / scalar`. Integers round toward zero."""

    name = "tile.expand_div"
    SPELLINGS = _spellings("expand_div")
    RULES = (Dtypes("src", FLOATS, on=ON_A2A3),)


@declare
class ExpandAddOp(ExpandOp):
    """`out = src + scalar`."""

    name = "tile.expand_add"
    SPELLINGS = _spellings("expand_add")
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)


@declare
class ExpandMulOp(ExpandOp):
    """`out = src * scalar`."""

    name = "tile.expand_mul"
    SPELLINGS = _spellings("expand_mul")
    RULES = (Dtypes("src", SIGNED, on=ON_A2A3),)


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
