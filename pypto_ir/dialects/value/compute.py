"""The ops that compute on tiles. A `kind` is the name of the op in the `tile` dialect that does the work."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, IntegerType

from pypto_ir.dialects.declaration import declare, declared_ops, operand, operands, option, optional_operand, require
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile import elementwise, fused, reduction
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.tile.indexing import PATTERNS
from pypto_ir.dialects.tile.selection import CompareMode
from pypto_ir.dialects.tile.sorting import record_cols
from pypto_ir.dialects.types import SCALAR_TYPES
from pypto_ir.dialects.value.base import TileOp, require_same_shape, same_as, tile
from pypto_ir.dialects.value.types import ValueSpec, ValueType, flat_shape, value_spec
from pypto_ir.target import DType

_DIM = "0 for one value in each row, 1 for one in each column."


def _family(base: type[Instruction], prefix: str = "") -> dict[str, type[Instruction]]:
    members = (op for op in declared_ops(elementwise, reduction, fused) if op is not elementwise.CastOp)
    return {op.name.removeprefix("tile.").removeprefix(prefix): op for op in members if issubclass(op, base)}


class FamilyOp(TileOp):
    """An op that stands for a family of instructions."""

    KINDS: ClassVar[Mapping[str, type[Instruction]]]

    kind = option(str, keyword_only=False)

    def check(self) -> None:
        require(self.kind in self.KINDS, f"there is no kind {self.kind!r}; use one of {', '.join(self.KINDS)}")
        require(getattr(self, "dim", 0) in (0, 1), "a tile has two axes; make `dim` 0 or 1")
        super().check()


@declare
class UnaryOp(FamilyOp):
    """Apply a function such as `exp` to each valid element."""

    name = "value.unary"
    KINDS = _family(elementwise.UnaryOp)

    source = tile()

    def implied(self) -> ValueSpec:
        return same_as(self.source)


@declare
class BinaryOp(FamilyOp):
    """Apply a function such as `add` over the valid region of `lhs`."""

    name = "value.binary"
    KINDS = _family(elementwise.BinaryOp)

    lhs = tile()
    rhs = operand(ValueType, *SCALAR_TYPES)

    def implied(self) -> ValueSpec:
        require_same_shape(self.lhs, self.rhs, fix="only one row or one column broadcasts")
        return same_as(self.lhs)


@declare
class PartialOp(FamilyOp):
    """Combine two tiles where both are valid, and take the one that is valid elsewhere."""

    name = "value.partial"
    KINDS = _family(fused.PartialOp, "part")

    lhs = tile()
    rhs = tile()

    def implied(self) -> ValueSpec:
        require_same_shape(self.lhs, self.rhs, fix="give both one shape, and the smaller a valid shape")
        return same_as(self.lhs)


@declare
class ReduceOp(FamilyOp):
    """Reduce the valid part of each row or column, such as by `sum` or `argmax`."""

    name = "value.reduce"
    KINDS = _family(reduction.ReduceOp, "reduce_")

    source = tile()
    dim = option(int, doc=_DIM)

    def implied(self) -> ValueSpec:
        shape, dtype, _ = value_spec(self.source)
        finds = issubclass(self.KINDS[self.kind], reduction.FindOp)
        return ValueSpec((1, shape[-1]) if self.dim else (*(shape[:-1] or (1,)), 1), DType.INT32 if finds else dtype)


def _require_line(line: tuple[int, int], whole: tuple[int, int], dim: int) -> None:
    wanted = [1, whole[1]] if dim else [whole[0], 1]
    fits = line[dim] == wanted[dim] and (not dim or line[0] == 1)
    require(fits, f"a tile of {list(line)} does not broadcast over {list(whole)}; pass one of {wanted}")


@declare
class ExpandOp(FamilyOp):
    """Combine each row or column of `source` with one element of `line`. Of a wider `line`, the first column counts."""

    name = "value.expand"
    KINDS = _family(reduction.ExpandOp, "expand_")

    source = tile()
    line = tile()
    dim = option(int, doc=_DIM)

    def implied(self) -> ValueSpec:
        _require_line(flat_shape(self.line), flat_shape(self.source), self.dim)
        return same_as(self.source)


@declare
class BroadcastOp(TileOp):
    """Repeat the first column or row of `line`, over the shape and the valid shape of `like`."""

    name = "value.broadcast"

    like = tile()
    line = tile()
    dim = option(int, doc=_DIM)

    def implied(self) -> ValueSpec:
        require(self.dim in (0, 1), "a tile has two axes; make `dim` 0 or 1")
        if flat_shape(self.line) != flat_shape(self.like):
            _require_line(flat_shape(self.line), flat_shape(self.like), self.dim)
        return ValueSpec(value_spec(self.like).shape, value_spec(self.line).dtype)


@declare
class CastOp(TileOp):
    """Convert to the result's dtype, through other dtypes where the target has no instruction for the pair.

    From fp32 to fp32, it rounds to a whole number.
    """

    name = "value.cast"

    source = tile()
    mode = option(RoundMode, RoundMode.CAST_ROUND)
    saturate = option(bool, None, doc="As for `tile.cast`. It applies to the last cast of a chain.")

    def check(self) -> None:
        super().check()
        require_same_shape(self.source, self.result)


@declare
class SelectOp(TileOp):
    """Give `chosen` where `lhs` and `rhs` compare as `mode` says, and `otherwise` elsewhere."""

    name = "value.select"

    mode = option(CompareMode, keyword_only=False)
    lhs = tile()
    rhs = operand(ValueType, *SCALAR_TYPES)
    chosen = tile()
    otherwise = operand(ValueType, *SCALAR_TYPES)

    def implied(self) -> ValueSpec:
        require_same_shape(*self.operands)
        return same_as(self.chosen)


@declare
class GatherOp(TileOp):
    """Take the elements of `source` that `positions` names along `axis`, or by row-major offset without one."""

    name = "value.gather"

    source = tile()
    positions = tile()
    axis = option(int, None)

    def implied(self) -> ValueSpec:
        require(self.axis in (None, 0, 1), f"a tile has no axis {self.axis}; use 0 or 1")
        require(value_spec(self.positions).dtype.is_int(), "the indices are not integers; cast them to pl.INT32")
        if self.axis is not None:
            fits = flat_shape(self.positions)[1 - self.axis] <= flat_shape(self.source)[1 - self.axis]
            require(fits, "the indices reach past the tile on its other axis; give both one size there")
        return ValueSpec(value_spec(self.positions).shape, value_spec(self.source).dtype)


@declare
class GatherColumnsOp(TileOp):
    """Take every second or fourth column, as `tile.gathermask` does."""

    name = "value.gather_columns"

    source = tile()
    pattern = option(int)

    def implied(self) -> ValueSpec:
        require(self.pattern in PATTERNS, f"pattern {self.pattern} is unknown; use 1 to 7")
        (shape, dtype, _), step = value_spec(self.source), PATTERNS[self.pattern][1]
        require(shape[-1] % step == 0, f"the tile has {shape[-1]} columns; give it a multiple of {step}")
        return ValueSpec((*shape[:-1], shape[-1] // step), dtype)


@declare
class Sort32Op(TileOp):
    """Sort each run of 32 values downwards, into records of a value and its index."""

    name = "value.sort32"

    source = tile()
    positions = tile()

    def implied(self) -> ValueSpec:
        shape, dtype, _ = value_spec(self.source)
        return ValueSpec((*shape[:-1], shape[-1] * record_cols(dtype)), dtype)


@declare
class MergeOp(TileOp):
    """Merge two to four sorted lists of records, or each four runs of `block_len` columns of one."""

    name = "value.merge"

    lists = operands(ValueType)
    block_len = option(int, None)

    def implied(self) -> ValueSpec:
        counts = (2, 3, 4) if self.block_len is None else (1,)
        require(
            len(self.lists) in counts, "this merges the runs of one tile, or whole tiles; pass 2 to 4, or block_len"
        )
        return ValueSpec((1, sum(flat_shape(it)[1] for it in self.lists)), value_spec(self.lists[0]).dtype)


@declare
class MatmulOp(TileOp):
    """Give `lhs @ rhs`, plus `bias` on each row, or plus `acc`, whose buffer it takes over.

    A product is valid in the valid rows of `lhs` and columns of `rhs`. A sum keeps the valid shape of `acc`.
    """

    name = "value.matmul"

    lhs = tile()
    rhs = tile()
    acc = optional_operand(ValueType, keyword_only=True)
    bias = optional_operand(ValueType, keyword_only=True)
    starts = optional_operand(IntegerType, keyword_only=True, doc="Where it holds, the product replaces `acc`.")
    rows = optional_operand(IndexType, keyword_only=True, doc="The rows that count, of an `lhs` padded with zeros.")

    def implied(self) -> ValueSpec:
        left, right = flat_shape(self.lhs), flat_shape(self.rhs)
        require(left[1] == right[0], f"{list(left)} and {list(right)} cannot be multiplied; give them one inner size")
        shape = left[0], right[1]
        if self.acc is None:
            require(self.starts is None and self.rows is None, "`starts` and `rows` are for a sum; give `acc`")
        else:
            require(self.bias is None, "a sum takes no bias; add it to the first product")
            held = flat_shape(self.acc)
            require(
                held == shape, f"the accumulator is {list(held)} and the product {list(shape)}; give them one shape"
            )
        return ValueSpec(shape, DType.INT32 if value_spec(self.lhs).dtype.is_int() else DType.FP32)
