"""The matrix products.

The cube unit lays out Left and Acc by the number of rows that it multiplies. So a product always runs over all the
declared rows, and the valid rows only say which of them count. An accumulator then has one layout, however it is
narrowed, merged or added to.
"""

from __future__ import annotations

import ast

from xdsl.ir import SSAValue

from pypto_ir.dialects.tile import descriptors, matmul
from pypto_ir.dialects.tile.filling import FillPadOp
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.placement import FACTORS, Part, Sum, dtype_of, shape_of, space_of
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Value
from pypto_ir.target import DType, Space


def _staged(tr: InCoreTranslator, lhs: Value, rhs: Value, a_trans: Value, b_trans: Value) -> tuple[Value, Value]:
    """Return the factors, each in Mat or already in the memory that the cube unit reads."""
    left, right = shape_of(lhs), shape_of(rhs)
    if a_trans is not False or b_trans is not False:
        raise Refusal("a_trans and b_trans are for tensors; transpose a tile with pl.tile.transpose_view")
    if left[1] != right[0]:
        raise Refusal(f"{list(left)} and {list(right)} cannot be multiplied; give them one inner size")
    return tr.tiles.staged(lhs, Space.Left), tr.tiles.staged(rhs, Space.Right)


def _extent(tr: InCoreTranslator, lhs: Value, rhs: Value) -> tuple[Value, Value]:
    return tr.tiles.valid_of(lhs)[0], tr.tiles.valid_of(rhs)[1]


def _depth(tr: InCoreTranslator, lhs: Value, rhs: Value) -> Value:
    """Return how far along K both factors are valid."""
    left, right = tr.tiles.valid_of(lhs)[1], tr.tiles.valid_of(rhs)[0]
    return left if right in (left, shape_of(lhs)[1]) else tr.binary("min", left, right)


def _factors(tr: InCoreTranslator, lhs: Value, rhs: Value, cols: Value) -> dict[str, SSAValue]:
    """Move staged factors to Left and Right."""
    (rows, whole), depth = shape_of(lhs), _depth(tr, lhs, rhs)
    if depth != whole and any(space_of(it) in FACTORS for it in (lhs, rhs)):
        tr.tiles.defer_moves()
    left, right = tr.tiles.fed(lhs, Space.Left, (rows, depth)), tr.tiles.fed(rhs, Space.Right, (depth, cols))
    return {"lhs_tile": left, "rhs_tile": right}


def _product(tr: InCoreTranslator, lhs: Value, rhs: Value, bias: Value = None, out_dtype: Value = None) -> Value:
    dtype = DType.INT32 if dtype_of(lhs).is_int() else DType.FP32
    if out_dtype not in (None, dtype):
        raise Refusal(f"tiles of {dtype_of(lhs)} accumulate in {dtype}; drop `out_dtype`, and pl.cast the result")
    shape, (rows, cols) = (shape_of(lhs)[0], shape_of(rhs)[1]), _extent(tr, lhs, rhs)
    out = tr.tiles.new(shape, dtype, Space.Acc, (shape[0], cols))
    with tr.tiles.unless_empty(rows, cols):
        factors = _factors(tr, lhs, rhs, cols)
        extra = {} if bias is None else {"bias_tile": tr.tiles.in_space(bias, Space.Bias)}
        tr.tiles.emit(matmul.MatmulOp, dst_tile=out, **factors, **extra)
    return tr.tiles.with_valid(out, (rows, cols))


@INCORE("matmul")
def product(
    tr: InCoreTranslator,
    lhs: Value,
    rhs: Value,
    out_dtype: Value = None,
    a_trans: Value = False,
    b_trans: Value = False,
) -> Value:
    return _product(tr, *_staged(tr, lhs, rhs, a_trans, b_trans), out_dtype=out_dtype)


@INCORE("matmul_bias")
def matmul_bias(tr: InCoreTranslator, lhs: Value, rhs: Value, bias: Value) -> Value:
    return _product(tr, *_staged(tr, lhs, rhs, False, False), tr.tiles.staged(bias, Space.Bias))


def _zero_padded(tr: InCoreTranslator, lhs: Value, needed: Value) -> Value:
    """Return the staged `lhs` with zeros past its valid rows, if it has fewer than `needed`."""
    seen: SSAValue = lhs.parts[0] if isinstance(lhs, Part) else lhs
    whole = tr.tiles.transposed.get(seen, seen)
    if not isinstance(whole.owner, descriptors.MakeTileOp):  # its padding may be another value's data
        lhs = whole = tr.tiles.in_space(tr.tiles.in_vec(lhs), Space.Mat)
    with tr.tiles.unless_empty(tr.binary(ast.Sub, needed, tr.tiles.valid_of(lhs)[0])):
        tr.tiles.emit(FillPadOp, out=whole, src=whole)
    return lhs


@INCORE("matmul_acc")
def matmul_acc(
    tr: InCoreTranslator,
    acc: Value,
    lhs: Value,
    rhs: Value,
    a_trans: Value = False,
    b_trans: Value = False,
    init_cond: Value = False,
) -> Value:
    """Add a product to `acc`, in its buffer. Where `init_cond` holds, the product replaces its data and valid shape."""
    (lhs, rhs), total = _staged(tr, lhs, rhs, a_trans, b_trans), tr.tiles.in_space(acc, Space.Acc)
    if shape_of(total) != (shape := (shape_of(lhs)[0], shape_of(rhs)[1])):
        raise Refusal(f"the accumulator is {list(shape_of(total))} and the product {list(shape)}; give them one shape")
    starts, held, (rows, cols) = tr.truth(init_cond), tr.tiles.valid_of(total), _extent(tr, lhs, rhs)
    if is_padded := tr.builder.location in tr.tiles.choices.padded and rows != shape[0]:
        lhs = _zero_padded(tr, lhs, held[0])
    out = tr.tiles.with_valid(total, (shape[0], cols))

    def start() -> bool:
        return bool(tr.tiles.emit(matmul.MatmulOp, dst_tile=out, **factors))

    def add() -> bool:
        with tr.tiles.unless_empty(_depth(tr, lhs, rhs)):
            if is_padded and not dtype_of(lhs).is_int():  # zero times an infinity is not zero
                return bool(tr.tiles.emit(matmul.MatmulAccRowsOp, dst_tile=out, acc_tile=out, rows=rows, **factors))
            return bool(tr.tiles.emit(matmul.MatmulAccOp, dst_tile=out, acc_tile=out, **factors))

    with tr.tiles.unless_empty(rows, cols):
        factors = _factors(tr, lhs, rhs, cols)
        if isinstance(starts, bool):
            (start if starts else add)()
        else:
            tr.branch(starts.ssa, start, add, lambda _: True)

    def size_after(new: Value, old: Value) -> Value:
        if starts is True or new == old or total in tr.tiles.blanks:
            return new
        return old if isinstance(starts, bool) else tr.ternary(starts, lambda: new, lambda: old)

    result = tr.tiles.limited(tr.tiles.view(total), tuple(map(size_after, (rows, cols), held)))
    tr.tiles.sums[result] = Sum(total, rows, starts, tr.builder.location)
    return result
