"""Semantics of `dialects.tile.matmul`."""

import numpy as np

from pypto_ir.dialects.system.cube import SetMmLayoutTransformOp
from pypto_ir.dialects.tile.geometry import packed_pitch
from pypto_ir.dialects.tile.matmul import SCALE_SHIFT, MatmulAccOp, MatmulMxAccOp, MatmulMxOp, MatmulOp
from pypto_ir.sim.numerics import Array, narrow, widen
from pypto_ir.sim.ops.factors import read_factor
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target.layouts import SCALE_GROUP

_EXACT_DEPTH = 1024
"""fp32 holds any sum of this many int8 products exactly."""
_MILD_SCALE = 2.0**32
"""Within this factor of 1, no scaled element or product leaves the range of fp32."""


def _product(machine: Machine, lhs: TileView, rhs: TileView) -> Array:
    (m, k), n = lhs.valid, rhs.valid_cols
    machine.spend(machine.target.costs.matmul(m, k, n, lhs.dtype))
    left, right = read_factor(lhs.valid_area), read_factor(rhs.valid_area if k == rhs.valid_rows else rhs.area(k, n))
    is_int = left.dtype.kind != "f"
    carrier = np.float64 if is_int and k > _EXACT_DEPTH else np.float32  # BLAS has no integers
    product: Array = left.astype(carrier, copy=False) @ right.astype(carrier, copy=False)
    return product.astype(np.int32) if is_int else product


def _scaled_product(machine: Machine, lhs: TileView, rhs: TileView, scale_a: TileView, scale_b: TileView) -> Array:
    for data, scales in (lhs, scale_a), (rhs, scale_b):
        if scales.address != data.address >> SCALE_SHIFT:
            raise Fault(
                "invalid",
                f"the scales in {scales.name} are at {scales.address:#x}, but the cube unit finds those of {data.name} "
                f"at its address >> {SCALE_SHIFT}; place them at {data.address >> SCALE_SHIFT:#x}",
            )
    (m, k), n = lhs.valid, rhs.valid_cols
    machine.spend(machine.target.costs.matmul(m, k, n, lhs.dtype))
    groups = -(-k // SCALE_GROUP)
    factors = scale_a.read_widened((m, groups)), scale_b.read_widened((groups, n))
    mild = all(((each <= _MILD_SCALE) & (each >= 1 / _MILD_SCALE)).all() for each in factors)
    down, across = factors if mild else (each.astype(np.float64) for each in factors)
    left = lhs.read_widened((m, k)) * down.repeat(SCALE_GROUP, 1)[:, :k]
    right = rhs.read_widened((k, n)) * across.repeat(SCALE_GROUP, 0)[:k]
    product: Array = (left @ right).astype(np.float32, copy=False)
    return product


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
    _accumulate(dst, acc, _product(machine, lhs, rhs))


@implements(MatmulMxOp)
def matmul_mx(machine: Machine, op: MatmulMxOp, dst: TileView, *factors: TileView) -> None:
    total = _scaled_product(machine, *factors)
    _result_area(dst, total).write(total)


@implements(MatmulMxAccOp)
def matmul_mx_acc(machine: Machine, op: MatmulMxAccOp, dst: TileView, acc: TileView, *factors: TileView) -> None:
    _accumulate(dst, acc, _scaled_product(machine, *factors))


def _accumulate(dst: TileView, acc: TileView, total: Array) -> None:
    area = _result_area(acc, total)
    total += widen(area.read(), acc.dtype)
    (area if dst is acc else _result_area(dst, total)).write(narrow(total, dst.dtype))


@implements(SetMmLayoutTransformOp)
def set_mm_layout_transform(machine: Machine, op: SetMmLayoutTransformOp) -> None:
    """The phase handshake is modelled for a whole tile, so the order within one does not show."""
