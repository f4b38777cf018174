"""Which threads a signal or a `sync_all` connects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pypto_ir.dialects.pipe import (
    CrossCoreSyncMode,
    SetCrossCoreOp,
    SignalOp,
    SyncAllMode,
    SyncAllOp,
    SyncCoreType,
    WaitCrossCoreOp,
)
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.passes.verify_sync.threads import Thread
from pypto_ir.target import Core, Pipe

_MEMBERS = {SyncCoreType.AIV_ONLY: {Core.vector}, SyncCoreType.AIC_ONLY: {Core.cube}, SyncCoreType.MIX: set(Core)}


class Channel(NamedTuple):
    """A counter from one thread to another, both by their positions."""

    setter: int
    waiter: int
    name: str
    number: int | None
    """None for a `sync_all`."""


class Channels:
    def __init__(self, kernel: KernelOp, threads: Sequence[Thread]) -> None:
        self._target, self._threads = kernel.target, threads
        self._kinds = {thread.code.kind for thread in threads}

    def of(
        self, thread: Thread, op: SignalOp | SyncAllOp, number: int | None
    ) -> tuple[list[Channel], list[Channel]] | Problem:
        """Return the counters that an op adds to, and those that it takes from."""
        found = self._barrier(thread, op) if isinstance(op, SyncAllOp) else self._signal(thread, op, number)
        if isinstance(found, Problem):
            return found
        own, (name, others) = self._threads.index(thread), found
        places = [*map(self._threads.index, others)]
        number = None if number is None else number % self._target.signal_ids
        sets, waits = not isinstance(op, SignalOp) or isinstance(op, SetCrossCoreOp), not isinstance(op, SetCrossCoreOp)
        return [Channel(own, it, name, number) for it in places if sets], [
            Channel(it, own, name, number) for it in places if waits
        ]

    def waiting_pipes(self, channel: Channel) -> list[Pipe]:
        if channel.number is None:
            return [Pipe.S]
        waits = (it.op for it in self._threads[channel.waiter].code.tree.steps if isinstance(it.op, WaitCrossCoreOp))
        ids, number = self._target.signal_ids, channel.number
        return [*{op.pipe: None for op in waits if (it := constant_of(op.event_id)) is None or it % ids == number}]

    def _barrier(self, thread: Thread, op: SyncAllOp) -> tuple[str, list[Thread]] | Problem:
        kinds = _MEMBERS[op.core_type]
        if op.mode is SyncAllMode.SOFT and constant_of(op.used_cores) != 0:
            return Problem(None, "the launch decides which cores this sync_all joins", "", op)
        if op.mode is SyncAllMode.HARD and thread.code.kind in kinds and not kinds <= self._kinds:
            return Problem(None, "this sync_all waits for a kind of core that the kernel lacks", "", op)
        members = [it for it in self._threads if it.code.kind in kinds]
        return f"{op.core_type} {op.mode}", members if thread in members else []

    def _signal(self, thread: Thread, op: SignalOp, number: int | None) -> tuple[str, list[Thread]] | Problem:
        mode, kind, ids = op.sync_mode, thread.code.kind, self._target.signal_ids
        picks_half = mode is CrossCoreSyncMode.UNICAST_BLOCK and kind is Core.cube
        limit = ids * (self._target.vector_cores_per_block if picks_half else 1)
        if number is None:
            return Problem(None, "this cross-core id is known only at run time", "", op)
        if number not in range(limit):
            return Problem("event-id", f"the cross-core event id is {number}", f"use 0..{limit - 1}", op)
        half, number = divmod(number, ids)
        if mode is CrossCoreSyncMode.INTER_BLOCK:
            return mode, [it for it in self._threads if it.code.kind is kind]
        if len(self._kinds) < 2 or (mode is CrossCoreSyncMode.INTER_SUBBLOCK and kind is Core.cube):
            return Problem(None, f"this kernel's blocks lack the cores that a signal in {mode} mode joins here", "", op)
        block = [it for it in self._threads if it.block == thread.block]
        if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
            return mode, [it for it in block if it.code.kind is kind]
        others = [it for it in block if it.code.kind is not kind]
        return CrossCoreSyncMode.INTRA_BLOCK, [it for it in others if not picks_half or it.subblock == half]
