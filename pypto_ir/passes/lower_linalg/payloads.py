"""Translates the scalar ops in the body of a `linalg` op into ops on tiles."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.value import compute, data
from pypto_ir.dialects.value.types import flat_shape, is_value, value_spec, value_type
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.target import DType

DTYPES: dict[Attribute, DType] = {f32: DType.FP32, f16: DType.FP16, bf16: DType.BF16, i32: DType.INT32, i8: DType.INT8}
BINARY = {
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    **{f"arith.{name}{kind}": f"{name}imum" for name in ("max", "min") for kind in ("imumf", "numf", "si")},
    "arith.divf": "div",
}
_UNARY = {"arith.negf": "neg", "math.absf": "abs", **{f"math.{name}": name for name in ("exp", "log", "sqrt", "rsqrt")}}
_CASTS = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.sitofp"), RoundMode.CAST_RINT),
    "arith.fptosi": RoundMode.CAST_TRUNC,
}


def is_supported(op: Operation) -> bool:
    return op.name in BINARY | _UNARY | _CASTS or isinstance(op, arith.ConstantOp)


def dtype_for(op: Operation, kind: Attribute) -> DType:
    if kind not in DTYPES:
        raise refuse(op, f"elements of {kind} are not supported; use {', '.join(map(str, DTYPES))}")
    return DTYPES[kind]


def stretched(e: Emitter, value: SSAValue, like: SSAValue, dtype: DType) -> SSAValue:
    """Repeat a scalar, a row or a column over the shape and the valid shape of `like`."""
    shape = flat_shape(like)
    if not is_value(value):
        if value_spec(like).dtype is not dtype:
            valid = [e.emit(data.ValidDimOp, source=like, axis=axis).result for axis in (0, 1)]
            like = blank(e, shape, dtype, valid)
        return e.emit(data.FullOp, scalar=value, like=like).result
    if flat_shape(value) == (1, 1) != shape:
        return stretched(e, e.emit(data.ReadOp, source=value, offset=0).result, like, dtype)
    if flat_shape(value) == shape:
        return value
    return e.emit(compute.BroadcastOp, like=like, line=value, dim=int(flat_shape(value)[0] != shape[0])).result


def blank(e: Emitter, shape: Sequence[int], dtype: DType, valid: Sequence[int | SSAValue]) -> SSAValue:
    return e.emit(data.SetValidOp, source=e.emit(data.EmptyOp, value_type(shape, dtype)).result, valid=valid).result


def combined(e: Emitter, kind: str, lhs: SSAValue, rhs: SSAValue, like: SSAValue, dtype: DType) -> SSAValue:
    def is_whole(value: SSAValue) -> bool:
        return is_value(value) and flat_shape(value) == flat_shape(like)

    if kind not in ("sub", "div") and not is_whole(lhs):
        lhs, rhs = rhs, lhs
    lhs = stretched(e, lhs, like, dtype)
    if is_value(rhs) and not is_whole(rhs) and flat_shape(rhs) != (1, 1):
        dim = int(flat_shape(rhs)[0] != flat_shape(like)[0])
        return e.emit(compute.ExpandOp, kind=kind.removesuffix("imum"), source=lhs, line=rhs, dim=dim).result
    return e.emit(
        compute.BinaryOp, kind=kind, lhs=lhs, rhs=stretched(e, rhs, like, dtype) if is_value(rhs) else rhs
    ).result


def on_tiles(e: Emitter, op: Operation, operands: Sequence[SSAValue], like: SSAValue) -> SSAValue:
    """Apply a scalar op to tiles, rows, columns or scalars. The result has the shape of `like`."""
    dtype = dtype_for(op, op.operands[0].type)
    if op.name in BINARY:
        return combined(e, BINARY[op.name], operands[0], operands[1], like, dtype)
    source = stretched(e, operands[0], like, dtype)
    if op.name in _UNARY:
        return e.emit(compute.UnaryOp, kind=_UNARY[op.name], source=source).result
    kind = value_type(flat_shape(like), dtype_for(op, op.results[0].type))
    return e.emit(compute.CastOp, kind, source=source, mode=_CASTS[op.name]).result
