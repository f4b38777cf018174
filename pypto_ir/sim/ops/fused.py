"""Semantics of `dialects.tile.fused`."""

from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.tile import fused as ops
from pypto_ir.sim.numerics import Array, narrow, widen, widened_scalar
from pypto_ir.sim.ops.arithmetic import relu
from pypto_ir.sim.ops.conversions import write_converted
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView

_Formula = Callable[[Array, Array], Array]

_INTO_LHS: dict[type[ops.ThroughLhsOp], _Formula] = {
    ops.AddReluOp: np.add,
    ops.SubReluOp: np.subtract,
    ops.AddReluCastOp: lambda lhs, rhs: relu(lhs + rhs),
    ops.SubReluCastOp: lambda lhs, rhs: relu(lhs - rhs),
    ops.MulCastOp: np.multiply,
}
_PARTIAL: dict[type[ops.PartialOp], _Formula] = {
    ops.PartAddOp: np.add,
    ops.PartMaxOp: np.maximum,
    ops.PartMinOp: np.minimum,
    ops.PartMulOp: np.multiply,
}


@implements(*_INTO_LHS)
def through_lhs(machine: Machine, op: ops.ThroughLhsOp, out: TileView, lhs: TileView, rhs: TileView) -> None:
    lhs.write_narrowed(_INTO_LHS[type(op)](lhs.read_widened(out.valid), rhs.read_widened(out.valid)))
    if isinstance(op, ops.ThenCastOp):
        write_converted(machine, out, lhs, op.mode)
    else:
        out.write_narrowed(relu(lhs.read_widened(out.valid)))


@implements(ops.AddcOp)
def addc(machine: Machine, op: ops.AddcOp, out: TileView, a: TileView, b: TileView, c: TileView) -> None:
    first, second, third = (given.read_widened(out.valid) for given in (a, b, c))
    out.write_narrowed(widen(narrow(first + second, out.dtype), out.dtype) + third)


def _multiply_then_add(out: TileView, product: TileView, factor: TileView, addend: TileView) -> Array:
    """Do `product *= factor`, and return `product + addend`, over the valid region of `out`."""
    product.write_narrowed(product.read_widened(out.valid) * factor.read_widened(out.valid))
    return np.add(product.read_widened(out.valid), addend.read_widened(out.valid))


@implements(ops.MulAddDstOp)
def mul_add_dst(machine: Machine, op: ops.MulAddDstOp, out: TileView, lhs: TileView, rhs: TileView) -> None:
    out.write_narrowed(_multiply_then_add(out, lhs, rhs, out))


@implements(ops.FusedMulAddOp)
def fused_mul_add(machine: Machine, op: ops.FusedMulAddOp, out: TileView, lhs: TileView, rhs: TileView) -> None:
    out.write_narrowed(_multiply_then_add(out, lhs, out, rhs))


@implements(ops.FusedMulAddReluOp)
def fused_mul_add_relu(machine: Machine, op: ops.FusedMulAddReluOp, out: TileView, a: TileView, b: TileView) -> None:
    out.write_narrowed(relu(_multiply_then_add(out, a, out, b)))


@implements(ops.AxpyOp)
def axpy(machine: Machine, op: ops.AxpyOp, out: TileView, src: TileView, alpha: float) -> None:
    product = src.read_widened(out.valid).astype(np.float64) * widened_scalar(alpha, src.dtype)
    out.write_narrowed(product + out.read_widened(out.valid))


@implements(*_PARTIAL)
def partial(machine: Machine, op: ops.PartialOp, out: TileView, src0: TileView, src1: TileView) -> None:
    first, second = (
        src.read_widened((min(src.valid_rows, out.valid_rows), min(src.valid_cols, out.valid_cols))).copy()
        for src in (src0, src1)
    )
    both = tuple(slice(min(sizes)) for sizes in zip(first.shape, second.shape, strict=True))
    second[both] = _PARTIAL[type(op)](first[both], second[both])
    out.write_narrowed(first)
    out.write_narrowed(second)
