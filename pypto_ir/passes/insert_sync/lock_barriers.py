"""Lets a write's own mutex decide at run time whether it needs a barrier.

A reader between two writes of one pipe orders them. Where a branch or a loop may skip that reader, or it lags under
`if i > 0`, no path shows this, and a plain barrier would cost each load the latency of the last.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.dependences.accesses import Use, ids_at
from pypto_ir.analysis.dependences.hazards import Hazards
from pypto_ir.analysis.dependences.overlaps import Overlap
from pypto_ir.dialects.declaration.attributes import integer_attr
from pypto_ir.dialects.pipe import MutexLockOp


def lock_before(step: Step) -> MutexLockOp | None:
    """Return the lock that the compiler put around an instruction."""
    op = step.body.steps[step.index - 1].op if step.index else None
    return op if isinstance(op, MutexLockOp) and op.automatic and op.pipe is step.pipe else None


def add_lock_barriers(hazards: Hazards, unordered: Mapping[Step, int]) -> bool:
    """Set `barrier_on` wherever a write in a loop would need a barrier. Return whether there is any such write.

    `hazards.found` is kept up to date, so that new hazards can be made from it.
    """
    overwritten: dict[int, list[Overlap]] = defaultdict(list)
    for clash in hazards.clashes:
        if hazards.accesses[clash.earlier].pipe is hazards.accesses[clash.later].pipe:
            overwritten[clash.later].append(clash)
    read: dict[int, set[int]] = defaultdict(set)
    for overlap in hazards.overlaps:
        if hazards.accesses[overlap.earlier].pipe is not hazards.accesses[overlap.later].pipe:
            read[overlap.later] |= overlap.first.locks

    def positions(lock: MutexLockOp, use: Use) -> Iterator[int]:
        """Yield those of the ids that all the earlier writes held too, and that another pipe takes for these bytes."""
        number, slots = hazards.number_of(use.access), [slot for slot, _ in use.access.slots]
        for position, mutex in enumerate(lock.mutex_ids if use.tile else ()):
            places = hazards.slots.tile(use.tile).table if use.tile else ()
            ids = {slot: ids_at([mutex], use.tile, place) for slot, place in zip(slots, places, strict=True)}
            is_common = all(ids[clash.second_slot] & clash.first.locks for clash in overwritten[number])
            if is_common and overwritten[number] and all(each & read[number] for each in ids.values()):
                yield position

    changed = False
    for step, bits in unordered.items():
        lock = lock_before(step)
        if lock and lock.barrier_on is None and step.body.loops and bits & hazards.of_pipe[lock.pipe]:
            found = (it for use in hazards.uses[step.number] if use.access.writes for it in positions(lock, use))
            if (position := next(found, None)) is not None:
                lock.properties["barrier_on"] = integer_attr(position)  # in place, as its step refers to it
                hazards.found.note_barrier(step, lock.mutex_ids[position])
                changed = True
    return changed
