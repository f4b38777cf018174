"""Matrix products. M and K are the valid shape of the left operand, and N the valid columns of the right."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, index, option, require
from pypto_ir.dialects.instruction import Effect, Extent, Instruction, UnitFlag, ValidShape
from pypto_ir.dialects.rules import Rule
from pypto_ir.dialects.tile.copy_rules import MostRows, SameDepth, WholeFractals, placed_by_author
from pypto_ir.dialects.tile.geometry import covering, packed_pitch, reaching, span
from pypto_ir.dialects.tile.operands import optional_tile, require_same_dtype, tile
from pypto_ir.dialects.tile.rules import Dtypes, SameShape
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import DType, Layout, Pipe, Space, Target
from pypto_ir.target.layouts import FRACTAL_ROWS, SCALE_GROUP, SCALE_PAIR

SCALE_SHIFT = 4
"""MX scales lie at their operand's address, shifted right by this many bits."""
NEVER_COMPACT = "tile.never_compact"
"""The unit attribute of a tile or group that `legalize-kernel` must not make compact: its author wrote `compact=0`."""

_FP8 = (DType.FP8E4M3FN, DType.FP8E5M2)
_FP4 = (DType.FP4E2M1, DType.FP4E1M2)
_FACTORS = (DType.FP16, DType.BF16, DType.FP32, DType.INT8, DType.HF8, *_FP8)
_FLOAT_RESULTS = (DType.FP32, DType.FP16, DType.BF16)
MAX_PRODUCT_SIZE = 4095
"""The largest M, K or N of one product."""


class AccPhase(StrEnum):
    Unspecified = "Unspecified"
    Partial = "Partial"
    Final = "Final"


def _phase() -> AccPhase:
    return option(AccPhase, AccPhase.Unspecified, doc="Wait until FIX has freed the Acc tile. Final hands it to FIX.")


class ProductOp(Instruction):
    PIPE = Pipe.M
    RULES: ClassVar[Sequence[Rule]] = (
        *(WholeFractals(name, when=placed_by_author(name)) for name in ("dst_tile", "lhs_tile", "rhs_tile")),
        Dtypes("dst_tile", (DType.FP32, DType.INT32)),
        SameDepth(warns=True),
    )

    dst_tile = tile(Role.WRITE, Space.Acc, layouts=[Layout.NZ])

    lhs_tile: SSAValue
    rhs_tile: SSAValue
    phase: AccPhase

    def check(self) -> None:
        left, right, result = dtype_of(self.lhs_tile), dtype_of(self.rhs_tile), dtype_of(self.dst_tile)
        if not any(left in family and right in family for family in (_FP8, _FP4)):
            require_same_dtype(lhs_tile=self.lhs_tile, rhs_tile=self.rhs_tile)
        results = (DType.INT32,) if left.is_int() else _FLOAT_RESULTS
        require(result in results, f"a product of {left} cannot accumulate in {result}; make `dst_tile` {results[0]}")

    def unit_flag(self) -> UnitFlag | None:
        return None if self.phase is AccPhase.Unspecified else UnitFlag(self.dst_tile, self.phase is AccPhase.Final)

    def follows_in_pipe(self, target: Target) -> bool:
        rows, cols = (-(-size // FRACTAL_ROWS) for size in tile_spec(self.dst_tile).shape)
        return rows * cols >= target.ordered_accumulation_fractals

    def tile_extents(self, valid: ValidShape) -> Mapping[SSAValue, Extent | None]:
        left, right = valid(self.lhs_tile), valid(self.rhs_tile)
        if left is None or right is None:
            return {}
        (m, k), n = left, right[1]
        extents = {Space.Left: (m, k), Space.Right: (k, n), Space.Acc: (m, n), Space.Bias: (1, n)}
        return {value: extents.get(tile_spec(value).space) for _, value in self.memory_operands()}

    def effects(self) -> Sequence[Effect]:
        (m, k), n = tile_spec(self.lhs_tile).shape, tile_spec(self.rhs_tile).cols
        extents = {Space.Left: (m, k), Space.Right: (k, n), Space.Bias: (1, n)}
        extents |= {Space.ScaleLeft: (m, k // SCALE_GROUP), Space.ScaleRight: (k // SCALE_GROUP, n)}
        return [
            reaching(value, param.role, span(spec, m, n, packed_pitch(m)))
            if (spec := tile_spec(value)).space is Space.Acc
            else covering(value, param.role, *extents[spec.space])
            for param, value in self.memory_operands()
        ]


def _left(dtypes: Collection[DType] = _FACTORS) -> SSAValue:
    return tile(Role.READ, Space.Left, dtypes=dtypes, layouts=[Layout.NZ, Layout.ZZ])


def _right(dtypes: Collection[DType] = _FACTORS) -> SSAValue:
    return tile(Role.READ, Space.Right, dtypes=dtypes, layouts=[Layout.ZN])


@declare
class MatmulOp(ProductOp):
    """`dst_tile = lhs_tile @ rhs_tile`, plus the one row of `bias_tile` on every row."""

    name = "tile.matmul"
    SPELLINGS = {"matmul": {}}
    RULES = (*ProductOp.RULES, MostRows("bias_tile", 1))

    lhs_tile = _left()
    rhs_tile = _right()
    bias_tile = optional_tile(Role.READ, Space.Bias)
    phase = _phase()

    def check(self) -> None:
        super().check()
        if self.bias_tile is not None:
            require_same_dtype(dst_tile=self.dst_tile, bias_tile=self.bias_tile)


@declare
class MatmulAccOp(ProductOp):
    """`dst_tile = acc_tile + lhs_tile @ rhs_tile`."""

    name = "tile.matmul_acc"
    SPELLINGS = {"matmul_acc": {}}
    RULES = (*ProductOp.RULES, SameShape(("dst_tile", "acc_tile")))

    acc_tile = tile(Role.READ, Space.Acc, layouts=[Layout.NZ])
    lhs_tile = _left()
    rhs_tile = _right()
    phase = _phase()

    def check(self) -> None:
        super().check()
        require_same_dtype(dst_tile=self.dst_tile, acc_tile=self.acc_tile)


@declare
class MatmulAccRowsOp(ProductOp):
    """`matmul_acc` that changes only the first `rows` rows, and keeps the layout of all the valid rows of `lhs_tile`.

    The other rows of `lhs_tile` must be zero. The C++ export multiplies them too, so it needs a finite `rhs_tile`.
    """

    name = "tile.matmul_acc_rows"
    RULES = MatmulAccOp.RULES

    acc_tile = tile(Role.READ, Space.Acc, layouts=[Layout.NZ])
    lhs_tile = _left()
    rhs_tile = _right()
    rows = index()
    phase = _phase()

    def check(self) -> None:
        super().check()
        require_same_dtype(dst_tile=self.dst_tile, acc_tile=self.acc_tile)


def _scales(space: Space, operand: str) -> SSAValue:
    doc = f"A power of two for each {SCALE_GROUP} elements along K. Its address must be that of `{operand}` >> 4."
    return tile(Role.READ, space, dtypes=[DType.FP8E8M0], doc=doc)


class ScaledProductOp(ProductOp):
    scale_a: SSAValue
    scale_b: SSAValue

    def scaled_operands(self) -> Sequence[tuple[SSAValue, SSAValue]]:
        return (self.lhs_tile, self.scale_a), (self.rhs_tile, self.scale_b)

    def check(self) -> None:
        super().check()
        (m, k), (depth, n) = tile_spec(self.lhs_tile).shape, tile_spec(self.rhs_tile).shape
        unit = SCALE_PAIR * SCALE_GROUP
        require(k % unit == depth % unit == 0, f"the operands have K = {k} and {depth}; use a multiple of {unit}")
        for name, wanted in (("scale_a", (m, k // SCALE_GROUP)), ("scale_b", (depth // SCALE_GROUP, n))):
            shape = tile_spec(getattr(self, name)).shape
            require(shape == wanted, f"`{name}` has shape {list(shape)}, unlike its operand; declare {list(wanted)}")


@declare
class MatmulMxOp(ScaledProductOp):
    """`dst_tile = (lhs_tile * scale_a) @ (rhs_tile * scale_b)`, of two MXFP8 or two MXFP4 operands."""

    name = "tile.matmul_mx"
    SPELLINGS = {"matmul_mx": {}}

    lhs_tile = _left((*_FP8, *_FP4))
    rhs_tile = _right((*_FP8, *_FP4))
    scale_a = _scales(Space.ScaleLeft, "lhs_tile")
    scale_b = _scales(Space.ScaleRight, "rhs_tile")
    phase = _phase()


@declare
class MatmulMxAccOp(ScaledProductOp):
    """`dst_tile = acc_tile + (lhs_tile * scale_a) @ (rhs_tile * scale_b)`."""

    name = "tile.matmul_mx_acc"
    SPELLINGS = {"matmul_mx_acc": {}}
    RULES = MatmulAccOp.RULES

    acc_tile = tile(Role.READ, Space.Acc, dtypes=[DType.FP32], layouts=[Layout.NZ])
    lhs_tile = _left((*_FP8, *_FP4))
    rhs_tile = _right((*_FP8, *_FP4))
    scale_a = _scales(Space.ScaleLeft, "lhs_tile")
    scale_b = _scales(Space.ScaleRight, "rhs_tile")
    phase = _phase()
