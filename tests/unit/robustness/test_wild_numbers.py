"""Addresses, sizes and positions far outside any memory stop at the line that uses them."""

import math
import random

import numpy as np
import pytest
from support.machine import RecordingMachine
from support.op_samples import each_sample

import pypto_ir.language as pl
from pypto_ir import KernelError, embed
from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.types import TensorType, TileType
from pypto_ir.sim.semantics import Fault, semantics_of
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.target import Space

UB, ACC = "!tile.buf<16x16xfp32, Vec, ND>", "!tile.buf<16x16xfp32, Acc, NZ>"
ADD = f"""\
%out = interp.tile 0, [{{0}}, {{1}}] : {UB}
%src = interp.tile 1024, [16, 16] : {UB}
interp.issue V tile.add %out, %src, %src"""
PHASED = f"""\
%left = interp.tile 0, [16, 16] : !tile.buf<16x16xfp16, Left, NZ>
%right = interp.tile 0, [16, 16] : !tile.buf<16x16xfp16, Right, ZN>
%acc = interp.tile {{}}, [16, 16] : {ACC}
interp.issue M tile.matmul %acc, %left, %right, phase = Final"""
STRUCT = """\
%cells = system.make_cells : !system.cells<2 of index>
interp.issue S system.ssbuf_store "int64", 0, {}, cells = [%cells]"""


@pytest.mark.parametrize(
    ("core", "body", "kind"),
    [
        ("vector", ADD.format(2**64, 16), "out-of-bounds"),
        ("vector", ADD.format(16, 2**40), "out-of-bounds"),
        ("vector", ADD.format(0, 2**64), "out-of-bounds"),
        ("cube", PHASED.format(2**64), "out-of-bounds"),
        ("cube", PHASED.format(-1024), "out-of-bounds"),
        ("cube", f"%acc = interp.tile 0, [16, 16] : !tile.buf<{2**64}x16xfp32, Acc, NZ>", "invalid"),
        ("vector", STRUCT.format(-1), "out-of-bounds"),
        ("vector", STRUCT.format(2), "out-of-bounds"),
    ],
)
def test_it_is_refused_at_its_line(core, body, kind):
    text = f"interp.program @wild() kind = {core} {{\nsystem.core {core} {{\n{body}\n}}\n}}"
    with pytest.raises(KernelError) as refusal:
        embed.simulate(embed.parse(text, "wild.mlir"))
    finding = next(it for it in refusal.value.findings if it.severity == "error")
    assert (finding.kind, finding.locations[0].line) == (kind, 3 + body.count("\n"))


def test_a_loop_may_have_more_trips_than_python_can_count():
    @pl.jit(auto_sync=True)
    def first_trip(out: pl.Tensor[[1, 8], pl.DT_INT32]):
        tile = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_INT32, target_memory=pl.MemorySpace.Vec), addr=0)
        with pl.section_vector():
            for trip in pl.range(-(2**62) - 1, 2**62 + 1):
                pl.expands(tile, 7)
                pl.store(out, tile, [0, trip + 2**62 + 1])
                if trip < 0:
                    break

    out = np.zeros((1, 8), np.int32)
    first_trip(out)
    assert (out == 7).all()


WILD = [0, 1, -1, -64, 33, 4097, 1 << 20, 1 << 24, 1 << 31, 1 << 40, 2**63 - 1, -(2**63), 2**64]
SLOT, SEEDS = 1 << 14, 400


class CountingMachine(RecordingMachine):
    accesses = 0

    def reading(self, buffer, region, label, atomic=False):
        assert not region.run or 0 <= region.start < region.stop <= len(buffer.data)
        self.accesses += 1

    writing = reading


def wild_arguments(machine, op, rng):
    """Each number that a kernel can compute at run time is sometimes wild."""

    def number(tame):
        return rng.choice(WILD) if rng.random() < 0.15 else tame

    def argument(place, given):
        if isinstance(given, tuple):
            return tuple(argument(place, it) for it in given)
        kind = getattr(given, "type", None)
        if isinstance(kind, TileType):
            is_scale = kind.space in (Space.ScaleLeft, Space.ScaleRight)  # these lie at a sixteenth of their factors'
            address = (place - 2) * SLOT >> 4 if is_scale else number(place * SLOT // 512) * 512
            return TileView(machine, kind.data, address, *map(number, kind.data.shape), "t")
        if isinstance(kind, TensorType):
            shape = kind.data.shape
            strides = tuple(number(math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
            buffer, sizes = machine.buffer(Space.DDR), tuple(map(number, shape))
            return TensorView(machine, buffer, number(0) * 8, (0, machine.size), kind.data, sizes, strides, "x")
        return None if given is None else number(given if isinstance(given, int) else 2)

    params = [param for param in op.PARAMS if not isinstance(param, OptionParam)]
    return [argument(place, getattr(op, param.name)) for place, param in enumerate(params)]


@each_sample
def test_an_instruction_stays_in_memory_or_faults(pipe, op):
    machine, faults = CountingMachine(size=8 * SLOT), 0
    for seed in range(SEEDS):
        try:
            with np.errstate(all="ignore"):
                semantics_of(type(op))(machine, op, *wild_arguments(machine, op, random.Random(seed)))
        except Fault:
            faults += 1
    assert faults and machine.accesses
