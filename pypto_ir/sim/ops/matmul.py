"""Semantics of `dialects.tile.matmul`."""

import numpy as np

from pypto_ir.dialects.system.cube import SetMmLayoutTransformOp
from pypto_ir.dialects.tile.geometry import packed_pitch
from pypto_ir.dialects.tile.matmul import (
    MAX_PRODUCT_SIZE,
    SCALE_SHIFT,
    MatmulAccOp,
    MatmulAccRowsOp,
    MatmulMxAccOp,
    MatmulMxOp,
    MatmulOp,
)
from pypto_ir.sim.numerics import Array, narrow, widen
from pypto_ir.sim.ops.packing import checked_pitch, factor_area, packing_of
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target.layouts import FRACTAL_ROWS, SCALE_GROUP, SCALE_PAIR, round_up

_EXACT_DEPTH = 1024
"""fp32 holds any sum of this many int8 products exactly."""
_MILD_SCALE = 2.0**32
"""Within this factor of 1, no scaled element or product leaves the range of fp32."""


def _factors(machine: Machine, lhs: TileView, rhs: TileView) -> tuple[Area, Area]:
    (m, k), n = lhs.valid, rhs.valid_cols
    left, right = factor_area(machine, lhs, (m, k)), factor_area(machine, rhs, (k, n))
    if m and n:
        if max(m, k, n) > MAX_PRODUCT_SIZE:
            raise Fault("invalid", f"a product of {m}x{k} and {k}x{n} is too large; keep to {MAX_PRODUCT_SIZE}")
        if k > rhs.spec.rows:
            cause = f"the product reads K = {k} rows of {rhs.name}, which has {rhs.spec.rows}"
            machine.report("out-of-bounds", f"{cause}; give both operands one K")
    machine.spend(machine.target.costs.matmul(m, k, n, lhs.dtype))
    return left, right


def _widened(factor: Area) -> Array:
    return widen(factor.read(), factor.dtype)


def _product(machine: Machine, lhs: TileView, rhs: TileView) -> Array:
    left, right = map(_widened, _factors(machine, lhs, rhs))
    k = lhs.valid_cols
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
    left_area, right_area = _factors(machine, lhs, rhs)
    groups = -(-k // SCALE_GROUP)
    _check_scale_pitch(machine, scale_a, 1, m, groups)
    _check_scale_pitch(machine, scale_b, 0, n, groups)
    factors = scale_a.read_widened((m, groups)), scale_b.read_widened((groups, n))
    mild = all(((each <= _MILD_SCALE) & (each >= 1 / _MILD_SCALE)).all() for each in factors)
    down, across = factors if mild else (each.astype(np.float64) for each in factors)
    left = _widened(left_area) * down.repeat(SCALE_GROUP, 1)[:, :k]
    right = _widened(right_area) * across.repeat(SCALE_GROUP, 0)[:k]
    product: Array = (left @ right).astype(np.float32, copy=False)
    return product


def _check_scale_pitch(machine: Machine, scales: TileView, axis: int, lines: int, groups: int) -> None:
    """A move lays each fractal of lines after all the scales along K of the one before. `axis` is that of K."""
    moved, needed = (scales.valid if scales.spec.compact else scales.spec.shape)[axis], round_up(groups, SCALE_PAIR)
    if groups and lines > FRACTAL_ROWS and round_up(moved, SCALE_PAIR) != needed:
        cause = f"pto-isa lays out {scales.name} for {moved} scales along K, but the cube unit may step by {needed}"
        machine.warn("unsettled", f"{cause}; declare it with compact=1, and make {needed} of them valid")


def _write_result(dst: TileView, total: Array) -> None:
    m, n = total.shape
    area = dst.area(m, n, pitch=packed_pitch(m))
    area.write(narrow(total, dst.dtype))
    if m and n:
        area.buffer.packings.note(packing_of(dst, m, n, packed_pitch(m)))


def _start(machine: Machine, dst: TileView, lhs: TileView, total: Array) -> None:
    if total.size and not lhs.valid_cols:
        machine.warn("unsettled", "a product with K = 0 gives zeros here, but pto-isa needs K >= 1; skip the call")
    _write_result(dst, total)


@implements(MatmulOp)
def matmul(machine: Machine, op: MatmulOp, dst: TileView, lhs: TileView, rhs: TileView, bias: TileView | None) -> None:
    total = _product(machine, lhs, rhs)
    if bias is not None:
        total += bias.read_widened((1, rhs.valid_cols))
    _start(machine, dst, lhs, total)


@implements(MatmulAccOp)
def matmul_acc(machine: Machine, op: MatmulAccOp, dst: TileView, acc: TileView, lhs: TileView, rhs: TileView) -> None:
    _accumulate(machine, dst, acc, _product(machine, lhs, rhs))


@implements(MatmulAccRowsOp)
def matmul_acc_rows(
    machine: Machine, op: MatmulAccRowsOp, dst: TileView, acc: TileView, lhs: TileView, rhs: TileView, rows: int
) -> None:
    product = _product(machine, lhs, rhs)
    product[max(rows, 0) :] = 0
    _accumulate(machine, dst, acc, product)


@implements(MatmulMxOp)
def matmul_mx(machine: Machine, op: MatmulMxOp, dst: TileView, *factors: TileView) -> None:
    _start(machine, dst, factors[0], _scaled_product(machine, *factors))


@implements(MatmulMxAccOp)
def matmul_mx_acc(machine: Machine, op: MatmulMxAccOp, dst: TileView, acc: TileView, *factors: TileView) -> None:
    _accumulate(machine, dst, acc, _scaled_product(machine, *factors))


def _accumulate(machine: Machine, dst: TileView, acc: TileView, total: Array) -> None:
    m, n = total.shape
    if dst.address != acc.address:
        cause = f"the language adds the product to {acc.name}, but pto-isa adds it to what {dst.name} holds"
        machine.warn("unsettled", f"{cause}; pass one tile as both `dst_tile` and `acc_tile`")
    total += widen(acc.area(m, n, pitch=checked_pitch(machine, acc, (m, n), packed_pitch(m))).read(), acc.dtype)
    _write_result(dst, total)


@implements(SetMmLayoutTransformOp)
def set_mm_layout_transform(machine: Machine, op: SetMmLayoutTransformOp) -> None:
    """The phase handshake is modelled for a whole tile, so the order within one does not show."""
