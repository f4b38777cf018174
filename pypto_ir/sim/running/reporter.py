"""Words the findings about sync that the engine makes, and those about what a kernel leaves behind."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.chip.cores import Chip, CoreState, list_cores
from pypto_ir.sim.chip.queues import PipeQueue
from pypto_ir.sim.engine import host, setup, signals
from pypto_ir.sim.engine.signals import Channel
from pypto_ir.sim.engine.state import Flag, Token
from pypto_ir.sim.llvm.subset import address_of
from pypto_ir.sim.memory import Region
from pypto_ir.sim.running.execution import words_at
from pypto_ir.sim.running.jobs import Job
from pypto_ir.sim.scalar.issuing import BARRIERS, FAMILIES
from pypto_ir.sim.semantics import Fault
from pypto_ir.target import Pipe, Space


def stop(fault: Fault, queue: PipeQueue, op: Operation) -> KernelError:
    place = source_of(fault.where or op).noted(f"on {queue}")
    return KernelError([Finding(fault.kind, "error", fault.message, (place,))])


def flag_title(chip: Chip, flag: Flag) -> str:
    return f"flag {chip.queue(flag.setter.number).pipe} -> {chip.queue(flag.waiter.number).pipe}, id {flag.number}"


def channel_title(channel: Channel) -> str:
    if channel.family >= signals.FIRST_BARRIER:
        return "sync_all ({}, {})".format(*BARRIERS[channel.family - signals.FIRST_BARRIER])
    modes = [f" ({mode})" for mode, family in FAMILIES.items() if family == channel.family]
    return f"cross-core event {channel.number}{''.join(modes)}"


def _scalar_fault(core: CoreState, op: Any, cause: int, value: int, limit: int) -> Fault:
    match cause:
        case host.ZERO_DIVISOR:
            return Fault("invalid", "integer division by zero; test the divisor first")
        case host.ZERO_STEP:
            return Fault("invalid", "the loop's step is 0, so it would never end; use another step")
        case host.OUTSIDE_LIST:
            return Fault("out-of-bounds", f"position {value} is outside {limit} entries; keep it in 0..{limit - 1}")
        case host.NO_PIPE:
            return Fault("event-id", f"a {core.core} core has no {op.pipe} pipe; name one of its own pipes")
        case host.NO_FLAG:
            waiters = [pipe for pipe in Pipe if (op.set_pipe, pipe) in core.target.flag_pairs[core.core]]
            fix = f"{op.set_pipe} can signal {', '.join(waiters)}" if waiters else "name two of its own pipes"
            return Fault("event-id", f"a {core.core} core has no flag {op.set_pipe} -> {op.wait_pipe}; {fix}")
        case host.NO_SUBBLOCKS:
            return Fault("event-id", f"{op.sync_mode} joins the vector cores of a block; use it in a vector section")
    what = {host.FLAG_ID: "event", host.MUTEX_ID: "mutex", host.SIGNAL_ID: "cross-core event"}[cause]
    return Fault("event-id", f"the {what} id is {value}; use 0..{limit - 1}")


class Reporter(host.Reporter):
    def __init__(self, chip: Chip) -> None:
        self._chip, self._ops, self._log = chip, chip.ops, chip.log

    def _add(self, kind: str, message: str, *ops: int, **details: Any) -> None:
        self._log.at_ops(kind, message, *(self._ops[op] for op in ops), **details)

    def _title(self, address: int) -> str:
        flag = Flag(address)
        return f"{flag_title(self._chip, flag)} of {self._chip.queue(flag.setter.number).core.title}"

    def fault(self, core: int, op: int, cause: int, value: int, limit: int) -> None:
        state = self._chip.cores[core]
        raise stop(_scalar_fault(state, self._ops[op], cause, value, limit), state.queue(Pipe.S), self._ops[op])

    def set_twice(self, flag: int, op: int, earlier_op: int) -> None:
        message = (
            f"{self._title(flag)} is set twice with no wait between; "
            "add a sync_dst between the two, or give one another id"
        )
        self._add("double-set", message, op, earlier_op, notes=("set again", "already set"))

    def set_early(self, flag: int, op: int, wait_op: int) -> None:
        message = (
            f"{self._title(flag)} may be set again before its last wait has cleared it; use another id, "
            f"or add a flag {self._ops[op].wait_pipe} -> {self._ops[op].set_pipe} after that wait"
        )
        self._add("event-reuse", message, op, wait_op, notes=("set again", "the last wait"))

    def unlocked_idly(self, number: int, op: int, mutex: int) -> None:
        queue = self._chip.queue(number)
        message = f"{queue} unlocks mutex {mutex}, which it does not hold; lock it on {queue.pipe} first"
        self._add("leftover", message, op)

    def may_overflow(self, number: int, op: int, channel: int, wait_op: int) -> None:
        """Only a warning, since a device's queues or pace may keep the setter back."""
        limit = self._chip.target.signal_count_limit
        message = (
            f"nothing keeps {self._chip.queue(number)} from getting over {limit} sets of "
            f"{channel_title(Channel(channel))} ahead of their waits, which overflows the counter; "
            "make it wait for a signal back"
        )
        self._add("event-id", message, op, wait_op, notes=("runs ahead", "falls behind"), severity="warning")

    def shares_id(self, number: int, op: int, channel: int, set_op: int) -> None:
        rival = Channel(channel)
        message = (
            f"this takes id {rival.number} of {self._chip.queue(number).core.title} for another mode while a set of "
            f"{channel_title(rival)} is pending; wait for that set first, or give it another id"
        )
        self._add("event-id", message, op, set_op, notes=("uses the id", "still pending"), severity="warning")

    def read_stale(self, op: int, role: int, start: int, size: int, fetch_op: int) -> None:
        self._chip.report_stale(self._ops[op], self._chip.checker.roles[role].label, Region(start, size), fetch_op)

    def report_leftovers(self, job: Job) -> None:
        for core in job.cores:
            if setup.leaves_sync(core.native):
                self._left_in_core(core)
        reported: set[int] = set()
        for channel in signals.unfinished_channels(job.native):
            self._left_in_channel(channel, reported)

    def _left_in_core(self, core: CoreState) -> None:
        for flag in sorted(core.native.flags, key=lambda flag: flag.pair):
            if len(flag.sets):
                message = (
                    f"{flag_title(self._chip, flag)} is still set when {core.title} ends, which can stall the next "
                    "kernel; add a sync_dst for it, or drop the set"
                )
                self._add("leftover", message, flag.sets.last().op)
        for token in core.native.held:
            owner = self._chip.queue(token.queue.number)
            message = f"{owner} still holds mutex {token.mutex} when the core ends; add a mutex_unlock on {owner.pipe}"
            self._add("leftover", message, token.op)
        units = core.target.memories[Space.Acc].capacity // core.target.unit_flag_bytes
        addresses = dict.fromkeys(words_at(address_of(core.native.unit_flags), units)[:])
        changes = [change for change in map(Token, filter(None, addresses)) if change.stamp]
        for token in sorted(changes, key=lambda token: token.time):
            message = (
                f"the unit flag of this Acc tile is still set when {core.title} ends, which can stall "
                "the next kernel; give the last copy out of the tile the phase Final, or drop the matmul's phase"
            )
            self._add("leftover", message, token.op)

    def _left_in_channel(self, channel: Channel, reported: set[int]) -> None:
        cores = self._chip.cores
        for left in filter(None, map(channel.round, range(channel.oldest, channel.rounds))):
            if (ops := {arrival.op for arrival in left.sets}) <= reported:
                continue
            reported |= ops
            takers = {taker.queue.core for taker in left.takers}
            idle = list_cores([cores[core.number] for core in channel.waiters if core not in takers])
            outcome = f"which {idle} never waited for" if idle else "which no core of this kernel can wait for"
            for arrival in left.sets:
                did = f"{cores[arrival.queue.core.number].title} set {channel_title(channel)}"
                self._add("leftover", f"{did}, {outcome}; add a wait_cross_core, or drop the set", arrival.op)
