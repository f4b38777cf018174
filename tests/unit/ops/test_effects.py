"""Declarations against the hardware's pipe table, and against what the semantics really touch.

Passes trust both, so every tile instruction must have a sample here.
"""

import math

import numpy as np
import pytest
from support.compute_samples import COMPUTE_SAMPLES
from support.machine import RecordingMachine
from xdsl.ir import SSAValue
from xdsl.utils.test_value import create_ssa_value

from pypto_ir.dialects import tile as tile_dialect
from pypto_ir.dialects.declaration import OptionParam
from pypto_ir.dialects.instruction import ByteRange, Element, Instruction, Window
from pypto_ir.dialects.tile import (
    element,
    elementwise,
    indexing,
    matmul,
    merging,
    movement,
    quantisation,
    reduction,
    sorting,
    transfer,
)
from pypto_ir.dialects.tile.copies import STPhase
from pypto_ir.dialects.types import INDEX, TensorSpec, TensorType, TileSpec, TileType
from pypto_ir.sim.semantics import semantics_of
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.target import ASCEND950, DType, Layout, Space

SLOT = 1 << 14


def tile(rows, cols, space="Vec", layout=None, dtype="fp32", compact=0):
    layout = Layout(layout or ASCEND950.memories[Space(space)].default_layout)
    return create_ssa_value(TileType(TileSpec(rows, cols, DType(dtype), Space(space), layout, compact=compact)))


def tensor(*shape, dtype="fp32"):
    return create_ssa_value(TensorType(TensorSpec(shape, DType(dtype))))


def vecs(count):
    return [tile(24, 40) for _ in range(count)]


def factors(m=32, k=16, n=32):
    return tile(m, k, "Left", dtype="fp16", compact=1), tile(k, n, "Right", dtype="fp16")


Move, Insert, Load, Store = movement.MoveOp, movement.InsertOp, transfer.LoadOp, transfer.StoreOp
SAMPLES = [
    *COMPUTE_SAMPLES,
    ("MTE2", Load(tile(8, 16), tensor(3, 20, 40), [1, 2, 3])),
    ("MTE2", Load(tile(16, 8, "Mat", "ZN"), tensor(20, 2, 40), [1, 1, 1], order=(2, 0), in_tiles=True)),
    ("MTE2", Load(tile(1, 16), tensor(64), [2], in_tiles=True)),
    ("MTE2", merging.LoadMergedOp(tile(16, 8, "Mat"), tensor(9, 2, 3, 20), [1, 1, 0, 4], order=(0, 2, 3))),
    ("MTE2", merging.LoadMergedOp(tile(8, 16, "Mat", "ZN"), tensor(4, 7, 20), [1, 0, 4], order=(2, 1, 0))),
    ("MTE3", Store(tensor(20, 40), tile(8, 16), [2, 3], atomic=transfer.AtomicType.AtomicAdd)),
    ("FIX", Store(tensor(40, 40, dtype="fp16"), tile(20, 32, "Acc"), [2, 3])),
    ("V", Move(*vecs(2))),
    ("V", Move(tile(24, 40, layout="NZ"), tile(24, 40))),
    ("V", Move(tile(32, 40, layout="NZ", compact=2), tile(32, 40))),
    ("V", Move(tile(33, 40, layout="NZ", compact=2), tile(32, 40))),
    ("V", Move(tile(8, 16), tile(24, 40), [3, 8])),
    ("MTE3", Move(tile(24, 40, "Mat"), tile(24, 40))),
    ("MTE3", Move(tile(32, 48, "Mat"), tile(16, 16, layout="NZ"), [16, 8])),
    ("MTE3", Insert(tile(16, 32, "Mat", "ZN"), tile(32, 16, layout="NZ"), [0, 0])),
    ("V", Insert(tile(24, 40), tile(8, 16), [3, 8])),
    ("FIX", Insert(tile(32, 48, "Mat", dtype="fp16"), tile(16, 16, "Acc"), [16, 16])),
    ("MTE1", Move(tile(32, 16, "Left"), tile(32, 40, "Mat"), [0, 24])),
    ("MTE1", Move(tile(32, 16, "Right"), tile(32, 16, "Mat"))),
    ("MTE1", Move(tile(1, 32, "Bias"), tile(1, 32, "Mat", dtype="fp16"))),
    ("FIX", Move(tile(1, 16, "Scaling", dtype="int64"), tile(1, 16, "Mat", "ND", "int64"))),
    *(("FIX", Move(tile(32, 48), tile(32, 48, "Acc"), acc_to_vec_mode=way)) for way in [None, *movement.AccToVecMode]),
    ("V", elementwise.AddOp(tile(24, 40), tile(8, 16), create_ssa_value(INDEX))),
    ("V", elementwise.CastOp(tile(24, 48, dtype="fp16"), tile(24, 40))),
    ("V", reduction.ReduceSumOp(tile(8, 1, layout="DN"), *vecs(2))),
    ("M", matmul.MatmulOp(tile(32, 32, "Acc"), *factors(), tile(1, 32, "Bias"))),
    ("M", matmul.MatmulOp(tile(16, 32, "Acc"), *factors())),
    ("M", matmul.MatmulAccOp(tile(32, 32, "Acc"), tile(32, 32, "Acc"), *factors())),
    *(("S", element.GetValOp(container, 9)) for container in (tile(8, 8), tensor(4, 4))),
    *(("S", element.SetValOp(container, 9, create_ssa_value(INDEX))) for container in (tile(8, 8), tensor(4, 4))),
]


def typed(rows, cols, *dtypes):
    return [tile(rows, cols, dtype=dtype) for dtype in dtypes]


def columns(count, dtype="fp32"):
    return [tile(24, 1, layout="DN", dtype=dtype) for _ in range(count)]


SAMPLES += [
    ("V", op)
    for op in (
        indexing.GatherOp(*typed(8, 32, "fp16", "fp16", "int32", "int32")),
        *(
            indexing.GatherMatchesOp(
                *typed(8, 32, "int32", "int16"), *typed(1, 16, "uint16"), counts, tile(1, 8), cmp_mode=4
            )
            for counts in (*typed(8, 8, "int32"), *typed(1, 8, "int32"))
        ),
        indexing.GatherBlocksOp(*vecs(2), *typed(24, 8, "uint32")),
        *(indexing.GatherMaskOp(out, tile(24, 40), pattern_mode=2) for out in (tile(24, 16), tile(1, 64))),
        indexing.ScatterOp(*typed(8, 32, "fp16", "fp16", "int16")),
        indexing.HistogramOp(*typed(8, 256, "uint32", "uint16"), *columns(1, "uint8"), is_msb=False),
        *(indexing.HistogramOp(*typed(8, 256, "uint32", "uint32", "uint8"), is_msb=msb) for msb in (False, True)),
        *(sorting.Sort32Op(tile(8, 128), tile(8, 40), *typed(rows, 40, "uint32"), tile(1, 64)) for rows in (1, 8)),
        sorting.MergeBlocksOp(*typed(1, 256, "fp32", "fp32"), block_len=2),
        sorting.MergeListsOp(*typed(1, 64, *["fp16"] * 5)),
        quantisation.QuantOp(*typed(24, 32, "uint8", "fp32"), *columns(1), quantisation.QuantMode.ASYM, *columns(1)),
        quantisation.DequantOp(*typed(24, 32, "fp32", "int8"), *columns(2)),
    )
]
MX_FACTORS = (
    *(tile(*shape, dtype="fp8e5m2") for shape in ((32, 64, "Left"), (64, 32, "Right"))),
    *(tile(*shape, dtype="fp8e8m0") for shape in ((32, 2, "ScaleLeft"), (2, 32, "ScaleRight"))),
)
SCALES = tile(1, 16, "Scaling", dtype="int64")
SAMPLES += [
    ("MTE2", Load(tile(32, 4, "Mat", "ZZ", "fp8e8m0"), tensor(64, 6, 2, dtype="fp8e8m0"), [1, 2, 0], in_tiles=True)),
    ("MTE2", Load(tile(8, 32, "Mat", "NN", "fp8e8m0"), tensor(64, 6, 2, dtype="fp8e8m0"), [3, 1, 0], order=(1, 0))),
    ("FIX", Store(tensor(40, 40, dtype="int8"), tile(20, 32, "Acc"), [2, 3], scale=SCALES)),
    ("FIX", Move(tile(32, 32, dtype="int8"), tile(32, 32, "Acc"), scale=SCALES)),
    ("FIX", Move(SCALES, tile(1, 32, "Mat", dtype="int32"))),
    ("MTE3", transfer.InitOutputOp(tensor(20, 40), 3, 50, create_ssa_value(INDEX))),
    ("M", matmul.MatmulMxOp(tile(32, 32, "Acc"), *MX_FACTORS)),
    ("M", matmul.MatmulMxAccOp(tile(32, 32, "Acc"), tile(32, 32, "Acc"), *MX_FACTORS)),
]
each_sample = pytest.mark.parametrize(("pipe", "op"), SAMPLES, ids=[op.name for _, op in SAMPLES])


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
