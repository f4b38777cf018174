"""Delete the compiler's pairs one at a time."""

import random

from xdsl.dialects.builtin import IntAttr

from pypto_ir.analysis.dependences.written_sync import event_of
from pypto_ir.dialects.pipe import MutexLockOp, MutexOp, SyncOp

_TAG = "test.pair"


def without_each_pair(kernel, shuffled=False):
    """For each inserted pair or mutex section, a copy of the module, with its ids assigned, that lacks its ops.

    Nothing if pairs were merged or became barriers, since their ops can then no longer be told apart.
    """
    module = kernel.compile(stop_after="insert-sync")
    flags = [op for op in module.walk() if event_of(op) is not None]
    for op in flags:
        op.attributes[_TAG] = IntAttr(event_of(op).number)
        op.attributes[f"{_TAG}.core"] = _core_of(op).core_name
    sections = [op for op in module.walk() if isinstance(op, MutexOp) and op.automatic]
    for place, op in enumerate(sections):
        op.attributes[_TAG] = IntAttr(-1 - place + (not isinstance(op, MutexLockOp)))
    flags += sections
    pairs = list(dict.fromkeys(map(_pair_of, flags)))
    if shuffled:
        random.Random(kernel.seed).shuffle(pairs)
    kernel.compile(module=module, start_at="assign-event-ids", stop_after="assign-event-ids")
    if sum(_TAG in op.attributes for op in module.walk()) != len(flags):
        return
    for pair in pairs:
        mutant = module.clone()
        for op in [op for op in mutant.walk() if isinstance(op, SyncOp) and _pair_of(op) == pair]:
            op.detach()
            op.erase()
        yield mutant


def _core_of(op):
    return op if op.name == "system.core" else _core_of(op.parent_op())


def _pair_of(op):
    return op.attributes.get(_TAG), op.attributes.get(f"{_TAG}.core")


def is_caught(kernel, mutant, cases=300):
    """Whether some input draws a finding from the simulator."""
    lowered = kernel.compile(module=mutant.clone(), start_at="convert-to-interp")
    return any(kernel.launch(lowered, kernel.inputs(case)) for case in range(cases))
