"""Removes what loops and branches pass on but nothing reads.

While a body is translated, any register may still be read through a later op's target, so all of them are carried.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import Operation, Region, SSAValue, SSAValues

from pypto_ir.dialects.structure import as_exit, as_loop, value_flows


def _read_values(body: Region) -> set[SSAValue]:
    sources: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
    for top in body.ops:
        for source, merged in value_flows(top):
            sources[merged].append(source)
    pending: list[SSAValue] = []
    for op in body.walk():
        if loop := as_loop(op):
            pending += op.operands[: len(op.operands) - len(loop.inits)]
            # A loop keeps or drops a carried value together with its result.
            for carried, result in zip(loop.carried, op.results, strict=True):
                sources[carried].append(result)
                sources[result].append(carried)
        elif not as_exit(op):
            pending += op.operands
    read: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in read:
            read.add(value)
            pending += sources[value]
    return read


def _keep_operands(op: Operation, receivers: Sequence[SSAValue], read: set[SSAValue]) -> None:
    """The last operands of `op` are passed to `receivers`."""
    first = len(op.operands) - len(receivers)
    passed = zip(op.operands[first:], receivers, strict=True)
    op.operands = [*op.operands[:first], *(value for value, receiver in passed if receiver in read)]


def prune_unread(body: Region) -> None:
    read, ops = _read_values(body), list(body.walk())
    for op in ops:
        if (leaving := as_exit(op)) and leaving.destination is not None:
            _keep_operands(op, leaving.destination.results, read)
        elif as_loop(op):
            _keep_operands(op, op.results, read)
    for op in ops:
        if op.regions:
            kept = [result for result in op.results if result in read]
            for place, result in enumerate(kept):
                result.index = place
            op.results = SSAValues(kept)
        if loop := as_loop(op):
            for argument in loop.body.args[loop.bounds is not None :]:
                if argument not in read:
                    loop.body.erase_arg(argument)
