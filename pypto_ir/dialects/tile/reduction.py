"""Instructions between a tile and one value for each of its rows (`dim=0`) or columns (`dim=1`)."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import (
    FLOATS,
    NUMBERS,
    require_dim,
    require_dtype,
    require_same_dtype,
    tile,
    without,
)
from pypto_ir.dialects.types import tile_spec
from pypto_ir.target import DType, Pipe, Space

_DIM = "0 for one value per row, 1 for one per column."


def _line_effect(line: SSAValue, role: Role, matrix: SSAValue, dim: int) -> Effect:
    rows, cols = tile_spec(matrix).shape
    return covering(line, role, 1, cols) if dim else covering(line, role, rows, 1)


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
        require_same_dtype(out=self.out, src=self.src)

    def effects(self) -> Sequence[Effect]:
        written = _line_effect(self.out, Role.WRITE, self.src, self.dim)
        return [written, Effect(self.src, Role.READ), Effect(self.tmp, Role.SCRATCH)]


@declare
class ReduceSumOp(ReduceOp):
    """The sum of each row or column."""

    name = "tile.reduce_sum"
    SPELLINGS = {"sum": {}, "row_sum": {"dim": 0}, "col_sum": {"dim": 1}}
    DTYPES_BY_DIM = ((DType.INT16, DType.INT32, DType.INT64, DType.UINT64, *FLOATS), NUMBERS)


@declare
class ReduceMaxOp(ReduceOp):
    """The greatest element of each row or column."""

    name = "tile.reduce_max"
    SPELLINGS = {"maximum": {}, "row_max": {"dim": 0}, "col_max": {"dim": 1}}
    DTYPES_BY_DIM = (without(NUMBERS, DType.INT64, DType.UINT64, DType.BF16), NUMBERS)

    # Required, since `maximum` without it is the elementwise op.
    dim = option(int, doc=_DIM)


class ExpandOp(Instruction):
    """Combines `src` with the first column or row of `scalar`, repeated over the valid region of `out`."""

    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = without(NUMBERS, DType.INT64, DType.UINT64)

    out = tile(Role.WRITE, Space.Vec)
    src = tile(Role.READ, Space.Vec)
    scalar = tile(Role.READ, Space.Vec)
    dim = option(int, 0, doc=_DIM)

    def check(self) -> None:
        require_dim(self.dim)
        require_dtype(self.name, self.out, self.DTYPES)
        require_same_dtype(out=self.out, src=self.src, scalar=self.scalar)

    def effects(self) -> Sequence[Effect]:
        return [
            Effect(self.out, Role.WRITE),
            covering(self.src, Role.READ, *tile_spec(self.out).shape),
            _line_effect(self.scalar, Role.READ, self.out, self.dim),
        ]


def _expand_spellings(name: str) -> dict[str, dict[str, int]]:
    return {name: {}, f"row_{name}": {"dim": 0}, f"col_{name}": {"dim": 1}}


@declare
class ExpandSubOp(ExpandOp):
    """`out = src - scalar`."""

    name = "tile.expand_sub"
    SPELLINGS = _expand_spellings("expand_sub")


@declare
class ExpandDivOp(ExpandOp):
    """`out = src / scalar`. Integers round toward zero."""

    name = "tile.expand_div"
    SPELLINGS = _expand_spellings("expand_div")
