"""Instructions that compute each element of `out`'s valid region from the same element of their inputs."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role, declare, option
from pypto_ir.dialects.instruction import Effect, Instruction
from pypto_ir.dialects.rules import ON_A2A3, Rule
from pypto_ir.dialects.structure import folded
from pypto_ir.dialects.tile.conversions import RoundMode, cast_rules
from pypto_ir.dialects.tile.descriptors import SetValidShapeOp
from pypto_ir.dialects.tile.geometry import covering
from pypto_ir.dialects.tile.operand_rules import SameDtype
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
from pypto_ir.dialects.tile.rules import Dtypes, NotInPlace, dtypes, is_scalar, is_tile
from pypto_ir.dialects.tile.scratch import Need, Scratch
from pypto_ir.dialects.tile.streaming import KeepsTails, RowMajor, SameOrder, WritesBehindReads, is_column, tail_columns
from pypto_ir.dialects.types import tile_spec
from pypto_ir.target import DType, Pipe, Space

_BITWISE = of_width(INTEGERS, 8, 16, 32)
SIGNED = dtypes("fp16 fp32 int16 int32")
"""The dtypes that most arithmetic ops take on the A2/A3."""
SIGNED_ON_A2A3 = Dtypes("out", SIGNED, on=ON_A2A3)


def streams(*inputs: str) -> tuple[Rule, ...]:
    """Return the rules of an op that walks `out` and these inputs together, row by row."""
    return RowMajor(("out", *inputs)), SameOrder("out", inputs), WritesBehindReads(inputs)


def streams_unchecked(*inputs: str) -> tuple[Rule, ...]:
    """Return the rules of `streams`, but only warn of other layouts, which work if the tiles are whole."""
    return RowMajor(("out", *inputs), warns=True), *streams(*inputs)[1:]


_BITWISE_RULES = (*streams("lhs", "rhs"), NotInPlace("out", ("lhs",), on=ON_A2A3, when=is_scalar("rhs")))
_BINARY_RULES = (
    RowMajor(("out", "lhs", "rhs"), when=is_tile("rhs")),
    RowMajor(("out", "lhs"), when=is_scalar("rhs"), warns=True),
    *streams("lhs", "rhs")[1:],
)
_SHIFT_RULES = (
    *_BINARY_RULES,
    Dtypes("out", _BITWISE, on=ON_A2A3, when=is_tile("rhs")),
    Dtypes("out", of_width(INTEGERS, 16, 32), on=ON_A2A3, when=is_scalar("rhs")),
)


class ElementwiseOp(Instruction):
    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = NUMBERS
    IN_PLACE: ClassVar[bool] = True
    """Whether the compiler may give `out` the address of an input, where no rule forbids that."""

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
        if any(isinstance(rule, NotInPlace) and (rule.when is None or rule.when.holds(self)) for rule in self.RULES):
            return ()
        return [value for _, value in inputs if value.type == self.out.type]

    def takes_columns(self) -> bool:
        """Tell whether all its data are `[n, 1]` columns, which lie in memory as `[1, n]` rows do."""
        return all(is_column(tile_spec(it)) for param, it in self.memory_operands() if param.role is not Role.SCRATCH)

    def effects(self) -> Sequence[Effect]:
        shape = tile_spec(self.out).shape
        return [
            Effect(value, param.role) if param.role is Role.SCRATCH else covering(value, param.role, *shape)
            for param, value in self.memory_operands()
        ]


class UnaryOp(ElementwiseOp):
    RULES = streams("src")

    src = tile(Role.READ, Space.Vec)


class BinaryOp(ElementwiseOp):
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec, or_scalar=True, doc="A scalar is first converted to the tiles' dtype.")


@declare
class AddOp(BinaryOp):
    """`out = lhs + rhs`."""

    name = "tile.add"
    SPELLINGS = {"add": {}, "adds": {}}
    RULES = (*_BINARY_RULES, SIGNED_ON_A2A3)


@declare
class SubOp(BinaryOp):
    """`out = lhs - rhs`."""

    name = "tile.sub"
    SPELLINGS = {"sub": {}, "subs": {}}
    RULES = (*_BINARY_RULES, SIGNED_ON_A2A3)


@declare
class MulOp(BinaryOp):
    """`out = lhs * rhs`."""

    name = "tile.mul"
    SPELLINGS = {"mul": {}, "muls": {}}
    RULES = (*_BINARY_RULES, SIGNED_ON_A2A3)
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8)


@declare
class DivOp(BinaryOp):
    """`out = lhs / rhs`. Integers round toward zero."""

    name = "tile.div"
    SPELLINGS = {"div": {}, "divs": {}}
    RULES = (*_BINARY_RULES, Dtypes("out", FLOATS, on=ON_A2A3, when=is_tile("rhs")), SIGNED_ON_A2A3)
    DTYPES = without(NUMBERS, DType.INT8, DType.UINT8, DType.BF16)


@declare
class MaximumOp(BinaryOp):
    """`out = max(lhs, rhs)`."""

    name = "tile.maximum"
    SPELLINGS = {"maximum": {}, "maxs": {}}
    RULES = (*_BINARY_RULES, SIGNED_ON_A2A3)


@declare
class MinimumOp(BinaryOp):
    """`out = min(lhs, rhs)`."""

    name = "tile.minimum"
    SPELLINGS = {"minimum": {}, "mins": {}}
    RULES = (*_BINARY_RULES, SIGNED_ON_A2A3)


@declare
class AndOp(BinaryOp):
    """`out = lhs & rhs`."""

    name = "tile.and"
    SPELLINGS = {"and_": {}, "ands": {}}
    RULES = _BITWISE_RULES
    DTYPES = _BITWISE


@declare
class OrOp(BinaryOp):
    """`out = lhs | rhs`."""

    name = "tile.or"
    SPELLINGS = {"or_": {}, "ors": {}}
    RULES = _BITWISE_RULES
    DTYPES = _BITWISE


@declare
class XorOp(BinaryOp):
    """`out = lhs ^ rhs`."""

    name = "tile.xor"
    SPELLINGS = {"xor": {}, "xors": {}}
    RULES = (
        *_BITWISE_RULES,
        NotInPlace("tmp", ("out", "lhs", "rhs"), on=ON_A2A3),
        SameDtype(("out", "tmp"), on=ON_A2A3),
        Scratch("out", lambda dtype, rows, cols: Need(rows, cols, dtype), "the valid region of `out`", on=ON_A2A3),
    )
    DTYPES = _BITWISE

    tmp = tile(Role.SCRATCH, Space.Vec)


@declare
class ShlOp(BinaryOp):
    """`out = lhs << rhs`, for counts from 0 to below the dtype's width."""

    name = "tile.shl"
    SPELLINGS = {"shl": {}, "shls": {}}
    RULES = _SHIFT_RULES
    DTYPES = INTEGERS


@declare
class ShrOp(BinaryOp):
    """`out = lhs >> rhs`, for counts from 0 to below the dtype's width. A signed value keeps its sign."""

    name = "tile.shr"
    SPELLINGS = {"shr": {}, "shrs": {}}
    RULES = _SHIFT_RULES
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
    RULES = (*streams("src"), Dtypes("out", FLOATS, on=ON_A2A3))
    DTYPES = (DType.INT8, DType.INT16, DType.INT32, *FLOATS)


@declare
class NegOp(UnaryOp):
    """`out = -src`."""

    name = "tile.neg"
    SPELLINGS = {"neg": {}}
    RULES = (*streams_unchecked("src"), SIGNED_ON_A2A3)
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
    RULES = (*streams_unchecked("src"), NotInPlace("out", ("src",), on=ON_A2A3))
    DTYPES = FLOATS


@declare
class CastOp(UnaryOp):
    """`out = src` in `out`'s dtype. From fp32 to fp32, it rounds to a whole number.

    A value out of range wraps from fp16 to int8, uint8 or int16, from fp32 or int32 to int16, and from int64 to int32.
    Every other pair saturates, floats too.

    `CAST_NONE` truncates a float to an integer, and otherwise rounds to nearest even. So does `CAST_ODD`, except from
    fp32 to fp16. A cast to hf8 is always `CAST_ROUND`.
    """

    name = "tile.cast"
    SPELLINGS = {"cast": {"saturate": None}}
    RULES = (
        *cast_rules("src"),
        RowMajor(("out", "src"), warns=True),
        WritesBehindReads(("src",)),
        KeepsTails(on=ON_A2A3),
    )
    DTYPES = ()

    mode = option(RoundMode, RoundMode.CAST_ROUND)
    saturate = option(
        bool, None, doc="Overrides the pair's own choice. Overflow of a pair that cannot wrap is unsettled."
    )

    def check(self) -> None:
        """Check nothing here: the legal pairs of dtypes depend on the target, so they are in `RULES`."""

    def replaceable_inputs(self) -> Sequence[SSAValue]:
        src, out = tile_spec(self.src), tile_spec(self.out)
        if out.dtype.width > src.dtype.width or (out.shape, out.layout) != (src.shape, src.layout):
            return []
        if out.dtype.width == src.dtype.width or out.rows == 1:
            return [self.src]
        resizes = (use.operation for use in self.out.uses if isinstance(use.operation, SetValidShapeOp))
        for cols in (out.initial_valid[1], *(folded(it.shape[1]) for it in resizes)):
            widths = [cols] if isinstance(cols, int) else range(out.cols + 1)
            if any(tail_columns(src.dtype, it) for it in widths):
                return []
        return [self.src]
