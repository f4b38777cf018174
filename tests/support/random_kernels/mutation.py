"""Break the sync of a compiled kernel in one place."""

import random

from xdsl.dialects.builtin import IntAttr

from pypto_ir.analysis.dependences.written_sync import event_of
from pypto_ir.dialects.pipe import BarrierOp, FlagOp, MutexLockOp, MutexOp, MutexUnlockOp, SignalOp, SyncOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.passes.support.editing import substitute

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


def mutated(module, seed):
    """A copy with final ids in which one sync op is weakened or dropped; None if there is none.

    Whatever goes takes its counterparts with it, so that most mutants still balance and can only race.
    """
    rng, mutant = random.Random(seed), module.clone()
    ops = [op for op in mutant.walk() if isinstance(op, FlagOp | MutexLockOp | BarrierOp | SignalOp)]
    signals = [op for op in ops if isinstance(op, SignalOp)]
    if not ops:
        return None
    op = rng.choice(signals if signals and rng.random() < 0.7 else ops)
    if isinstance(op, SignalOp) and rng.random() < 0.6:
        pipes = _core_of(op).parent_op().target.pipes(_core_of(op).core)
        substitute(op, op.rebuilt(pipe=rng.choice([pipe for pipe in pipes[1:] if pipe is not op.pipe])))
    elif isinstance(op, MutexLockOp) and op.barrier_on is not None:
        substitute(op, op.rebuilt(barrier_on=None))
    else:
        for each in _with_counterparts(op, ops):
            each.detach()
            each.erase()
    return mutant


def _with_counterparts(op, ops):
    def channel(each):
        ends = (_core_of(each), each.set_pipe, each.wait_pipe) if isinstance(each, FlagOp) else each.sync_mode
        return ends, constant_of(each.event_id)

    if isinstance(op, MutexLockOp):
        unlock = op.next_op
        while not isinstance(unlock, MutexUnlockOp):
            unlock = unlock.next_op
        return [op, unlock]
    if isinstance(op, BarrierOp):
        return [op]
    ends, number = channel(op)
    alike = [each for each in ops if isinstance(each, FlagOp | SignalOp) and channel(each)[0] == ends]
    rotates = any(channel(each)[1] is None for each in alike)
    return [each for each in alike if rotates or channel(each)[1] == number]


def _core_of(op):
    return op if op.name == "system.core" else _core_of(op.parent_op())


def _pair_of(op):
    return op.attributes.get(_TAG), op.attributes.get(f"{_TAG}.core")


def is_caught(kernel, mutant, cases=300):
    """Whether some input draws a finding from the simulator."""
    lowered = kernel.compile(module=mutant.clone(), start_at="convert-to-interp")
    return any(kernel.launch(lowered, kernel.inputs(case)) for case in range(cases))
