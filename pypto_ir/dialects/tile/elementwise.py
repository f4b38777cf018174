"""Instructions that compute each element of `out`'s valid region from the same element of their inputs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operands import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    of_width,
    require_dtype,
    require_same_dtype,
    tile,
    without,
)
from pypto_ir.dialects.tile.rules import DtypePairs, Dtypes, NotInPlace, dtypes, pairs
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Pipe, Space

_BITWISE = of_width(INTEGERS, 8, 16, 32)
_PARTNERS = {
    DType.FP8E4M3FN: (DType.FP32,),
    DType.FP8E5M2: (DType.FP32,),
    DType.HF8: (DType.FP16, DType.FP32),
    DType.FP8E8M0: (DType.BF16,),
    DType.FP4E2M1: (DType.BF16,),
    DType.FP4E1M2: (DType.BF16,),
    DType.INT4: (DType.INT16, DType.FP16, DType.BF16),
}
"""What each narrow format converts to and from."""
CASTS = {
    "a2a3": pairs(
        fp32="fp32 fp16 bf16 int16 int32 int64",
        fp16="fp32 int32 int16 int8 uint8 int4",
        bf16="fp32 int32",
        int64="fp32 int32",
        int32="fp32 fp16 int16 int64",
        int16="fp32 fp16",
        int8="fp16",
        uint8="fp16",
        int4="fp16",
    ),
}
"""The conversions of each target."""
SIGNED = dtypes("fp16 fp32 int16 int32")
"""What most arithmetic takes on A2/A3."""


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
    IN_PLACE: ClassVar[bool] = True

    out = tile(Role.WRITE, Space.Vec)

    def check(self) -> None:
        require_dtype(self.name, self.out, self.DTYPES)
        require_same_dtype(
            **{param.name: value for param, value in self.memory_operands() if param.role is not Role.SCRATCH}
        )

    def extent_tile(self) -> SSAValue:
        return self.out

    def replaceable_inputs(self) -> Sequence[SSAValue]:
        inputs = [(param.role, value) for param, value in self.memory_operands() if param.name != "out"]
        if not self.IN_PLACE or any(role is not Role.READ for role, _ in inputs):
            return ()
        return [value for _, value in inputs if value.type == self.out.type]

    def effects(self) -> Sequence[Effect]:
        shape = tile_spec(self.out).shape
        return [
            Effect(value, param.role) if param.role is Role.SCRATCH else covering(value, param.role, *shape)
            for param, value in self.memory_operands()
        ]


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
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class SubOp(BinaryOp):
    """`out = lhs - rhs`."""

    name = "tile.sub"
    SPELLINGS = {"sub": {}, "subs": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class MulOp(BinaryOp):
    """`out = lhs * rhs`."""

    name = "tile.mul"
    SPELLINGS = {"mul": {}, "muls": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8)


@declare
class DivOp(BinaryOp):
    """`out = lhs / rhs`. Integers round toward zero."""

    name = "tile.div"
    SPELLINGS = {"div": {}, "divs": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8, DType.BF16)


@declare
class MaximumOp(BinaryOp):
    """`out = max(lhs, rhs)`."""

    name = "tile.maximum"
    SPELLINGS = {"maximum": {}, "maxs": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class MinimumOp(BinaryOp):
    """`out = min(lhs, rhs)`."""

    name = "tile.minimum"
    SPELLINGS = {"minimum": {}, "mins": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class AndOp(BinaryOp):
    """`out = lhs & rhs`."""

    name = "tile.and"
    SPELLINGS = {"and_": {}, "ands": {}}
    DTYPES = _BITWISE


@declare
class OrOp(BinaryOp):
    """`out = lhs | rhs`."""

    name = "tile.or"
    SPELLINGS = {"or_": {}, "ors": {}}
    DTYPES = _BITWISE


@declare
class XorOp(BinaryOp):
    """`out = lhs ^ rhs`."""

    name = "tile.xor"
    SPELLINGS = {"xor": {}, "xors": {}}
    DTYPES = _BITWISE

    tmp = tile(Role.SCRATCH, Space.Vec)


@declare
class ShlOp(BinaryOp):
    """`out = lhs << rhs`, for counts from 0 to below the dtype's width."""

    name = "tile.shl"
    SPELLINGS = {"shl": {}, "shls": {}}
    DTYPES = INTEGERS


@declare
class ShrOp(BinaryOp):
    """`out = lhs >> rhs`, for counts from 0 to below the dtype's width. A signed value keeps its sign."""

    name = "tile.shr"
    SPELLINGS = {"shr": {}, "shrs": {}}
    DTYPES = INTEGERS


@declare
class NotOp(UnaryOp):
    """`out = ~src`."""

    name = "tile.not"
    SPELLINGS = {"not_": {}}
    DTYPES = _BITWISE


@declare
class AbsOp(UnaryOp):
    """`out = |src|`."""

    name = "tile.abs"
    SPELLINGS = {"abs": {}}
    RULES = (Dtypes("out", FLOATS, on=ON_A2A3),)
    DTYPES = (DType.INT8, DType.INT16, DType.INT32, *FLOATS)


@declare
class NegOp(UnaryOp):
    """`out = -src`."""

    name = "tile.neg"
    SPELLINGS = {"neg": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)
    DTYPES = of_width(NUMBERS, 16, 32, 64)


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
class LogOp(UnaryOp):
    """The natural logarithm of `src`."""

    name = "tile.log"
    SPELLINGS = {"log": {}}
    DTYPES = FLOATS


@declare
class SqrtOp(UnaryOp):
    """The square root of `src`."""

    name = "tile.sqrt"
    SPELLINGS = {"sqrt": {}}
    DTYPES = FLOATS


@declare
class RsqrtOp(UnaryOp):
    """`out = 1 / sqrt(src)`."""

    name = "tile.rsqrt"
    SPELLINGS = {"rsqrt": {}}
    IN_PLACE = False
    DTYPES = FLOATS


@declare
class RecipOp(UnaryOp):
    """`out = 1 / src`."""

    name = "tile.recip"
    SPELLINGS = {"recip": {}}
    RULES = (NotInPlace("out", ("src",), on=ON_A2A3),)
    IN_PLACE = False
    DTYPES = FLOATS


def require_conversion(src: SSAValue, out: SSAValue, mode: RoundMode) -> None:
    source, target = dtype_of(src), dtype_of(out)
    for value, other in ((src, target), (out, source)):
        require_dtype("a cast", value, (*NUMBERS, *_PARTNERS))
        if partners := _PARTNERS.get(dtype_of(value)):
            require(other in partners, f"there is no cast from {source} to {target}; go through {partners[-1]}")
    require(
        mode is not RoundMode.CAST_ODD or (source, target) == (DType.FP32, DType.FP16),
        f"CAST_ODD rounds only fp32 to fp16, not {source} to {target}; use another mode",
    )


@declare
class CastOp(UnaryOp):
    """`out = src` in `out`'s dtype. Integer results saturate. From fp32 to fp32, it rounds to a whole number."""

    name = "tile.cast"
    SPELLINGS = {"cast": {}}
    RULES = tuple(DtypePairs("src", "out", table, on=(name,)) for name, table in CASTS.items())
    DTYPES = (*NUMBERS, *_PARTNERS)

    mode = option(RoundMode, RoundMode.CAST_ROUND)

    def check(self) -> None:
        require_conversion(self.src, self.out, self.mode)
