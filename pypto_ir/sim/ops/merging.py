"""Semantics of `dialects.tile.merging`."""

from collections.abc import Sequence

import numpy as np

from pypto_ir.dialects.tile.merging import LoadMergedOp
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import TensorView, TileView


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
        stepped, along, parts = inner, outer, [values[first::group] for first in range(group)]
    else:
        stepped, along, parts = outer, inner, [values[first : first + group] for first in range(0, lines, group)]
    corner = list(offsets)
    for part in parts:
        part[...] = src.window(corner, (along, last), (len(part), length)).read()
        corner[stepped] += 1
    area.write(values.T if op.transposes else values)
