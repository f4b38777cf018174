"""A sample of each computing op, with its pipe, for the test of effects."""

from xdsl.utils.test_value import create_ssa_value

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.tile import elementwise, filling, fused, reduction, selection
from pypto_ir.dialects.types import INDEX, TilePad, TileSpec, TileType
from pypto_ir.target import DType, Layout, Space


def _tile(rows=24, cols=48, dtype=DType.FP32, space=Space.Vec, layout=Layout.ND, pad=TilePad.null):
    return create_ssa_value(TileType(TileSpec(rows, cols, dtype, space, layout, pad=pad)))


def _uniform(kind):
    """An op whose tiles may all have one type."""
    dtype = DType.FP32 if DType.FP32 in kind.DTYPES else DType.INT32
    special = {"alpha": create_ssa_value(INDEX), "target_type": dtype}
    return kind(*(special.get(param.name) or _tile(dtype=dtype) for param in kind.PARAMS if param.required))


def _lined(kind, dim):
    shape = {"rows": 1} if dim else {"cols": 1, "layout": Layout.DN}
    if issubclass(kind, reduction.ReduceOp):
        dtype = DType.INT32 if issubclass(kind, reduction.FindOp) else DType.FP32
        return kind(_tile(**shape, dtype=dtype), _tile(), _tile(), dim=dim)
    return kind(_tile(), *([_tile()] if issubclass(kind, reduction.ExpandOp) else []), _tile(**shape), dim=dim)


def _samples():
    number, mat = create_ssa_value(INDEX), {"rows": 32, "space": Space.Mat, "layout": Layout.NZ}
    on_v = [
        *map(_uniform, declared_ops(elementwise, fused)),
        *(_lined(kind, dim) for kind in declared_ops(reduction) for dim in (0, 1)),
        reduction.ExpandMulOp(_tile(), _tile(), _tile(8, 8)),
        selection.CompareOp(_tile(24, 32, DType.UINT8), _tile(), _tile(), selection.CompareMode.LT),
        selection.CompareOp(_tile(8, 32, DType.UINT8), _tile(), number, selection.CompareMode.EQ),
        selection.SelectOp(_tile(), _tile(8, 32, DType.UINT8), _tile(), _tile(), _tile(1, 8)),
        filling.ExpandsOp(_tile(), number),
        filling.FillPadOp(_tile(pad=TilePad.min), _tile(8, 16), filling.FillPadMode.EXPAND),
        filling.FillIndexOp(_tile(1, dtype=DType.INT32), 5),
        filling.TransposeOp(_tile(), _tile()),
    ]
    on_mte2 = [filling.ExpandsOp(_tile(**mat), number), filling.FillPadOp(_tile(**mat), _tile(**mat))]
    return [*(("V", op) for op in on_v), *(("MTE2", op) for op in on_mte2)]


COMPUTE_SAMPLES = _samples()
