"""`vf.call`, which runs as native code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.sim.semantics import Machine, implements


@implements(CallOp)
def call(machine: Machine, op: CallOp, inputs: Sequence[Any]) -> None:
    from pypto_ir.sim.native.calls import call_function  # slow to import

    for place in op.shaped or ():
        inputs[place].area(0, 0)  # faults if the valid shape exceeds the tile
    call_function(machine, op, _limited(op, inputs) if op.within else inputs)


class _Pointer(NamedTuple):
    address: int
    label: str
    extent: range
    is_assumed: bool = True


def _limited(op: CallOp, inputs: Sequence[Any]) -> list[Any]:
    """Hold each tile to the bytes that automatic sync has assumed, unless its planned extent does that already."""
    limited = list(inputs)
    for place, start, stop in op.within or ():
        tile = inputs[place]
        extent = range(tile.address + start, tile.address + stop)
        if tile.extent is not None:
            extent = range(max(extent.start, tile.extent.start), min(extent.stop, tile.extent.stop))
        if extent != tile.extent:
            limited[place] = _Pointer(tile.address, tile.label, extent)
    return limited
