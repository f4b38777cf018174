"""Traces what a fused call does back to the lines of the tile ops that it replaced."""

from collections import Counter

from xdsl.dialects.builtin import FusedLoc
from xdsl.ir import Attribute, Operation

from pypto_ir.analysis.effects import VectorFunction
from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.structure import ancestors, as_loop, constant_trips
from pypto_ir.dialects.vf.function import CallOp, FuncOp
from pypto_ir.dialects.vf.registers import RegisterOp

_UNKNOWN_TRIPS = 8


def _fused_function(op: Operation) -> FuncOp | None:
    return op.function() if isinstance(op, CallOp) and isinstance(op.location, FusedLoc) else None


def accessing_op(op: Operation, label: str, writes: bool) -> Operation:
    """For a fused call, return the first register op that reads or writes the tile of this name. Else return `op`."""
    if function := _fused_function(op):
        role = Role.WRITE if writes else Role.READ
        for access, places in VectorFunction(function).accesses.items():
            if access.ROLE is role and any(getattr(op.operands[it].owner, "label", None) == label for it in places):
                return access
    return op


def cycle_shares(op: Operation) -> dict[Operation, float]:
    """Split the cycles of a fused call among its lines, by their use of the ports. One op stands for each line."""
    if (function := _fused_function(op)) is None:
        return {op: 1}
    first: dict[Attribute, Operation] = {}
    use = Counter[Operation]()
    for inner in function.walk():
        if isinstance(inner, RegisterOp):
            cycles = inner.COST.busy
            for loop in filter(None, map(as_loop, ancestors(inner))):
                cycles *= constant_trips(loop) or _UNKNOWN_TRIPS
            use[first.setdefault(inner.location, inner)] += cycles
    return {inner: cycles / use.total() for inner, cycles in use.items() if cycles} or {op: 1}
