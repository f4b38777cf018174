"""Semantics of `dialects.tile.matmul`."""

import numpy as np

from pypto_ir.dialects.tile.geometry import packed_pitch
from pypto_ir.dialects.tile.matmul import MatmulAccOp, MatmulOp
from pypto_ir.sim.numerics import Array, narrow, widen
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import Area, TileView

_EXACT_DEPTH = 1024
"""fp32 holds any sum of this many int8 products exactly."""


def _product(machine: Machine, lhs: TileView, rhs: TileView) -> Array:
    (m, k), n = lhs.valid, rhs.valid_cols
    machine.spend(machine.target.costs.matmul(m, k, n, lhs.dtype))
    left, right = lhs.read_widened((m, k)), rhs.read_widened((k, n))
    is_int = left.dtype.kind != "f"
    carrier = np.float64 if is_int and k > _EXACT_DEPTH else np.float32  # BLAS has no integers
    product: Array = left.astype(carrier, copy=False) @ right.astype(carrier, copy=False)
    return product.astype(np.int32) if is_int else product


def _result_area(acc: TileView, product: Array) -> Area:
    m, n = product.shape
    return acc.area(m, n, pitch=packed_pitch(m))


@implements(MatmulOp)
def matmul(machine: Machine, op: MatmulOp, dst: TileView, lhs: TileView, rhs: TileView, bias: TileView | None) -> None:
    total = _product(machine, lhs, rhs)
    if bias is not None:
        total += bias.read_widened((1, rhs.valid_cols))
    _result_area(dst, total).write(narrow(total, dst.dtype))


@implements(MatmulAccOp)
def matmul_acc(machine: Machine, op: MatmulAccOp, dst: TileView, acc: TileView, lhs: TileView, rhs: TileView) -> None:
    total = _product(machine, lhs, rhs)
    total += widen(_result_area(acc, total).read(), acc.dtype)
    _result_area(dst, total).write(narrow(total, dst.dtype))
