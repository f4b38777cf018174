"""Instructions that stand for two or three elementwise ones, and those that combine inputs of unequal valid shapes.

Each step of a chain rounds to the tiles' dtype, as it would alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Extent, Instruction, ValidShape
from pypto_ir.dialects.rules import ON_950, ON_A2A3, PlacedTile, RunTimeRule
from pypto_ir.dialects.tile.conversions import RoundMode, cast_rules
from pypto_ir.dialects.tile.elementwise import (
    SIGNED,
    SIGNED_ON_A2A3,
    ElementwiseOp,
    MulOp,
    ReluOp,
    streams,
    streams_unchecked,
)
from pypto_ir.dialects.tile.operands import FLOATS, NUMBERS, of_width, require_dtype, require_same_dtype, scalar, tile
from pypto_ir.dialects.tile.rules import Dtypes
from pypto_ir.dialects.tile.streaming import RowMajor
from pypto_ir.dialects.types import dtype_of
from pypto_ir.target import DType, Space, Target

_WORDS = of_width(NUMBERS, 16, 32)


class ThroughLhsOp(ElementwiseOp):
    DTYPES: ClassVar[tuple[DType, ...]] = ReluOp.DTYPES
    RULES = streams("lhs", "rhs")

    lhs = tile(Role.UPDATE, Space.Vec, doc="Overwritten with what the last step reads.")
    rhs = tile(Role.READ, Space.Vec)


@declare
class AddReluOp(ThroughLhsOp):
    """`lhs += rhs`, then `out = max(lhs, 0)`."""

    name = "tile.add_relu"
    SPELLINGS = {"add_relu": {}}


@declare
class SubReluOp(ThroughLhsOp):
    """`lhs -= rhs`, then `out = max(lhs, 0)`."""

    name = "tile.sub_relu"
    SPELLINGS = {"sub_relu": {}}


class ThenCastOp(ThroughLhsOp):
    RULES = (*cast_rules("lhs"), *streams("lhs", "rhs"), Dtypes("lhs", SIGNED, on=ON_A2A3))

    target_type = option(DType, doc="The dtype of `out`.")
    mode = option(RoundMode, RoundMode.CAST_ROUND)

    def check(self) -> None:
        require_dtype(self.name, self.lhs, self.DTYPES)
        require_same_dtype(lhs=self.lhs, rhs=self.rhs)
        require(
            self.target_type is dtype_of(self.out),
            f"target_type is {self.target_type}, but `out` is {dtype_of(self.out)}; make them the same",
        )


@declare
class AddReluCastOp(ThenCastOp):
    """`lhs = max(lhs + rhs, 0)`, then `cast(out, lhs)`."""

    name = "tile.add_relu_cast"
    SPELLINGS = {"add_relu_cast": {}}


@declare
class SubReluCastOp(ThenCastOp):
    """`lhs = max(lhs - rhs, 0)`, then `cast(out, lhs)`."""

    name = "tile.sub_relu_cast"
    SPELLINGS = {"sub_relu_cast": {}}


@declare
class MulCastOp(ThenCastOp):
    """`lhs *= rhs`, then `cast(out, lhs)`."""

    name = "tile.mul_cast"
    SPELLINGS = {"mul_cast": {}}
    DTYPES = MulOp.DTYPES


@declare
class AddcOp(ElementwiseOp):
    """`out = a + b + c`."""

    name = "tile.addc"
    IN_PLACE = False
    SPELLINGS = {"addc": {}}
    RULES = streams("a", "b", "c")
    DTYPES = _WORDS

    a = tile(Role.READ, Space.Vec)
    b = tile(Role.READ, Space.Vec)
    c = tile(Role.READ, Space.Vec)


_OVERWRITTEN = "Overwritten with the product, unless the tiles are `[n, 1]` columns with no address."


class MulAddOp(ElementwiseOp):
    DTYPES: ClassVar[tuple[DType, ...]] = MulOp.DTYPES
    RULES = (*streams("lhs", "rhs"), SIGNED_ON_A2A3)

    out = tile(Role.UPDATE, Space.Vec)
    lhs = tile(Role.UPDATE, Space.Vec, doc=_OVERWRITTEN)
    rhs = tile(Role.READ, Space.Vec)


@declare
class MulAddDstOp(MulAddOp):
    """`lhs *= rhs`, then `out += lhs`."""

    name = "tile.mul_add_dst"
    SPELLINGS = {"mul_add_dst": {}}


@declare
class FusedMulAddOp(MulAddOp):
    """`lhs *= out`, then `out = lhs + rhs`."""

    name = "tile.fused_mul_add"
    SPELLINGS = {"fused_mul_add": {}}


@declare
class FusedMulAddReluOp(ElementwiseOp):
    """`a *= out`, then `out = max(a + b, 0)`."""

    name = "tile.fused_mul_add_relu"
    SPELLINGS = {"fused_mul_add_relu": {}}
    DTYPES = ReluOp.DTYPES
    RULES = streams("a", "b")

    out = tile(Role.UPDATE, Space.Vec)
    a = tile(Role.UPDATE, Space.Vec, doc=_OVERWRITTEN)
    b = tile(Role.READ, Space.Vec)


@declare
class AxpyOp(ElementwiseOp):
    """`out += alpha * src`, as one step. An fp32 `out` may take an fp16 `src`."""

    name = "tile.axpy"
    IN_PLACE = False
    SPELLINGS = {"axpy": {}}
    RULES = streams_unchecked("src")
    DTYPES = FLOATS

    out = tile(Role.UPDATE, Space.Vec)
    src = tile(Role.READ, Space.Vec)
    alpha = scalar(doc="First converted to the dtype of `src`.")

    def check(self) -> None:
        if (dtype_of(self.out), dtype_of(self.src)) != (DType.FP32, DType.FP16):
            super().check()


@dataclass(frozen=True)
class _OneInputFills(RunTimeRule):
    warns: bool = field(default=True, kw_only=True)

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        rows, cols = tiles["out"].valid
        inputs = tiles["src0"].valid, tiles["src1"].valid
        if not rows or not cols or any(height >= rows and width >= cols for height, width in inputs):
            return None
        cause = f"neither input is valid over all of `out`'s {[rows, cols]}, so the result is not defined"
        return f"{cause}; give `out` the valid shape of one of them"

    def describe(self) -> str:
        return "One input has the valid shape of `out`."


class PartialOp(ElementwiseOp):
    """Combines two inputs where both are valid. Where only one is valid, its value is copied to `out`."""

    RULES = (
        RowMajor(("out", "src0", "src1"), on=ON_A2A3),
        RowMajor(("out", "src0", "src1"), on=ON_950, warns=True),
        SIGNED_ON_A2A3,
        _OneInputFills(),
    )

    src0 = tile(Role.READ, Space.Vec)
    src1 = tile(Role.READ, Space.Vec)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        return {value: valid(value) for value in (self.src0, self.src1) if value is not self.out}

    def effects(self) -> Sequence[Effect]:
        return Instruction.effects(self)


@declare
class PartAddOp(PartialOp):
    """`out = src0 + src1` where both are valid. Where only one is valid, `out` gets its value."""

    name = "tile.partadd"
    SPELLINGS = {"partadd": {}}


@declare
class PartMaxOp(PartialOp):
    """`out = max(src0, src1)` where both are valid. Where only one is valid, `out` gets its value."""

    name = "tile.partmax"
    SPELLINGS = {"partmax": {}}


@declare
class PartMinOp(PartialOp):
    """`out = min(src0, src1)` where both are valid. Where only one is valid, `out` gets its value."""

    name = "tile.partmin"
    SPELLINGS = {"partmin": {}}


@declare
class PartMulOp(PartialOp):
    """`out = src0 * src1` where both are valid. Where only one is valid, `out` gets its value."""

    name = "tile.partmul"
    SPELLINGS = {"partmul": {}}
    DTYPES = of_width(NUMBERS, 8, 16, 32)
