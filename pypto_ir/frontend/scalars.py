"""Run-time scalar arithmetic: the promotion rules, C's division, and conversions."""

from __future__ import annotations

import ast
import math

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerType, bf16, f16, f32, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.types import INDEX, scalar_type
from pypto_ir.frontend.builder import Builder, signed_64
from pypto_ir.frontend.values import Refusal, Scalar, Value, describe
from pypto_ir.target import DType

BOOL, INT64, UINT64, FP32 = DType.BOOL, DType.INT64, DType.UINT64, DType.FP32
_FLOATS: dict[Attribute, DType] = {f16: DType.FP16, bf16: DType.BF16, f32: FP32}
_FLOAT_DTYPES = frozenset(_FLOATS.values())

# The signed and the unsigned op. "min" and "max" are operators here too.
_INTEGER_OPS: dict[object, tuple[type[Operation], ...]] = {
    ast.Add: (arith.AddiOp,),
    ast.Sub: (arith.SubiOp,),
    ast.Mult: (arith.MuliOp,),
    ast.FloorDiv: (arith.DivSIOp, arith.DivUIOp),
    ast.Mod: (arith.RemSIOp, arith.RemUIOp),
    ast.BitAnd: (arith.AndIOp,),
    ast.BitOr: (arith.OrIOp,),
    ast.BitXor: (arith.XOrIOp,),
    ast.LShift: (arith.ShLIOp,),
    ast.RShift: (arith.ShRSIOp, arith.ShRUIOp),
    "min": (arith.MinSIOp, arith.MinUIOp),
    "max": (arith.MaxSIOp, arith.MaxUIOp),
}
_FLOAT_OPS: dict[object, type[Operation]] = {
    ast.Add: arith.AddfOp,
    ast.Sub: arith.SubfOp,
    ast.Mult: arith.MulfOp,
    ast.Div: arith.DivfOp,
    "min": arith.MinimumfOp,
    "max": arith.MaximumfOp,
}
_RIGHT_IDENTITY: dict[object, int] = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.FloorDiv: 1}
_LEFT_IDENTITY: dict[object, int] = {ast.Add: 0, ast.Mult: 1}
# The signed, the unsigned and the float predicate.
_PREDICATES: dict[object, tuple[str, str, str]] = {
    ast.Eq: ("eq", "eq", "oeq"),
    ast.NotEq: ("ne", "ne", "une"),
    ast.Lt: ("slt", "ult", "olt"),
    ast.LtE: ("sle", "ule", "ole"),
    ast.Gt: ("sgt", "ugt", "ogt"),
    ast.GtE: ("sge", "uge", "oge"),
}


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | int | float)


def is_float(dtype: DType) -> bool:
    return dtype in _FLOAT_DTYPES


def dtype_of(value: Value) -> DType:
    if isinstance(value, Scalar):
        return value.dtype
    if isinstance(value, int):
        return BOOL if isinstance(value, bool) else INT64
    if isinstance(value, float):
        return FP32
    raise Refusal(f"a scalar is needed here, not {describe(value)}; pass a number")


def ir_type(dtype: DType) -> Attribute:
    kind = i1 if dtype is BOOL else scalar_type(dtype)
    if kind is None:
        raise Refusal(f"{dtype} is only a storage type; use an integer type, DT_FP16, DT_BF16 or DT_FP32 for a scalar")
    return kind


def promote(left: DType, right: DType) -> DType:
    """Return the common type: the wider of two integers or two floats, the left on a tie, and FP32 for a mix."""
    left, right = INT64 if left is BOOL else left, INT64 if right is BOOL else right
    if is_float(left) != is_float(right):
        return FP32
    return right if right.width > left.width else left


def wrap_result(ssa: SSAValue) -> Value:
    """Wrap an op's result as a front-end value."""
    kind = ssa.type
    if isinstance(kind, IndexType):
        return Scalar(ssa, INT64)
    if isinstance(kind, IntegerType) and kind == i1:
        return Scalar(ssa, BOOL)
    return Scalar(ssa, _FLOATS[kind]) if kind in _FLOATS else ssa


def to_index(builder: Builder, value: Value) -> Index:
    if isinstance(value, Scalar) and not is_float(value.dtype):
        return convert(builder, value, INT64).ssa if value.known is None else signed_64(int(value.known))
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return signed_64(int(value))
    raise Refusal(f"an integer is needed here, not {describe(value)}; pass an integer")


def from_index(index: Index) -> Value:
    return index if isinstance(index, int) else Scalar(index, INT64)


def to_operand(builder: Builder, value: Value) -> SSAValue:
    """Return a scalar as an instruction's operand: an `index` or a float."""
    dtype = dtype_of(value)
    return convert(builder, value, INT64 if dtype is BOOL else dtype).ssa


def _emit(builder: Builder, op: type[Operation], kind: Attribute, *operands: SSAValue) -> SSAValue:
    return builder.emit(op.create(operands=operands, result_types=[kind])).results[0]


def _wrapped(builder: Builder, ssa: SSAValue, dtype: DType) -> Scalar:
    """Cut an `index` to the range of a narrower type."""
    if dtype.width < 64 and dtype.is_unsigned():
        ssa = _emit(builder, arith.AndIOp, INDEX, ssa, builder.index(2**dtype.width - 1))
    elif dtype.width < 64:
        shift = builder.index(64 - dtype.width)
        ssa = _emit(builder, arith.ShRSIOp, INDEX, _emit(builder, arith.ShLIOp, INDEX, ssa, shift), shift)
    return Scalar(ssa, dtype)


def _typed_constant(builder: Builder, number: float, dtype: DType) -> Scalar:
    kind = ir_type(dtype)
    if is_float(dtype):
        ssa = builder.constant(number, kind)
        rounded = ssa.owner
        assert isinstance(rounded, arith.ConstantOp) and isinstance(rounded.value, FloatAttr)
        return Scalar(ssa, dtype, rounded.value.value.data)
    if dtype is BOOL:
        return Scalar(builder.constant(bool(number), kind), dtype, bool(number))
    if isinstance(number, float) and not math.isfinite(number):
        raise Refusal(f"{number} is not a value of {dtype}; use a finite number")
    lowest = -(2 ** (dtype.width - 1)) if dtype.is_signed() else 0
    whole = (signed_64(int(number)) - lowest) % 2**dtype.width + lowest
    return Scalar(builder.index(signed_64(whole)), dtype, whole)


def convert(builder: Builder, value: Value, dtype: DType) -> Scalar:
    """Convert as a C cast does."""
    source = dtype_of(value)
    if not isinstance(value, Scalar):
        return _typed_constant(builder, value, dtype)
    if source is dtype:
        return value
    if value.known is not None:
        return _typed_constant(builder, value.known, dtype)
    ssa, kind = value.ssa, ir_type(dtype)
    if dtype is BOOL:
        return compare(builder, ast.NotEq, value, _typed_constant(builder, 0, source))
    if source is BOOL:
        one, zero = builder.constant(1, kind), builder.constant(0, kind)
        return Scalar(_emit(builder, arith.SelectOp, kind, ssa, one, zero), dtype)
    if is_float(source) and source is not FP32:
        ssa = _emit(builder, arith.ExtFOp, f32, ssa)
    if is_float(dtype):
        if not is_float(source):
            to_float = arith.UIToFPOp if source is UINT64 else arith.SIToFPOp
            ssa = _emit(builder, to_float, f32, _emit(builder, arith.IndexCastOp, i64, ssa))
        return Scalar(ssa if dtype is FP32 else _emit(builder, arith.TruncFOp, kind, ssa), dtype)
    if is_float(source):
        ssa = _emit(builder, arith.IndexCastOp, INDEX, _emit(builder, arith.FPToSIOp, i64, ssa))
    elif source.width < dtype.width and (source.is_unsigned() or dtype.is_signed()):
        return Scalar(ssa, dtype)
    return _wrapped(builder, ssa, dtype)


def binary(builder: Builder, operator: object, left: Value, right: Value) -> Scalar:
    """Emit a binary op on scalars. `operator` is a class of `ast.operator`, "min" or "max"."""
    dtypes = dtype_of(left), dtype_of(right)
    if dtypes == (BOOL, BOOL) and operator in (ast.BitAnd, ast.BitOr, ast.BitXor):
        operands = (convert(builder, side, BOOL).ssa for side in (left, right))
        return Scalar(_emit(builder, _INTEGER_OPS[operator][0], i1, *operands), BOOL)
    if operator not in _INTEGER_OPS and operator is not ast.Div:
        raise Refusal("`**` and `@` do not work on run-time scalars; multiply, or shift with `<<`")
    dtype = promote(*dtypes)
    if operator is ast.Div and not is_float(dtype):
        dtype = FP32
    a, b = convert(builder, left, dtype), convert(builder, right, dtype)
    if is_float(dtype):
        return _float_binary(builder, operator, a, b)
    if b.known is not None and b.known == _RIGHT_IDENTITY.get(operator):
        return a
    if a.known is not None and a.known == _LEFT_IDENTITY.get(operator):
        return b
    ssa = _emit(builder, _INTEGER_OPS[operator][-1 if dtype is UINT64 else 0], INDEX, a.ssa, b.ssa)
    overflows = operator in (ast.Add, ast.Sub, ast.Mult, ast.LShift)
    return _wrapped(builder, ssa, dtype) if overflows else Scalar(ssa, dtype)


def _float_binary(builder: Builder, operator: object, a: Scalar, b: Scalar) -> Scalar:
    if operator in _FLOAT_OPS:
        return Scalar(_emit(builder, _FLOAT_OPS[operator], a.ssa.type, a.ssa, b.ssa), a.dtype)
    if operator not in (ast.FloorDiv, ast.Mod):
        raise Refusal(f"bit operations take integers, not {a.dtype}; convert with pl.astype first")
    quotient = convert(builder, convert(builder, _float_binary(builder, ast.Div, a, b), INT64), a.dtype)
    return quotient if operator is ast.FloorDiv else binary(builder, ast.Sub, a, binary(builder, ast.Mult, quotient, b))


def compare(builder: Builder, operator: object, left: Value, right: Value) -> Scalar:
    dtype = promote(dtype_of(left), dtype_of(right))
    a, b = convert(builder, left, dtype).ssa, convert(builder, right, dtype).ssa
    signed, unsigned, floating = _PREDICATES[operator]
    if is_float(dtype):
        return Scalar(builder.emit(arith.CmpfOp(a, b, floating)).result, BOOL)
    return Scalar(builder.emit(arith.CmpiOp(a, b, unsigned if dtype is UINT64 else signed)).result, BOOL)


def unary(builder: Builder, operator: type[ast.unaryop], value: Value) -> Scalar:
    if operator is ast.Not:
        return binary(builder, ast.BitXor, convert(builder, value, BOOL), True)
    dtype = promote(dtype_of(value), dtype_of(value))
    operand = convert(builder, value, dtype)
    if operator is ast.UAdd:
        return operand
    if operator is ast.Invert:
        return binary(builder, ast.BitXor, operand, convert(builder, -1, dtype))
    if is_float(dtype):
        return Scalar(builder.emit(arith.NegfOp(operand.ssa)).result, dtype)
    return binary(builder, ast.Sub, convert(builder, 0, dtype), operand)
