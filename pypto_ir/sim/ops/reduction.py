"""Semantics of `dialects.tile.reduction`."""

import functools
from collections.abc import Callable

import numpy as np

from pypto_ir.dialects.rules import ON_950
from pypto_ir.dialects.tile import reduction as ops
from pypto_ir.sim.numerics import Array, narrow
from pypto_ir.sim.ops.arithmetic import divide, holds_nan, warn_of_zero_divisors
from pypto_ir.sim.ops.scratch import clobber
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView
from pypto_ir.target import DType


def _steps(values: Array) -> list[Array]:
    """Split the rows into the steps of a vector instruction, of which the last may be partial."""
    step = ops.REPEAT_BYTES // values.itemsize
    return [values[:, start : start + step] for start in range(0, values.shape[1], step)]


def _sum_of_step(values: Array) -> Array:
    return np.add.reduce(values, axis=1, dtype=np.float32, keepdims=True).astype(np.float16)


def _row_sum_by_steps(values: Array) -> Array:
    """The 950 sums each step of an fp16 row, and adds that to a running total in fp16."""
    return functools.reduce(np.add, map(_sum_of_step, _steps(values)))


def _row_sum_by_tree(values: Array) -> Array:
    """The A2/A3 adds the steps of an fp16 row to each other in a tree, in fp16, and sums the one that is left."""
    steps = _steps(values)
    partial = steps.pop() if steps[-1].shape != steps[0].shape else values[:, :0]
    level = list(map(np.add, steps[::2], steps[1::2])) or [steps.pop().copy()]
    if len(steps) % 2:
        level[0] += steps[-1]
    level[0][:, : partial.shape[1]] += partial
    while len(level) > 1:
        steps, level = level, list(map(np.add, level[::2], level[1::2]))
        if len(steps) % 2:
            level[-1] += steps[-1]
    return _sum_of_step(level[0])


def _column_sum(src: TileView, in_pairs: bool) -> Array:
    """Add the other rows to the first: one by one on the A2/A3, and in pairs on the 950."""
    terms = src.read_widened(src.valid)
    if in_pairs:
        paired = 1 + (len(terms) - 1) // 2 * 2
        terms = np.concatenate([terms[:1], terms[1:paired:2] + terms[2:paired:2], terms[paired:]])
    if src.dtype in (DType.FP16, DType.BF16):  # unlike `reduce`, `accumulate` rounds at each step for any shape
        return np.add.accumulate(narrow(terms, src.dtype), axis=0)[-1:]
    return np.add.reduce(terms, axis=0, keepdims=True)


def _sum(src: TileView, dim: int) -> Array:
    on_950 = src.machine.target.name in ON_950
    if dim == 1:
        return _column_sum(src, in_pairs=on_950)
    if src.dtype is DType.FP16:
        return (_row_sum_by_steps if on_950 else _row_sum_by_tree)(src.read())
    return np.add.reduce(src.read_widened(src.valid), axis=1, keepdims=True)


def _along(function: Callable[..., Array]) -> Callable[[TileView, int], Array]:
    return lambda src, dim: function(src.read_widened(src.valid), axis=1 - dim, keepdims=True)


_FOLDS: dict[type[ops.ReduceOp], Callable[[TileView, int], Array]] = {
    ops.ReduceSumOp: _sum,
    ops.ReduceMaxOp: _along(np.maximum.reduce),
    ops.ReduceMinOp: _along(np.minimum.reduce),
    ops.ArgMaxOp: _along(np.argmax),
    ops.ArgMinOp: _along(np.argmin),
}
_EXPANSIONS: dict[type[ops.ExpandOp], Callable[[Array, Array], Array]] = {
    ops.ExpandAddOp: np.add,
    ops.ExpandSubOp: np.subtract,
    ops.ExpandMulOp: np.multiply,
    ops.ExpandDivOp: divide,
    ops.ExpandMaxOp: np.maximum,
    ops.ExpandMinOp: np.minimum,
}


@implements(*_FOLDS)
def reduce(machine: Machine, op: ops.ReduceOp, out: TileView, src: TileView, tmp: TileView) -> None:
    if 0 in src.valid:
        return
    result = _FOLDS[type(op)](src, op.dim)
    if isinstance(op, ops.FindOp) and holds_nan(src):
        cause = f"{src.name} holds a NaN, and no source says how the device ranks one"
        machine.warn("unsettled", f"{cause}; here the first NaN wins, so replace them before the search")
    clobber(machine, op, tmp, src)
    out.write_narrowed(result)


def _line_shape(out: TileView, dim: int) -> tuple[int, int]:
    return (1, out.valid_cols) if dim else (out.valid_rows, 1)


@implements(ops.BroadcastOp)
def broadcast(machine: Machine, op: ops.BroadcastOp, out: TileView, src: TileView) -> None:
    out.write(np.broadcast_to(src.area(*_line_shape(out, op.dim)).read(), out.valid))


@implements(*_EXPANSIONS)
def expand(machine: Machine, op: ops.ExpandOp, out: TileView, src: TileView, scalar: TileView) -> None:
    width = scalar.valid_cols
    if op.dim == 0 and width > 1 and width == ops.block_columns(scalar.spec):
        if out.valid_rows > 1 and scalar.spec.cols != width and machine.target.name in ON_950:
            cause = f"pto-isa documents any pitch for {scalar.name}, but its code for the 950 steps by 32 bytes"
            machine.warn("unsettled", f"{cause}; declare it with {width} columns")
        line = scalar.read_widened((out.valid_rows, width))[:, np.arange(out.valid_cols) % width]
    else:
        line = scalar.read_widened(_line_shape(out, op.dim))
    if isinstance(op, ops.ExpandDivOp) and 0 not in out.valid:
        warn_of_zero_divisors(machine, line)
    out.write_narrowed(_EXPANSIONS[type(op)](src.read_widened(out.valid), line))
