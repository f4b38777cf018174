"""The race detector of one launch, and its stand-in for `--checks=off`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.agent import Agent
from pypto_ir.sim.checks.cache_lines import DataCaches
from pypto_ir.sim.checks.clocks import Clock, CoreInfo, Stamp
from pypto_ir.sim.checks.judge import Judge, Report
from pypto_ir.sim.memory import Buffer, Region
from pypto_ir.target import Core, Pipe, Target


class Checker:
    """`cores` gives each core's title, kind, block and perhaps rank. `report` gets each finding."""

    _AGENT = Agent

    def __init__(self, target: Target, cores: Sequence[tuple[Any, ...]], report: Report) -> None:
        self._judge = Judge(target, report)
        self._caches = DataCaches(target.cache_line_bytes, self._judge)
        self._cores = [CoreInfo(*core) for core in cores]
        # Flags may name a pipe that the core does not have, and order passes through it all the same.
        pipes = {
            kind: sorted({*target.pipes(kind), *(pipe for pair in target.flag_pairs[kind] for pipe in pair)})
            for kind in Core
        }
        keys = [(index, pipe) for index, core in enumerate(self._cores) for pipe in pipes[core.kind]]
        self._slots = {key: slot for slot, key in enumerate(keys)}
        self._agents: dict[tuple[int, Pipe], Agent] = {}

    def agent(self, core_index: int, pipe: Pipe) -> Agent:
        key = (core_index, pipe)
        if key not in self._agents:
            slot, strong_slots = self._slots[key], len(self._slots)
            weak_slot = strong_slots + core_index if pipe is Pipe.S else slot
            slots = strong_slots + len(self._cores)
            core = self._cores[core_index]
            self._agents[key] = self._AGENT(core, pipe, slot, weak_slot, slots, self._judge, self._caches)
        return self._agents[key]

    def finish(self) -> None:
        """Report what could not be judged before the launch ended."""
        self._caches.finish()
        self._judge.finish()


class _NullAgent(Agent):
    __slots__ = ()

    def release(self) -> Clock:
        return self._issued

    issued = release

    def acquire(self, clock: Clock) -> None:
        pass

    def knows(self, stamp: Stamp) -> bool:
        return True

    def begin(self, op: Instruction, order: int = 0) -> None:
        pass

    def reading(self, buffer: Buffer, region: Region, label: str) -> None:
        pass

    def writing(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        pass


class NullChecker(Checker):
    """Records nothing and finds nothing."""

    _AGENT = _NullAgent


def checker_class(checks: str) -> type[Checker]:
    return NullChecker if checks == "off" else Checker
