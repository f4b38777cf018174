"""Comparisons, and selection by their result.

A mask holds one bit for each element: row `i` of the mask tile starts with the bits of row `i`, lowest bit first.
"""

from collections.abc import Sequence
from enum import StrEnum

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.rules import ON_A2A3, Condition
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import INTEGERS, NUMBERS, of_width, require_same_dtype, tile
from pypto_ir.dialects.tile.rules import Dtypes, dtypes, is_scalar, is_tile
from pypto_ir.dialects.tile.scratch import Need, Scratch
from pypto_ir.dialects.tile.streaming import RowMajor
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Pipe, Space

_MASKS = (*INTEGERS, DType.BOOL)
_SCALAR = "A scalar is first converted to the dtype of `lhs`."


class CompareMode(StrEnum):
    EQ = "EQ"
    NE = "NE"
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"


_ORDERS = Condition("with a mode other than EQ and NE", lambda op: op.mode not in (CompareMode.EQ, CompareMode.NE))


def mask_shape(shape: tuple[int, int], dtype: DType) -> tuple[int, int]:
    """Return the elements of a mask tile that hold the bits for `shape`."""
    rows, cols = shape
    return rows, -(-cols // dtype.width)


def _select_need(dtype: DType, rows: int, cols: int) -> Need:
    return Need(1, 4 if dtype.width == 16 else 2, DType.UINT32)


def _effects(op: Instruction, mask_name: str, extent: SSAValue) -> Sequence[Effect]:
    shape, effects = tile_spec(extent).shape, []
    for param, value in op.memory_operands():
        if param.role is Role.SCRATCH:
            effects.append(Effect(value, param.role))
        else:
            reach = mask_shape(shape, dtype_of(value)) if param.name == mask_name else shape
            effects.append(covering(value, param.role, *reach))
    return effects


@declare
class CompareOp(Instruction):
    """Sets one bit of the mask `out` for each valid element of `lhs`. Only `ne` holds for a NaN."""

    name = "tile.compare"
    SPELLINGS = {mode.lower(): {"mode": mode} for mode in CompareMode}
    RULES = (
        RowMajor(("out", "lhs", "rhs")),
        # A2/A3 tests int32 for equality whatever the mode, and compares 16-bit integers as if they were fp16.
        Dtypes("lhs", dtypes("fp16 fp32 int32"), on=ON_A2A3, when=is_tile("rhs")),
        Dtypes("lhs", dtypes("fp16 fp32 int16 uint16 int32"), on=ON_A2A3, when=is_scalar("rhs")),
        Dtypes("lhs", dtypes("fp16 fp32 int16 uint16"), on=ON_A2A3, when=_ORDERS),
        Dtypes("lhs", dtypes("fp16 fp32 int32"), on=ON_A2A3, when=is_scalar("rhs"), warns=True),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=_MASKS)
    lhs = tile(Role.READ, Space.Vec, dtypes=NUMBERS)
    rhs = tile(Role.READ, Space.Vec, or_scalar=True, doc=_SCALAR)
    mode = option(CompareMode)

    def check(self) -> None:
        require_same_dtype(lhs=self.lhs, rhs=self.rhs)

    def effects(self) -> Sequence[Effect]:
        return _effects(self, "out", self.lhs)


@declare
class SelectOp(Instruction):
    """Over its valid region, `out` is `lhs` where the bit of `mask` is set, and `rhs` elsewhere."""

    name = "tile.select"
    SPELLINGS = {"select": {}, "sel": {}, "sels": {}}
    RULES = (
        RowMajor(("out", "lhs", "rhs")),
        Dtypes("out", of_width(NUMBERS, 16, 32), on=ON_A2A3),
        Scratch("out", _select_need, "8 bytes, or 16 for 16-bit data", ("out", "mask", "lhs", "rhs"), on=ON_A2A3),
    )
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=NUMBERS)
    mask = tile(Role.READ, Space.Vec, dtypes=_MASKS, doc="As a comparison wrote it.")
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec, or_scalar=True, doc=_SCALAR)
    tmp = tile(Role.SCRATCH, Space.Vec)

    def check(self) -> None:
        require_same_dtype(out=self.out, lhs=self.lhs, rhs=self.rhs)

    def effects(self) -> Sequence[Effect]:
        return _effects(self, "mask", self.out)
