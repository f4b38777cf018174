"""Semantics of `dialects.tile.merging`."""

from collections.abc import Sequence

import numpy as np

from pypto_ir.dialects.tile.merging import LoadMergedOp
from pypto_ir.sim.engine.shadows import OUTSIDE
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.sim.views.tensors import StrayWindow


@implements(LoadMergedOp)
def load_merged(machine: Machine, op: LoadMergedOp, dst: TileView, src: TensorView, offsets: Sequence[int]) -> None:
    area, (outer, inner, last) = dst.valid_area, op.axes
    lines, length = dst.valid[::-1] if op.transposes else dst.valid
    if not lines or not length:
        return
    if (group := src.shape[inner]) < 1:
        raise Fault("out-of-bounds", f"axis {inner} of {src.name} has size {group}; give it at least one element")
    if src.strides[last] != 1:
        cause = f"a load that merges axes cannot step by {src.strides[last]} along the last axis of {src.name}"
        raise Fault("invalid", f"{cause}; give that axis the stride 1")
    src.ignore_steps("a load that merges axes")
    values = np.empty((lines, length), numpy_dtype(src.dtype))
    # Either axis can run down a window. The longer one needs fewer of them.
    if group * group < lines:
        stepped, along, parts = inner, outer, [slice(first, None, group) for first in range(group)]
    else:
        stepped, along, parts = outer, inner, [slice(first, first + group) for first in range(0, lines, group)]
    corner, inside = list(offsets), np.ones((lines, length), np.bool_)
    for part in parts:
        shape = values[part].shape[0], length
        try:
            values[part] = src.window(corner, (along, last), shape).read()
        except StrayWindow as stray:
            machine.warn(stray.kind, stray.message)
            inside[part] = False
            for row, col, piece in src.without_steps().parts_inside(corner, (along, last), shape, None):
                rows, cols = (found := piece.read()).shape
                place = slice(row, row + rows), slice(col, col + cols)
                values[part][place], inside[part][place] = found, True
        corner[stepped] += 1
    if inside.all():
        area.write(values.T if op.transposes else values)
        return
    area.undefine(OUTSIDE)
    for line in np.flatnonzero(inside.any(axis=1)).tolist():
        first, kept = int(inside[line].argmax()), values[line, inside[line]][None]
        if op.transposes:
            dst.area(kept.size, 1, first, line).write(kept.T)
        else:
            dst.area(1, kept.size, line, first).write(kept)
