"""Comparisons, and selection by their result.

A mask holds one bit for each element: row `i` of the mask tile starts with the bits of row `i`, lowest bit first.
"""

from collections.abc import Sequence
from enum import StrEnum

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.tile.elementwise import SIGNED
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import INTEGERS, NUMBERS, require_same_dtype, tile
from pypto_ir.dialects.tile.rules import Dtypes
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


def mask_shape(shape: tuple[int, int], dtype: DType) -> tuple[int, int]:
    """The elements of a mask tile that hold the bits for `shape`."""
    rows, cols = shape
    return rows, -(-cols // dtype.width)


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
    RULES = (Dtypes("lhs", (*SIGNED, DType.UINT16), on=ON_A2A3),)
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
