"""Instructions that stand for two or three elementwise ones, and those that combine inputs of unequal valid shapes.

Each step of a chain rounds to the tiles' dtype, as it would alone.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option, require
from pypto_ir.dialects.instruction import Effect, Extent, Instruction, ValidShape
from pypto_ir.dialects.rules import ON_A2A3
from pypto_ir.dialects.tile.elementwise import SIGNED, ElementwiseOp, MulOp, ReluOp, RoundMode, require_conversion
from pypto_ir.dialects.tile.operands import FLOATS, NUMBERS, of_width, require_dtype, require_same_dtype, scalar, tile
from pypto_ir.dialects.tile.rules import Dtypes
from pypto_ir.dialects.types import dtype_of
from pypto_ir.target import DType, Space

_WORDS = of_width(NUMBERS, 16, 32)


class ThroughLhsOp(ElementwiseOp):
    DTYPES: ClassVar[tuple[DType, ...]] = ReluOp.DTYPES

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
    target_type = option(DType, doc="The dtype of `out`.")
    mode = option(RoundMode, RoundMode.CAST_ROUND)

    def check(self) -> None:
        require_dtype(self.name, self.lhs, self.DTYPES)
        require_same_dtype(lhs=self.lhs, rhs=self.rhs)
        require(
            self.target_type is dtype_of(self.out),
            f"target_type is {self.target_type}, but `out` is {dtype_of(self.out)}; make them the same",
        )
        require_conversion(self.lhs, self.out, self.mode)


@declare
class AddReluCastOp(ThenCastOp):
    """`lhs = max(lhs + rhs, 0)`, then `out = lhs` in `out`'s dtype."""

    name = "tile.add_relu_cast"
    SPELLINGS = {"add_relu_cast": {}}


@declare
class SubReluCastOp(ThenCastOp):
    """`lhs = max(lhs - rhs, 0)`, then `out = lhs` in `out`'s dtype."""

    name = "tile.sub_relu_cast"
    SPELLINGS = {"sub_relu_cast": {}}


@declare
class MulCastOp(ThenCastOp):
    """`lhs *= rhs`, then `out = lhs` in `out`'s dtype."""

    name = "tile.mul_cast"
    SPELLINGS = {"mul_cast": {}}
    DTYPES = MulOp.DTYPES


@declare
class AddcOp(ElementwiseOp):
    """`out = a + b + c`."""

    name = "tile.addc"
    IN_PLACE = False
    SPELLINGS = {"addc": {}}
    DTYPES = _WORDS

    a = tile(Role.READ, Space.Vec)
    b = tile(Role.READ, Space.Vec)
    c = tile(Role.READ, Space.Vec)


@declare
class MulAddDstOp(ElementwiseOp):
    """`out = lhs * rhs + out`."""

    name = "tile.mul_add_dst"
    IN_PLACE = False
    SPELLINGS = {"mul_add_dst": {}}
    DTYPES = MulOp.DTYPES

    out = tile(Role.UPDATE, Space.Vec)
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec)


@declare
class FusedMulAddOp(ElementwiseOp):
    """`out = lhs * out + rhs`."""

    name = "tile.fused_mul_add"
    IN_PLACE = False
    SPELLINGS = {"fused_mul_add": {}}
    DTYPES = MulOp.DTYPES

    out = tile(Role.UPDATE, Space.Vec)
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec)


@declare
class FusedMulAddReluOp(ElementwiseOp):
    """`out = max(out * a + b, 0)`."""

    name = "tile.fused_mul_add_relu"
    IN_PLACE = False
    SPELLINGS = {"fused_mul_add_relu": {}}
    DTYPES = _WORDS

    out = tile(Role.UPDATE, Space.Vec)
    a = tile(Role.READ, Space.Vec)
    b = tile(Role.READ, Space.Vec)


@declare
class AxpyOp(ElementwiseOp):
    """`out += alpha * src`, as one step. An fp32 `out` may take an fp16 `src`."""

    name = "tile.axpy"
    IN_PLACE = False
    SPELLINGS = {"axpy": {}}
    DTYPES = FLOATS

    out = tile(Role.UPDATE, Space.Vec)
    src = tile(Role.READ, Space.Vec)
    alpha = scalar(doc="First converted to the dtype of `src`.")

    def check(self) -> None:
        if (dtype_of(self.out), dtype_of(self.src)) != (DType.FP32, DType.FP16):
            super().check()


class PartialOp(ElementwiseOp):
    """Within `out`'s valid region, combines the inputs where both are valid, and copies the one that is elsewhere."""

    src0 = tile(Role.READ, Space.Vec)
    src1 = tile(Role.READ, Space.Vec)

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        return {value: valid(value) for value in (self.src0, self.src1) if value is not self.out}

    def effects(self) -> Sequence[Effect]:
        return Instruction.effects(self)


@declare
class PartAddOp(PartialOp):
    """`src0 + src1` where both are valid; elsewhere, the one that is."""

    name = "tile.partadd"
    SPELLINGS = {"partadd": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class PartMaxOp(PartialOp):
    """`max(src0, src1)` where both are valid; elsewhere, the one that is."""

    name = "tile.partmax"
    SPELLINGS = {"partmax": {}}
    RULES = (Dtypes("out", SIGNED, on=ON_A2A3),)


@declare
class PartMinOp(PartialOp):
    """`min(src0, src1)` where both are valid; elsewhere, the one that is."""

    name = "tile.partmin"
    SPELLINGS = {"partmin": {}}


@declare
class PartMulOp(PartialOp):
    """`src0 * src1` where both are valid; elsewhere, the one that is."""

    name = "tile.partmul"
    SPELLINGS = {"partmul": {}}
    DTYPES = of_width(NUMBERS, 8, 16, 32)
