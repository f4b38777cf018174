"""Moves the data of a planned instruction through its semantics, when that data has failed one of the plan's guards.

Its accesses and its time have been accounted for by then, so they must not depend on the data.
"""

from __future__ import annotations

from copy import copy
from typing import Any

from pypto_ir.sim.chip.cores import CoreState, Noticed, base_of, space_of
from pypto_ir.sim.chip.operands import Operands
from pypto_ir.sim.memory import Buffer, Packing, Region
from pypto_ir.sim.plans.traces import Trace
from pypto_ir.target import Space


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

    def __init__(self, core: CoreState, trace: Trace) -> None:
        super().__init__(trace.prepared.op)
        self._core, self._trace = core, trace
        self.target, self.core, self.order, self.registers = core.target, core.core, trace.order, trace.registers
        self._buffers: dict[Buffer, Buffer] = {}
        self._planned = {(Space.DDR if it.in_gm else space_of(it.base)[0], it.region) for it in trace.accesses}
        operands = Operands(self, core.seat.memory, core.seat.descriptions)  # type: ignore[arg-type]
        self._arguments = trace.prepared.decode(trace.words, operands)

    def run(self) -> list[Noticed]:
        self.findings, prepared = [], self._trace.prepared
        prepared.semantics(self, prepared.op, *self._arguments)
        return self.findings

    def buffer(self, space: Space, subblock: int = 0) -> Buffer:
        if (real := self._core.buffer(space, subblock)) not in self._buffers:
            self._buffers[real] = copy(real)
            own = base_of(space, subblock)
            self._buffers[real].packings = _AsPlanned({at: it for base, at, it in self._trace.expected if base == own})
        return self._buffers[real]

    def reading(self, buffer: Buffer, region: Region, label: str, atomic: bool = False) -> None:
        is_planned = not region.run or (buffer.space, region) in self._planned
        assert is_planned, f"the accesses of {self._op.name} depend on its data"

    writing = reading

    def undefine(self, cause: int) -> None:
        pass

    def spend(self, cycles: float) -> None:
        assert cycles == self._trace.spent, f"the time of {self._op.name} depends on its data"
