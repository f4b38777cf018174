"""`vf.call`, which runs as native code."""

from collections.abc import Sequence
from typing import Any

from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.target import Space


@implements(CallOp)
def call(machine: Machine, op: CallOp, inputs: Sequence[Any]) -> None:
    native = vars(op).get("_native")
    if native is None:
        native = vars(op)["_native"] = _compiled(machine, op)
    native(machine, inputs)


def _compiled(machine: Machine, op: CallOp) -> Any:
    from pypto_ir.sim.native.function import NativeFunction  # loads LLVM

    function = op.function()
    if function is None:
        raise Fault("invalid", f"there is no vf.func @{op.callee}; define it in this module")
    if "_native" not in vars(function):
        target = machine.target
        vars(function)["_native"] = NativeFunction(function, target.memories[Space.Vec].capacity, target.costs)
    return vars(function)["_native"]
