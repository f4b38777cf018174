"""Whatever its offsets, strides, counts and indices, an access stays in UB or is a fault."""

import random

import numpy as np
import pytest
from support.vf_ir import CAPACITY, Core, Tile, bytes_of, call

from pypto_ir.dialects.vf import all_declared
from pypto_ir.dialects.vf.memory import AccessOp
from pypto_ir.sim.memory import SLACK_BYTES
from pypto_ir.sim.registers import Registers
from pypto_ir.sim.semantics import Fault

GUARD, CANARY = 1 << 16, 0xA5
KEEP = "\n vf.store_align %out, %r"
ACCESSES = [
    "%r = vf.load_align %p" + KEEP,
    "%r = vf.load_align %p, dist = DS" + KEEP,
    "%r = vf.load_align %p, dist = BRC" + KEEP,
    "%r = vf.load_blocks %p, %m, %n" + KEEP,
    "%r = vf.load_unalign %p, %n" + KEEP,
    "%r = vf.gather %p, %i, %m" + KEEP,
    "%r = vf.gather_blocks %p, %i, %m" + KEEP,
    "%k = vf.load_mask %p, dist = DS \n vf.store_mask %out, %k",
    "%e = vf.getval %p \n vf.setval %out, %e",
    "vf.store_align %p, %v, preg = %m",
    "vf.store_align %p, %v, second = %v, dist = INTLV",
    "vf.store_align %p, %v, preg = %m, dist = PACK",
    "vf.store_blocks %p, %v, %m, %n",
    "vf.store_unalign %p, %n, %v",
    "%q = vf.squeeze %v, %m, gather_mode = STORE_REG \n vf.store_squeezed %p, %q",
    "vf.scatter %p, %i, %m, %v",
    "vf.store_mask %p, %m",
    "vf.store_mask_unalign %p, %m",
    "vf.setval %p, %n",
]


def wild(rand, unit):
    """Near zero, an end of UB or a power of two, in units of `unit` bytes."""
    centre = rand.choice([0, 0, 0, CAPACITY // unit, CAPACITY // unit, 2 ** rand.choice([16, 31, 32, 58, 62, 63])])
    number = centre * rand.choice([1, 1, 1, -1]) + rand.randint(-40, 40) * rand.choice([0, 1, 8, 8])
    return (number + 2**63) % 2**64 - 2**63


def test_every_access_is_fuzzed():
    names = {op.name for op in all_declared() if issubclass(op, AccessOp)}
    assert names <= set(" ".join(ACCESSES).split())


@pytest.mark.parametrize("access", ACCESSES, ids=lambda text: text.split("vf.")[1].split()[0])
def test_wild_access(access):
    text = f"""
    vf.func @wild(%t: !vf.ptr<int32>, %in: !vf.ptr<int32>, %out: !vf.ptr<int32>, %offset: index, %n: index) {{
      %i = vf.load_align %in
      %pv = vf.addptr %in, 64
      %v = vf.load_align %pv
      %pm = vf.addptr %in, 128
      %m = vf.load_mask %pm
      %p = vf.addptr %t, %offset
      {access}
    }}"""
    rand, rng = random.Random(access), np.random.default_rng(0)
    memory = np.full(GUARD + CAPACITY + SLACK_BYTES + GUARD, CANARY, np.uint8)
    ub, outcomes = memory[GUARD : GUARD + CAPACITY], set()
    for _ in range(150):
        inputs = ub[8192:][:544]
        inputs[:] = rng.integers(0, 256, 544)
        inputs[:256].view(np.uint32)[:] = 32 * rng.integers(0, 16, 64)
        inputs[:256].view(np.uint32)[rand.randrange(16)] = wild(rand, rand.choice([1, 4])) % 2**32
        inputs[512 + rand.randrange(33) :] = 0
        before, core = ub.copy(), Core(ub, registers=Registers(ar=rand.choice([0, abs(wild(rand, 1)) % 2**40])))
        try:
            call(text, Tile(0, "t"), Tile(8192, "in"), Tile(9216, "out"), wild(rand, 4), wild(rand, 32), core=core)
        except Fault as fault:
            outcomes.add(fault.kind)
        else:
            outcomes.add("ran")
            assert set(np.flatnonzero(ub != before).tolist()) <= bytes_of(core.writes)
            assert all(region.start >= 0 and region.stop <= CAPACITY for _, region in core.reads + core.writes)
    assert outcomes == {"ran", "out-of-bounds"}
    assert (memory[:GUARD] == CANARY).all() and (memory[GUARD + CAPACITY :] == CANARY).all()
