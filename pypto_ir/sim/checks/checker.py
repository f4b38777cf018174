"""The race detector of one launch, and its stand-in for `--checks=off`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.agent import Agent, Footprint
from pypto_ir.sim.checks.cache_lines import DataCaches
from pypto_ir.sim.checks.clocks import Clock, CoreInfo, Stamp
from pypto_ir.sim.checks.judge import Judge, Report
from pypto_ir.sim.checks.screen import Screen, Spots
from pypto_ir.sim.memory import Buffer, Region, Touch
from pypto_ir.target import Core, Pipe, Target

_S = Pipe.S  # an enum's attribute is slow to look up


class Checker:
    """`cores` gives each core's title, kind, block and perhaps rank. `report` gets each finding."""

    _AGENT = Agent

    def __init__(self, target: Target, cores: Sequence[tuple[Any, ...]], report: Report) -> None:
        self._judge = Judge(target, report)
        self._caches = DataCaches(target.cache_line_bytes, self._judge)
        # Flags may name a pipe that the core does not have, and order passes through it all the same.
        pipes = {
            kind: sorted({*target.pipes(kind), *(pipe for pair in target.flag_pairs[kind] for pipe in pair)})
            for kind in Core
        }
        infos, spots = [CoreInfo(*core) for core in cores], {kind: Spots() for kind in Core}
        strong_slots = sum(len(pipes[core.kind]) for core in infos)
        by_slot: list[Any] = [None] * (strong_slots + len(infos))
        self._agents: list[dict[Pipe, Agent]] = []
        slot = 0
        for index, core in enumerate(infos):
            screen, agents = Screen(spots[core.kind], slot), {}
            for pipe in pipes[core.kind]:
                weak_slot = strong_slots + index if pipe is _S else slot
                agent = self._AGENT(core, pipe, slot, weak_slot, by_slot, self._judge, self._caches, screen)
                by_slot[slot] = agents[pipe] = agent
                slot += 1
            self._agents.append(agents)

    def agent(self, core_index: int, pipe: Pipe) -> Agent:
        return self._agents[core_index][pipe]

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

    def footprint(self, touches: Iterable[Touch]) -> Footprint | None:
        return Footprint()

    def repeat(self, footprint: Footprint, order: int, start: int) -> bool:
        return True


class NullChecker(Checker):
    """Records nothing and finds nothing."""

    _AGENT = _NullAgent


def checker_class(checks: str) -> type[Checker]:
    return NullChecker if checks == "off" else Checker
