"""Fused multiply-adds, carries and double-width products."""

from pypto_ir.dialects.vf import wide as vf
from pypto_ir.dialects.vf.modes import MergeMode
from pypto_ir.dialects.vf.registers import element_of
from pypto_ir.sim.llvm.builder import F32, F64, Value, bit_width, element_type, like
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.target import DType


def _made_odd(e: Lowering, nearest: Value, error: Value) -> Value:
    """Of the two neighbours of `nearest + error`, the one with an odd last bit. A second rounding is then correct."""
    bits = e.lanes(nearest, bit_width(element_type(nearest.type)))
    is_negative = e.compare(bits, "<", 0)
    below, above = e.compare(error, "<", 0), e.compare(error, ">", 0)
    towards_zero = e.add(bits, e.sext(e.select(is_negative, above, below), bits.type))
    return e.bitcast(e.or_(towards_zero, e.zext(e.or_(below, above), bits.type)), nearest.type)


def _fused(e: Lowering, a: Value, b: Value, c: Value, dtype: DType) -> Value:
    """`a * b + c` with one rounding. `llvm.fma` would call a library on a CPU that lacks it."""
    a, b, c = (e.fpext(number, like(number, F64)) for number in (a, b, c))
    product = e.fmul(a, b)
    total = e.fadd(product, c)
    share = e.fsub(total, product)
    total = _made_odd(e, total, e.fadd(e.fsub(product, e.fsub(total, share)), e.fsub(c, share)))
    single = e.fptrunc(total, like(total, F32))
    return single if dtype is DType.FP32 else _made_odd(e, single, e.fsub(total, e.fpext(single, total.type)))


@lowers(vf.MultiplyAddOp)
def multiply_add(e: Lowering, op: vf.MultiplyAddOp) -> Value:
    dtype = element_of(op.src0)
    sources = (op.src0, op.src1, op.target) if isinstance(op, vf.MulAddDstOp) else (op.target, op.src0, op.src1)
    a, b, c = (e.numbers(source, dtype) for source in sources)
    result = _fused(e, a, b, c, dtype) if dtype.is_float() else e.add(e.mul(a, b), c)
    return e.masked(e.encode(result, dtype), op.preg, op.target if op.mode is MergeMode.MERGING else None)


@lowers(vf.MullOp)
def long_product(e: Lowering, op: vf.MullOp) -> tuple[Value, ...]:
    product = e.mul(*(e.resize(e[source], 64, element_of(source).is_signed()) for source in (op.src0, op.src1)))
    return tuple(e.masked(e.resize(word, 32), op.preg) for word in (product, e.op("lshr", product, 32)))


@lowers(vf.CarryOp)
def add_with_carry(e: Lowering, op: vf.CarryOp) -> tuple[Value, ...]:
    second = e[op.src1] if isinstance(op, vf.AddcOp) else e.op("xor", e[op.src1], -1)
    a, b, carry = (e.resize(term, 64) for term in (e[op.src0], second, e.active(op.carry_src, 4)))
    total = e.add(e.add(a, b), carry)
    return tuple(e.masked(e.resize(word, 32), op.preg) for word in (e.op("lshr", total, 32), total))
