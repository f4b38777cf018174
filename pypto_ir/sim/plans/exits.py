"""Moves the data of a planned instruction through its semantics, when that data has failed one of the plan's guards.

Its accesses and its time have been accounted for by then, so they must not depend on the data.
"""

from __future__ import annotations

from copy import copy
from typing import Any

from pypto_ir.sim.chip.cores import CoreState
from pypto_ir.sim.chip.operands import Operands
from pypto_ir.sim.memory import Buffer, Packing, Region
from pypto_ir.sim.plans.planner import Traced
from pypto_ir.target import Space

Noticed = tuple[str, str, tuple[Any, ...], str | None]
"""The kind, the message, the ops and the severity of a finding."""


class Listener:
    """The part of a `Machine` that takes findings. It keeps them, so that they can be logged in order later."""

    def __init__(self, op: Any = None) -> None:
        self._op = op
        self.findings: list[Noticed] = []

    def report(self, kind: str, message: str, *where: Any) -> None:
        self.findings.append((kind, message, where or (self._op,), None))

    def warn(self, kind: str, message: str, *where: Any) -> None:
        self.findings.append((kind, message, where or (self._op,), "warning"))


class _AsPlanned:
    """The packings of a buffer, as they were when the instruction had its turn."""

    def __init__(self, expected: dict[int, Packing | None]) -> None:
        self.at = expected.__getitem__

    def note(self, packing: Packing) -> None:
        pass


class Rerun(Listener):
    """The `Machine` for the data of one plan on one core."""

    def __init__(self, core: CoreState, traced: Traced) -> None:
        super().__init__(traced.prepared.op)
        self._core, self._traced = core, traced
        self.target, self.core, self.order = core.target, core.core, traced.tracer.order
        self.registers = traced.tracer.own_registers
        self._buffers: dict[Buffer, Buffer] = {}
        self._planned = {(it.buffer.space, it.region) for it in traced.tracer.accesses}
        operands = Operands(self, core.seat.memory, core.seat.descriptions)  # type: ignore[arg-type]
        self._arguments = traced.prepared.decode(traced.words, operands)

    def run(self) -> list[Noticed]:
        self.findings, prepared = [], self._traced.prepared
        prepared.semantics(self, prepared.op, *self._arguments)
        return self.findings

    def buffer(self, space: Space, subblock: int = 0) -> Buffer:
        if (real := self._core.buffer(space, subblock)) not in self._buffers:
            self._buffers[real] = copy(real)
            self._buffers[real].packings = _AsPlanned(self._traced.tracer.expected(space, subblock))
        return self._buffers[real]

    def reading(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        assert (buffer.space, region) in self._planned, f"the accesses of {self._op.name} depend on its data"

    writing = reading

    def spend(self, cycles: float) -> None:
        assert cycles == self._traced.tracer.cycles, f"the time of {self._op.name} depends on its data"
