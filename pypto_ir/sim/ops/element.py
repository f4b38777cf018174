"""Semantics of `dialects.tile.element`."""

import numpy as np

from pypto_ir.dialects.tile.element import GetValOp, SetValOp
from pypto_ir.sim.numerics import stored_scalar
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TensorView, TileView


@implements(GetValOp)
def getval(machine: Machine, op: GetValOp, container: TileView | TensorView, offset: int) -> float:
    area = container.flat(offset, 1)
    element = area.read()[0, 0]
    machine.data_cache.read(op, area.buffer, area.regions[0], area.label)
    # The scalar unit's integers are signed, so the largest uint64 values wrap.
    return float(element) if container.dtype.is_float() else int(element.astype(np.int64))


@implements(SetValOp)
def setval(machine: Machine, op: SetValOp, container: TileView | TensorView, offset: int, value: float) -> None:
    area = container.flat(offset, 1)
    area.write(np.array(stored_scalar(value, container.dtype), ndmin=2))
    machine.data_cache.wrote(area.buffer, area.regions[0])
