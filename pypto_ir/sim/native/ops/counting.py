"""Sequences, ranks and histograms."""

from pypto_ir.dialects.vf import counting as vf
from pypto_ir.dialects.vf.modes import HistType, IndexOrder
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, lane_bytes, lane_count
from pypto_ir.sim.llvm.builder import F32, I8, I16, I64, Value, constants, like, vector, zero
from pypto_ir.sim.native.lowering import Lowering, lowers
from pypto_ir.sim.native.ops.arithmetic import add
from pypto_ir.sim.native.registers import MASK

_BINS = 128


def _running_sums(e: Lowering, values: Value) -> Value:
    count, distance = values.type.count, 1
    while distance < count:
        values = e.add(values, e.shuffle(values, [count] * distance + [*range(count - distance)]))
        distance *= 2
    return values


@lowers(vf.ArangeOp)
def arange(e: Lowering, op: vf.ArangeOp) -> Value:
    places = range(lane_count(op.dtype))
    steps = constants(I16, places if op.index_order is IndexOrder.INCREASE_ORDER else reversed(places))
    steps = e.uitofp(steps, like(steps, F32)) if op.dtype.is_float() else e.resize(steps, op.dtype.width)
    return e.encode(add(e, e.numbers(op.start, op.dtype), steps, op.dtype), op.dtype)


@lowers(vf.UnsqueezeOp)
def unsqueeze(e: Lowering, op: vf.UnsqueezeOp) -> Value:
    width = lane_bytes(op.dtype)
    ones = e.resize(e.active(op.preg, width), 8)
    return e.resize(e.sub(_running_sums(e, ones), ones), 8 * width)


@lowers(vf.HistogramsOp)
def histograms(e: Lowering, op: vf.HistogramsOp) -> Value:
    table = vector(I16, 2 * _BINS)
    counts, values, active = e.spill(zero(table)), e.spill(e.bitcast(e[op.src], MASK)), e.spill(e[op.preg])
    with e.counting(REGISTER_BYTES) as lane:
        value, step = (e.read(e.offset(source, lane), I8) for source in (values, active))
        cell = e.offset(counts, e.op("mul", e.zext(value, I64), 2))
        e.write(cell, e.add(e.read(cell, I16), e.zext(step, I16)))
    found = e.read(counts, table)
    if op.hist_type is HistType.ACCUMULATE:
        found = _running_sums(e, found)
    first = op.bin_type.value * _BINS
    return e.add(e.lanes(e[op.target], 16), e.shuffle(found, range(first, first + _BINS)))
