"""Moving lanes within and between registers. A mask is a byte for each bit, so it moves as a register does."""

from pypto_ir.dialects.vf import permutations as vf
from pypto_ir.dialects.vf.registers import element_of, lane_bytes, lane_count
from pypto_ir.sim.native.builder import Value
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
