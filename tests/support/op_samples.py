"""A sample of each tile instruction, with its pipe."""

import pytest
from support.compute_samples import COMPUTE_SAMPLES
from xdsl.utils.test_value import create_ssa_value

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
from pypto_ir.dialects.types import INDEX, TensorSpec, TensorType, TileSpec, TileType
from pypto_ir.target import ASCEND950, DType, Layout, Space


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
    ("M", matmul.MatmulAccRowsOp(tile(32, 32, "Acc"), tile(32, 32, "Acc"), *factors(), rows=1)),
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
