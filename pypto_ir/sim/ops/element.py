"""Semantics of `dialects.tile.element`."""

from pypto_ir.dialects.tile.element import GetValOp, SetValOp
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TensorView, TileView


@implements(GetValOp, varying=("offset",))
def getval(machine: Machine, op: GetValOp, container: TileView | TensorView, offset: int) -> float:
    return machine.data_cache.load(op, container.flat(offset, 1))


@implements(SetValOp, varying=("offset", "value"))
def setval(machine: Machine, op: SetValOp, container: TileView | TensorView, offset: int, value: float) -> None:
    machine.data_cache.store(container.flat(offset, 1), value)
