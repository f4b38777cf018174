"""Hand-overs between the scalar unit and all other pipes of its core."""

from __future__ import annotations

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.state import AWAIT, CATCH_UP, FIRE, REACH, Core, Queue


def _hand_over(source: Queue, destination: Queue, op: int) -> None:
    token = source.new_token(op)
    source.put_token(FIRE, op, token)
    destination.put_token(AWAIT, op, token)


@export
def drain(core: Core, op: int) -> None:
    """Stall S until every other pipe has finished what it was issued."""
    for queue in core.others:
        _hand_over(queue, core.scalar, op)


@export
def resume_pipes(core: Core, op: int) -> None:
    """Order every other pipe after what S has done, as a flag would."""
    for queue in core.others:
        _hand_over(core.scalar, queue, op)


def catch_up(queue: Queue, op: int) -> None:
    """Hold S until `queue` has executed what it was issued. No access is ordered by that."""
    token = queue.new_token(op)
    queue.put_token(REACH, op, token)
    queue.core.scalar.put_token(CATCH_UP, op, token)


def pass_barrier(queue: Queue, op: int) -> None:
    if queue.done > queue.free:
        queue.stall_until(op, queue.done, queue, op)
    queue.agent.barrier()
