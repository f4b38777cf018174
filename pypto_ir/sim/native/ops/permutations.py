"""Moving lanes within and between registers. A mask is a byte for each bit, so it moves as a register does."""

from pypto_ir.dialects.vf import permutations as vf
from pypto_ir.dialects.vf.modes import PackPart, SqueezeMode
from pypto_ir.dialects.vf.registers import INTEGERS, MASK, element_of, lane_bytes, lane_count
from pypto_ir.sim.llvm.builder import I8, I64, Value, zero
from pypto_ir.sim.native.lowering import Lowering, lowers


@lowers(vf.WeaveOp)
def weave(e: Lowering, op: vf.WeaveOp) -> tuple[Value, ...]:
    dtype = op.dtype or element_of(op.src0)
    count = lane_count(dtype)
    a, b = (e.lanes(e[source], 8 * lane_bytes(dtype)) for source in (op.src0, op.src1))
    if isinstance(op, vf.InterleaveOp):
        places = [place // 2 + place % 2 * count for place in range(2 * count)]
    else:
        places = [*range(0, 2 * count, 2), *range(1, 2 * count, 2)]
    return e.shuffle(a, places[:count], b), e.shuffle(a, places[count:], b)


@lowers(vf.PackOp)
def pack(e: Lowering, op: vf.PackOp) -> Value:
    wide = e.lanes(e[op.src], 16) if op.src.type == MASK else e[op.src]
    narrow, count = e.resize(wide, wide.type.element.width // 2), wide.type.count
    places, zeros = [*range(count)], [count] * count
    return e.shuffle(narrow, places + zeros if op.part is PackPart.LOWER else zeros + places)


@lowers(vf.UnpackOp)
def unpack(e: Lowering, op: vf.UnpackOp) -> Value:
    narrow = e[op.src]
    count = narrow.type.count // 2
    half = e.shuffle(narrow, range(op.part.value * count, (op.part.value + 1) * count))
    signed = op.src.type != MASK and element_of(op.src) in INTEGERS and element_of(op.src).is_signed()
    return e.resize(half, 2 * narrow.type.element.width, signed)


@lowers(vf.SqueezeOp)
def squeeze(e: Lowering, op: vf.SqueezeOp) -> Value:
    dtype = element_of(op.result)
    width, lanes = lane_bytes(dtype), e.masked(e.bits(op.src, dtype), op.preg)
    source, active, packed, end = (e.spill(value) for value in (lanes, e[op.preg], zero(lanes.type), I64(0)))
    with e.counting(lane_count(dtype)) as lane:
        # An inactive lane writes its zero at the end without moving it, which saves a branch.
        at, kept = e.op("mul", lane, width), e.read(end, I64)
        e.write(e.offset(packed, kept), e.read(e.offset(source, at), lanes.type.element))
        e.store(e.add(kept, e.op("mul", e.zext(e.read(e.offset(active, at), I8), I64), width)), end)
    if op.gather_mode is SqueezeMode.STORE_REG:
        e.note_squeezed(e.read(end, I64))
    return e.read(packed, lanes.type)
