"""The matrix products."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.compute import MatmulOp
from pypto_ir.dialects.value.types import flat_shape, value_spec
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Value, constant
from pypto_ir.target import DType, Space


def _factor(tr: InCoreTranslator, tile: SSAValue, is_transposed: Value) -> SSAValue:
    if not constant(is_transposed, "each of a_trans and b_trans"):
        return tile
    return tr.tile(data.TransposeOp, source=tr.tile(data.MoveOp, source=tile, memory=Space.Mat))


def _batch(tile: SSAValue) -> tuple[int, ...]:
    leading = value_spec(tile).shape[:-2]
    return leading if math.prod(leading) > 1 else ()


def _entry(tr: InCoreTranslator, tile: SSAValue, number: int) -> SSAValue:
    """Return one matrix of a batch. A tile that is no batch serves every entry."""
    if not _batch(tile):
        return tile
    rows, cols = value_spec(tile).shape[-2:]
    part: SSAValue = tr.apply("slice", tr.reshaped(tile, flat_shape(tile)), (rows, cols), (number * rows, 0))
    return part


def _product(tr: InCoreTranslator, lhs: Value, rhs: Value, a_trans: Value, b_trans: Value, **more: Value) -> SSAValue:
    lhs, rhs = tr.as_tile(lhs), tr.as_tile(rhs)
    batch = _batch(lhs) or _batch(rhs)
    result: Value
    if not _batch(rhs) and not (batch and a_trans):  # the rows of a batch of left factors merge
        result = tr.tile(MatmulOp, lhs=_factor(tr, lhs, a_trans), rhs=_factor(tr, rhs, b_trans), **more)
    elif more or _batch(lhs) not in ((), batch) or _batch(rhs) not in ((), batch):
        raise Refusal("a batch of products takes no accumulator or bias, and one batch size; loop over its entries")
    else:
        entries = (_entry(tr, it, number) for number in range(math.prod(batch)) for it in (lhs, rhs))
        result = None
        for number, (left, right) in enumerate(zip(entries, entries, strict=True)):
            part = _product(tr, left, right, a_trans, b_trans)
            rows, cols = flat_shape(part)
            result = result or tr.apply("create_tile", (math.prod(batch) * rows, cols), value_spec(part).dtype)
            result = tr.apply("assemble", result, part, (number * rows, 0))
    rows, cols = flat_shape(result)
    return tr.reshaped(result, (*batch, rows // math.prod(batch), cols))


@INCORE("matmul", "batch_matmul", "gemv")
def product(
    tr: InCoreTranslator,
    lhs: Value,
    rhs: Value,
    out_dtype: Value = None,
    a_trans: Value = False,
    b_trans: Value = False,
) -> Value:
    result = _product(tr, lhs, rhs, a_trans, b_trans)
    if out_dtype in (None, dtype := value_spec(result).dtype):
        return result
    if dtype is not DType.FP32 or out_dtype not in (DType.FP16, DType.BF16):
        raise Refusal(f"these tiles accumulate in {dtype}; drop `out_dtype`, and pl.cast the result")
    return tr.apply("cast", result, out_dtype, "rint")


@INCORE("matmul_bias", "gemv_bias")
def matmul_bias(tr: InCoreTranslator, lhs: Value, rhs: Value, bias: Value) -> Value:
    return _product(tr, lhs, rhs, False, False, bias=tr.as_tile(bias))


@INCORE("matmul_acc", "batch_matmul_acc", "gemv_acc")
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
    if (starts := tr.truth(init_cond)) is True:
        return _product(tr, lhs, rhs, a_trans, b_trans)
    return _product(tr, lhs, rhs, a_trans, b_trans, acc=tr.as_tile(acc), starts=starts.ssa if starts else None)
