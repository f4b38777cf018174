"""Tells whether a vector function's accesses, faults and time follow from its arguments, whatever UB holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.structure import as_branch, as_loop, value_flows
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp
from pypto_ir.dialects.vf.memory import AccessOp, LoadOp, StoreOp

_STORED = ("src", "second", "value")
"""The parameters of stores that hold only data."""


def _deciding(op: Operation) -> Iterable[SSAValue]:
    """Return the operands that decide where the op accesses UB, whether it faults, or what runs next."""
    if isinstance(op, AccessOp):
        deciding = list(op.operands)
        for name in _STORED if isinstance(op, StoreOp) else ():
            if (value := getattr(op, name, None)) is not None:
                deciding.remove(value)
        return deciding
    if loop := as_loop(op):
        return loop.bounds[1:] if loop.bounds else ()
    if branch := as_branch(op):
        return (branch.condition,)
    return (op.position,) if isinstance(op, ChooseOp | LookupOp) and isinstance(op.position, SSAValue) else ()


def is_regular(function: Operation) -> bool:
    sources = defaultdict[SSAValue, list[SSAValue]](list)
    for source, merged in value_flows(function):
        sources[merged].append(source)
    seen, pending = set[SSAValue](), [value for op in function.walk() for value in _deciding(op)]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if isinstance(value.owner, LoadOp):
                return False
            pending += sources[value]
            if isinstance(value.owner, Operation) and not value.owner.regions:
                pending += value.owner.operands
    return True
