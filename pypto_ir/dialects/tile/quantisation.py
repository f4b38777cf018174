"""Conversions between fp32 and small integers, with a scale and a zero point for each row."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operand_rules import RowsFit
from pypto_ir.dialects.tile.operands import tile
from pypto_ir.dialects.tile.rules import Layouts, NotInPlace
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space

_RULES = (Layouts(("out", "src"), (Layout.ND,)), RowsFit("src", "out"))


class QuantMode(StrEnum):
    SYM = "SYM"
    ASYM = "ASYM"


def _per_row(**details: Any) -> SSAValue:
    return tile(Role.READ, Space.Vec, dtypes=[DType.FP32], doc="Its first column has each row's value.", **details)


def _effects(out: SSAValue, src: SSAValue, *columns: SSAValue) -> list[Effect]:
    rows, cols = tile_spec(out).shape
    per_row = [covering(column, Role.READ, rows, 1) for column in columns]
    return [Effect(out, Role.WRITE), covering(src, Role.READ, rows, cols), *per_row]


@declare
class QuantOp(Instruction):
    """`out = src * scale` as int8 (`SYM`), or `src * scale + offset` as uint8 (`ASYM`).

    It rounds once, ties to even, and saturates. NaN gives 0. `SYM` does not read `offset`.
    """

    name = "tile.quant"
    SPELLINGS = {"quant": {}}
    RULES = _RULES
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=[DType.INT8, DType.UINT8])
    src = tile(Role.READ, Space.Vec, dtypes=[DType.FP32])
    scale = _per_row()
    mode = option(QuantMode, QuantMode.SYM)
    offset = _per_row(default=None, keyword_only=True)

    def check(self) -> None:
        symmetric = self.mode is QuantMode.SYM
        require(symmetric or self.offset is not None, "mode ASYM has no zero point; pass `offset=`")
        gives, given = DType.INT8 if symmetric else DType.UINT8, dtype_of(self.out)
        require(given is gives, f"mode {self.mode} gives {gives}, not {given}; change the mode or the dtype of `out`")

    def effects(self) -> Sequence[Effect]:
        return _effects(self.out, self.src, self.scale, *([self.offset] if self.mode is QuantMode.ASYM else []))


@declare
class DequantOp(Instruction):
    """`out = (src - offset) * scale`."""

    name = "tile.dequant"
    SPELLINGS = {"dequant": {}}
    RULES = (*_RULES, NotInPlace("out", ("src",), warns=True))
    PIPE = Pipe.V

    out = tile(Role.WRITE, Space.Vec, dtypes=[DType.FP32])
    src = tile(Role.READ, Space.Vec, dtypes=[DType.INT8, DType.INT16])
    scale = _per_row()
    offset = _per_row()

    def effects(self) -> Sequence[Effect]:
        return _effects(self.out, self.src, self.scale, self.offset)
