"""Instructions that compute each element of `out`'s valid region from the same element of their inputs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import FLOATS, NUMBERS, require_dtype, require_same_dtype, tile, without
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Pipe, Space


class RoundMode(StrEnum):
    CAST_NONE = "CAST_NONE"
    CAST_RINT = "CAST_RINT"
    CAST_ROUND = "CAST_ROUND"
    CAST_FLOOR = "CAST_FLOOR"
    CAST_CEIL = "CAST_CEIL"
    CAST_TRUNC = "CAST_TRUNC"
    CAST_ODD = "CAST_ODD"


class ElementwiseOp(Instruction):
    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = NUMBERS

    out = tile(Role.WRITE, Space.Vec)

    def check(self) -> None:
        require_dtype(self.name, self.out, self.DTYPES)
        require_same_dtype(**{param.name: value for param, value in self.memory_operands()})

    def effects(self) -> Sequence[Effect]:
        return [covering(value, param.role, *tile_spec(self.out).shape) for param, value in self.memory_operands()]


class UnaryOp(ElementwiseOp):
    src = tile(Role.READ, Space.Vec)


class BinaryOp(ElementwiseOp):
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec, or_scalar=True, doc="A scalar is first converted to the tiles' dtype.")


@declare
class AddOp(BinaryOp):
    """`out = lhs + rhs`."""

    name = "tile.add"
    SPELLINGS = {"add": {}, "adds": {}}


@declare
class SubOp(BinaryOp):
    """`out = lhs - rhs`."""

    name = "tile.sub"
    SPELLINGS = {"sub": {}, "subs": {}}


@declare
class MulOp(BinaryOp):
    """`out = lhs * rhs`."""

    name = "tile.mul"
    SPELLINGS = {"mul": {}, "muls": {}}
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8)


@declare
class DivOp(BinaryOp):
    """`out = lhs / rhs`. Integers round toward zero."""

    name = "tile.div"
    SPELLINGS = {"div": {}, "divs": {}}
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8, DType.BF16)


@declare
class MaximumOp(BinaryOp):
    """`out = max(lhs, rhs)`."""

    name = "tile.maximum"
    SPELLINGS = {"maximum": {}, "maxs": {}}


@declare
class ReluOp(UnaryOp):
    """`out = max(src, 0)`."""

    name = "tile.relu"
    SPELLINGS = {"relu": {}}
    DTYPES = (*FLOATS, DType.INT32)


@declare
class ExpOp(UnaryOp):
    """`out = e ** src`."""

    name = "tile.exp"
    SPELLINGS = {"exp": {}}
    DTYPES = FLOATS


@declare
class CastOp(UnaryOp):
    """`out = src` in `out`'s dtype."""

    name = "tile.cast"
    SPELLINGS = {"cast": {}}
    DTYPES = without(tuple(DType), DType.BOOL, DType.FP4, DType.HF4)

    mode = option(RoundMode, RoundMode.CAST_ROUND)

    def check(self) -> None:
        require_dtype(self.name, self.out, self.DTYPES)
        require_dtype(self.name, self.src, self.DTYPES)
        pair = dtype_of(self.src), dtype_of(self.out)
        require(
            self.mode is not RoundMode.CAST_ODD or pair == (DType.FP32, DType.FP16),
            f"CAST_ODD rounds only fp32 to fp16, not {pair[0]} to {pair[1]}; use another mode",
        )
