"""`vf.call`, which runs as native code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.sim.chip.registers import Saturation
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.target import Space


@implements(CallOp)
def call(machine: Machine, op: CallOp, inputs: Sequence[Any]) -> None:
    saturation, variants = machine.registers.saturation_at(machine.order), vars(op).setdefault("_native", {})
    if op.within:
        inputs = _limited(op, inputs)
    has_extents = any(getattr(value, "extent", None) is not None for value in inputs)
    if (native := variants.get((saturation, has_extents))) is None:
        native = variants[saturation, has_extents] = _compiled(machine, op, saturation, has_extents)
    native(machine, inputs)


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


def _compiled(machine: Machine, op: CallOp, saturation: Saturation, has_extents: bool) -> Any:
    from pypto_ir.sim.native.function import NativeFunction  # loads LLVM

    function = op.function()
    if function is None:
        raise Fault("invalid", f"there is no vf.func @{op.callee}; define it in this module")
    variants, target = vars(function).setdefault("_native", {}), machine.target
    if (key := (saturation, has_extents)) not in variants:
        capacity = target.memories[Space.Vec].capacity
        variants[key] = NativeFunction(function, capacity, target.costs, None, saturation, has_extents)
    return variants[key]
