"""Executes an instruction through its semantics, and learns its routine if it has one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.chip.cores import CoreState
from pypto_ir.sim.chip.lanes import Lane
from pypto_ir.sim.chip.operands import Operands
from pypto_ir.sim.chip.timing import Span
from pypto_ir.sim.routines import OnChip, Routine, Transfer
from pypto_ir.sim.semantics import Semantics
from pypto_ir.target import Pipe

Capture = Callable[[Operands, Sequence[Any]], Sequence[Any]]
"""Replaces the keys of tiles and tensors among an instruction's arguments by one core's views of them."""

_S = Pipe.S  # an enum's attribute is slow to look up


class Prepared(NamedTuple):
    """An instruction, with all that can be worked out before a launch."""

    op: Instruction
    semantics: Semantics
    capture: Capture
    start_cycles: float
    cycles_per_byte: float
    varies: bool
    """Whether its scalars can differ within one binding."""


class Binding:
    """An instruction with one choice of tiles, tensors and mutexes, on whichever core."""

    __slots__ = ("guard", "is_tried", "issues", "op", "prepared", "routine")

    def __init__(self, prepared: Prepared, guard: Any) -> None:
        self.op, self.prepared = prepared.op, prepared
        self.guard = guard
        """The mutexes around it, if they are issued with it."""
        self.issues = 0
        self.is_tried = False
        """Whether an execution has been watched for a routine."""
        self.routine: Routine | None = None


def interpret(binding: Binding, lane: Lane, order: int, arguments: Sequence[Any], start: float) -> Span:
    op, semantics, capture, start_cycles, cycles_per_byte, _ = binding.prepared
    core, agent = lane.core, lane.agent
    core.chip.backlog.settle()
    core.op, core.order, core.agent = op, order, agent
    core.cycles, core.bytes_written, core.largest_read = None, 0, 0
    gm_accesses = core.gm_accesses = []
    core.recurs = recurs = not binding.is_tried and binding.issues > 1
    if recurs:
        binding.is_tried, core.touches, core.offer = True, [], None

    agent.begin(op, order)
    result = semantics(core, op, *capture(core.operands, arguments))
    if agent.unsettled:
        agent.end()

    if (cycles := core.cycles) is None:
        cycles = start_cycles + cycles_per_byte * max(core.bytes_written, core.largest_read)
    if recurs:
        binding.routine = _routine(binding.prepared, core, cycles)
    if lane.pipe is _S:
        core.result = result
    elif gm_accesses and core.cycles is None:
        return core.chip.bus.transfer(start, gm_accesses, cycles_per_byte)
    return start + cycles, start + cycles


def _routine(prepared: Prepared, core: CoreState, cycles: float) -> Routine | None:
    """From what the instruction that `core` has just executed announced and offered."""
    offer = core.offer
    if offer is None or any(area.buffer is not core.buffer(area.buffer.space) for area in offer.areas):
        return None
    if offer.slide is None:
        return None if prepared.varies else OnChip(core, offer, cycles)
    assert core.cycles is None, "a transfer is repeated at the pace of the bus"
    ((buffer, region, writes),) = core.gm_accesses
    if writes and buffer in core.chip.memory.guarded:
        return None
    return Transfer(core, offer, offer.slide, core.chip.bus.traffic(buffer, region, writes), prepared.cycles_per_byte)
