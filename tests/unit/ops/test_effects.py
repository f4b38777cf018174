"""Declarations against the hardware's pipe table, and against what the semantics really touch.

Passes trust both, so every tile instruction must have a sample here.
"""

import math

import numpy as np
import pytest
from support.machine import RecordingMachine
from support.op_samples import SAMPLES, Move, Store, each_sample, factors, tensor, tile
from xdsl.ir import SSAValue

from pypto_ir.dialects import tile as tile_dialect
from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.instruction import ByteRange, Element, Instruction, Window
from pypto_ir.dialects.tile import (
    indexing,
    matmul,
    sorting,
)
from pypto_ir.dialects.tile.copies import STPhase
from pypto_ir.dialects.types import TileType
from pypto_ir.sim.semantics import semantics_of
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.target import ASCEND950, Space

SLOT = 1 << 14


def test_every_instruction_has_a_sample():
    declared = {kind for kind in tile_dialect.dialect().operations if issubclass(kind, Instruction)}
    assert declared == {type(op) for _, op in SAMPLES}


@each_sample
def test_pipe(pipe, op):
    op.verify()
    assert op.pipe() == pipe


def make_view(machine, value, address, shrink):
    spec = value.type.data
    if isinstance(value.type, TileType):
        return TileView(machine, spec, address, *(max(size - shrink, 1) for size in spec.shape), "t")
    strides = tuple(math.prod(spec.shape[axis + 1 :]) for axis in range(len(spec.shape)))
    return TensorView(machine, machine.buffer(Space.DDR), address, (0, machine.size), spec, spec.shape, strides, "x")


def allowed_bytes(effect, view):
    base, size = view.address if isinstance(view, TileView) else view.offset, view.dtype.nbytes()
    match effect.part:
        case Window(offsets, scales, extents):
            box = np.indices(extents).reshape(len(extents), -1).T + np.multiply(offsets, scales)
            return {base + at * size + byte for at in (box @ view.strides).tolist() for byte in range(size)}
        case Element(at):
            return set(range(base + at * size, base + (at + 1) * size))
        case ByteRange(start, stop):
            return set(range(base + start, base + stop))
    return set(
        range(base, base + (view.spec.footprint if isinstance(view, TileView) else size * math.prod(view.shape)))
    )


@each_sample
@pytest.mark.parametrize("shrink", [0, 3])
def test_effects_bound_what_is_announced_and_that_bounds_what_changes(pipe, op, shrink):
    machine = RecordingMachine(size=5 * SLOT)
    shrink *= 8 if isinstance(op, sorting.MergeOp) else 1  # by whole records and blocks
    views = {value: make_view(machine, value, i * SLOT, shrink) for i, (_, value) in enumerate(op.memory_operands())}
    if isinstance(op, matmul.ScaledProductOp):
        for data, scales in (op.lhs_tile, op.scale_a), (op.rhs_tile, op.scale_b):
            views[scales] = make_view(machine, scales, views[data].address >> 4, shrink)
    if type(op).__module__ == indexing.__name__:
        for param, value in op.memory_operands():
            if param.name in ("idx", "offsets"):  # random ones would be out of bounds
                data = machine.buffer(Space.Vec).data[views[value].address :][:SLOT]
                data.view(f"u{views[value].dtype.nbytes()}")[:] %= 200
    memories = [machine.buffer(space, subblock) for space in Space for subblock in (0, 1)]
    before = {buffer: buffer.data.copy() for buffer in memories}
    given = [getattr(op, param.name) for param in op.PARAMS if not isinstance(param, OptionParam)]
    with np.errstate(all="ignore"):
        semantics_of(type(op))(machine, op, *(views.get(x, 2) if isinstance(x, SSAValue) else x for x in given))

    assert machine.reads or machine.writes
    for buffer, data in before.items():
        assert set(np.flatnonzero(buffer.data != data).tolist()) <= machine.writes.get(buffer, set())
    for effect in op.effects():
        for subblock in effect.subblocks or (0,):
            for happens, announced in ((effect.reads, machine.reads), (effect.writes, machine.writes)):
                if happens:
                    left = announced.get(machine.buffer(effect.space, subblock), set())
                    left -= allowed_bytes(effect, views[effect.value])
    assert not any(machine.reads.values()) and not any(machine.writes.values())


@pytest.mark.parametrize(("m", "n", "ordered"), [(48, 48, False), (32, 80, True), (128, 128, True)])
def test_only_large_accumulations_follow_in_pipe(m, n, ordered):
    acc = tile(m, n, "Acc")
    assert matmul.MatmulAccOp(acc, acc, *factors(m=m, n=n)).follows_in_pipe(ASCEND950) is ordered


@pytest.mark.parametrize(("phase", "final"), [("Unspecified", None), ("Partial", False), ("Final", True)])
def test_phases_use_the_flag_of_the_acc_tile(phase, final):
    acc = tile(32, 32, "Acc")
    for op in (
        matmul.MatmulOp(acc, *factors(), phase=matmul.AccPhase[phase]),
        Store(tensor(32, 32), acc, [0, 0], phase=STPhase[phase]),
        Move(tile(32, 32), acc, phase=STPhase[phase]),
    ):
        assert op.unit_flag() == (None if final is None else (acc, final))
