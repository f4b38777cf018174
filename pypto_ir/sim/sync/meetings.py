"""Barriers and collectives. The k-th of one rank meets the k-th of every other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xdsl.ir import Operation

from pypto_ir.dialects.locations import source_of
from pypto_ir.sim.chip.queues import PipeQueue, Stall, Step, Token

Facts = Mapping[str, object]
"""What the calls that meet must agree on. The key "" has the op's name."""


def list_ranks(ranks: Iterable[int]) -> str:
    *others, last = map(str, ranks)
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"


class _Call(NamedTuple):
    facts: Facts
    token: Token


class _Attendance(Step):
    def __init__(self, meetings: Meetings, calls: dict[int, _Call], rank: int, facts: Facts, orders: bool) -> None:
        self._orders = orders
        self._meetings, self._calls, self._rank, self._facts = meetings, calls, rank, facts

    def _dissent(self) -> tuple[int, str] | None:
        """A rank whose call differs from this one, and in what."""
        for rank, (facts, _) in sorted(self._calls.items()):
            if facts != self._facts:
                return rank, next(key for key in self._facts if facts.get(key) != self._facts[key])
        return None

    def attempt(self, queue: PipeQueue, op: Operation) -> bool:
        calls, count = self._calls, self._meetings.rank_count
        if self._rank not in calls:
            token = Token.fired(queue, op, queue.core.target.costs.link.start)
            if not self._orders:
                token.clock = {}
            calls[self._rank] = _Call(self._facts, token)
            if len(calls) == count:
                for call in calls.values():
                    call.token.queue.wake()
        if len(calls) < count or self._dissent():
            return False
        others = [call.token for rank, call in calls.items() if rank != self._rank]
        for token in sorted(others, key=lambda token: -token.time):
            token.take(queue, op)
        return True

    def stall(self, queue: PipeQueue) -> Stall:
        name, fix = self._facts[""], "have every rank call the same collectives in the same order, on every path"
        awaited = f"every rank to join this {name}"
        if dissent := self._dissent():
            rank, key = dissent
            facts, token = self._calls[rank]
            if not key:
                return Stall(awaited, f"rank {rank} calls {facts[key]} at {source_of(token.op)} instead", fix)
            cause = f"`{key}` is {self._facts[key]} on rank {self._rank} and {facts[key]} on rank {rank}"
            return Stall(awaited, cause, f"give every rank the same `{key}`")
        missing = [rank for rank in range(self._meetings.rank_count) if rank not in self._calls]
        if ended := [rank for rank in missing if rank in self._meetings.ended]:
            return Stall(awaited, f"{list_ranks(ended)} ended without calling it", fix)
        return Stall(awaited, f"{list_ranks(missing)} cannot reach it")


class Meetings:
    def __init__(self, rank_count: int) -> None:
        self.rank_count = rank_count
        self.ended: set[int] = set()
        """The ranks that have no task left."""
        self._counts: Counter[tuple[int, int, int]] = Counter()
        self._open: dict[tuple[int, int, int], dict[int, _Call]] = {}

    def attend(self, rank: int, queue: PipeQueue, facts: Facts, orders: bool = True) -> Step:
        """A core meets the cores that have its block and subblock on the other ranks.

        Unless the meeting `orders`, it only checks that the calls agree, and the race detector learns nothing from it.
        """
        seat = queue.core.block, queue.core.subblock
        self._counts[rank, *seat] += 1
        return _Attendance(self, self._open.setdefault((self._counts[rank, *seat], *seat), {}), rank, facts, orders)
