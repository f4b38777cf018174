"""Generates the loops that convert tiles. They share their arithmetic with the register ops, in `lanes`."""

from __future__ import annotations

from llvmlite import ir

from pypto_ir.dialects.vf.modes import VFRoundMode as Mode
from pypto_ir.sim.llvm.builder import I1, I8, I64, PTR, Value, integer, vector, zero
from pypto_ir.sim.numerics import lanes
from pypto_ir.sim.numerics.formats import FLOAT_FORMATS
from pypto_ir.sim.numerics.lanes import NumberBuilder, Rules
from pypto_ir.target import DType

_LANES = 16
_NAN_CODES = {DType.FP8E4M3FN: 0x7F, DType.FP8E5M2: 0x7F, DType.HF8: 0x80}


def _to_float(e: NumberBuilder, number: Value, target: DType, rules: Rules) -> Value:
    """Unlike a register op, a tile op keeps a NaN when it saturates."""
    is_nan = e.compare(number, "!=", number)
    if target not in lanes.COMPUTED:
        codes = lanes.from_float(e, number, target, rules)
        return e.where(is_nan, _NAN_CODES[target], codes) if target in _NAN_CODES else codes
    if rules.saturates:
        largest = FLOAT_FORMATS[target].largest
        number = e.where(e.compare(number, ">", largest), largest, number)
        number = e.where(e.compare(number, "<", -largest), -largest, number)
    if rules.rounding is Mode.CAST_RINT or target is DType.FP32:
        return e.encode(number, target)
    if rules.rounding is Mode.CAST_ROUND and rules.saturates:
        # The lowest bit lifts exact ties, and only those, over the midpoint.
        return e.encode(e.bitcast(e.op("or_", e.lanes(number, 32), 1), number.type), target)
    return e.where(is_nan, e.encode(number, target), lanes.from_float(e, number, target, Rules(rules.rounding)))


def _converted(e: NumberBuilder, bits: Value, source: DType, target: DType, rules: Rules) -> Value:
    if source.is_float():
        number = lanes.to_fp32(e, bits, source)
        if target.is_float():
            return _to_float(e, number, target, rules)
        if not rules.saturates:  # an infinity has no low bits
            number = e.where(e.compare(e.intrinsic("fabs", number), "==", float("inf")), 0.0, number)
        return lanes.to_integer(e, number, target, rules)
    whole = lanes.extended(e, bits, source, target)
    if target.is_float():
        return _to_float(e, lanes.from_integer(e, whole, source, target, rules.rounding), target, rules)
    return e.resize(lanes.clamped(e, whole, source, target) if rules.saturates else whole, max(8, target.width))


def conversion_loop(source: DType, target: DType, rounding: str, saturates: bool, has_half: bool) -> str:
    """Return the IR of a function with the signature of a NumPy inner loop, for contiguous elements."""
    run = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [PTR] * 4), "run")
    entry, begin = run.append_basic_block("entry"), run.append_basic_block("begin")
    ir.IRBuilder(entry).branch(begin)
    e, rules = NumberBuilder(begin, has_half), Rules(Mode[rounding], saturates)
    widths = [max(8, dtype.width) for dtype in (source, target)]

    def convert(origin: Value, destination: Value) -> None:
        bits = e.read(origin, vector(integer(widths[0]), _LANES))
        result = _converted(e, e.op("and_", bits, 0xF) if source.width == 4 else bits, source, target, rules)
        e.write(destination, e.op("and_", result, 0xF) if target.width == 4 else result)

    def copy(destination: Value, origin: Value, nbytes: Value) -> None:
        e.call(e.module.declare_intrinsic("llvm.memcpy", [PTR, PTR, I64]), [destination, origin, nbytes, I1(0)])

    ends, count = [e.read(e.offset(run.args[0], 8 * side), PTR) for side in (0, 1)], e.read(run.args[1], I64)
    done = e.variable(I64, I64(0))
    head, whole, tail = (run.append_basic_block(name) for name in ("head", "whole", "tail"))
    e.branch(head)
    e.position_at_end(head)
    places = [e.offset(end, e.op("mul", e.load(done), width // 8)) for end, width in zip(ends, widths, strict=True)]
    left = e.sub(count, e.load(done))
    e.cbranch(e.compare(left, ">=", _LANES), whole, tail)
    e.position_at_end(whole)
    convert(*places)
    e.store(e.op("add", e.load(done), _LANES), done)
    e.branch(head)
    e.position_at_end(tail)
    with e.if_then(e.compare(left, ">", 0)):
        spare = e.spill(zero(vector(I8, 8 * _LANES)))
        copy(spare, places[0], e.op("mul", left, widths[0] // 8))
        convert(spare, spare)
        copy(places[1], spare, e.op("mul", left, widths[1] // 8))
    e.ret_void()
    return str(e.module)
